"""A table of a result, for the terminal, the page, the workbook and a notebook alike."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from fedscreen.report.words import PLAIN, Voice, Word, localise

Row = dict[str, Any]  # cells by their fields' keys
# How a column's numbers are shown. A digit is the number of decimals.
Style = Literal[
    "text", "count", "amount", "whole percent", "percent", "fine percent", "1", "2", "3", "4"
]
_FORMATS = {
    "text": "",
    "count": ",",
    "amount": ",.10g",
    "whole percent": ".0%",
    "percent": ".1%",
    "fine percent": ".2%",
    **{str(decimals): f"z,.{decimals}f" for decimals in range(1, 5)},
}
_PAGE_WIDTH = 122  # characters of small print across A4
LONGEST_WORD = 20  # a longer one is broken


class Rounded(float):
    """A number to be shown with its own decimals, whatever its column's. It keeps its value."""

    decimals: int
    prefix: str

    def __new__(cls, value: float, decimals: int, prefix: str = "") -> "Rounded":
        number = super().__new__(cls, value)
        number.decimals = decimals
        number.prefix = prefix
        return number

    @classmethod
    def to_digits(cls, value: float, digits: int) -> "Rounded":
        """With so many significant digits, for a number of at least 1."""
        return cls(value, decimals=max(digits - len(str(int(value))), 0))


def noisy(value: float | None, error: float | None, style: Style = "3") -> float | None:
    """To be shown down to the first digit that two deviations of noise move, and no further."""
    if value is None or not error or not style.isdigit():
        return value
    first_moved = -math.floor(math.log10(2 * error))
    return Rounded(value, decimals=min(max(first_moved, 1), int(style)))


@dataclass(frozen=True)
class Field:
    """A column of a table."""

    key: str
    heading: str  # a `Word` if it is to be translated
    style: Style = "text"


def field(key: str, heading: str, style: Style = "text") -> Field:
    """A column whose heading is one of our own words, and so is in zh.toml too."""
    return Field(key, Word(heading), style)


@dataclass(frozen=True, repr=False)
class Table:
    title: str
    fields: Sequence[Field]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, title: str, fields: Sequence[Field], rows: Iterable[Row]) -> "Table":
        """A key that a row lacks is blank. Its KEY_error, if any, is the noise on that figure."""
        keys = [(column.key, f"{column.key}_error", column.style) for column in fields]
        cells = [
            [noisy(row.get(key), row.get(error), style) for key, error, style in keys]
            for row in rows
        ]
        return cls(title, fields, cells)

    @property
    def columns(self) -> list[str]:
        return [column.key for column in self.fields]

    def to_dict(self) -> dict[str, list[Any]]:
        return {key: [_plain(row[i]) for row in self.rows] for i, key in enumerate(self.columns)}

    def to_pandas(self) -> Any:
        return import_module("pandas").DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self.to_dict(), strict=False)

    def to_arrow(self) -> Any:
        return import_module("pyarrow").table(self.to_dict())

    def select(self, *keys: str) -> "Table":
        """These columns, less those that it lacks or that hold nothing."""
        positions = [self.columns.index(key) for key in keys if key in self.columns]
        return self._at([i for i in positions if any(r[i] not in (None, "") for r in self.rows)])

    def filled(self) -> "Table":
        """Less the columns that hold nothing."""
        return self.select(*self.columns)

    def parts(self) -> list["Table"]:
        """Tables that each fit across a page. They share out the figures, and repeat the texts."""
        columns = zip(self.headings(), *self.texts(), strict=True)
        widths = [_width(heading, cells) for heading, *cells in columns]
        texts = [i for i, column in enumerate(self.fields) if column.style == "text"]
        figures = [i for i in range(len(widths)) if i not in texts]
        room = _PAGE_WIDTH - sum(widths[i] for i in texts)
        if not figures or sum(widths[i] for i in figures) <= room:
            return [self]
        at_once = max(room // max(widths[i] for i in figures), 1)
        starts = range(0, len(figures), at_once)
        return [self._at([*texts, *figures[start : start + at_once]]) for start in starts]

    def _at(self, positions: Sequence[int]) -> "Table":
        rows = [[row[i] for i in positions] for row in self.rows]
        return Table(self.title, [self.fields[i] for i in positions], rows)

    def headings(self, voice: Voice = PLAIN) -> list[str]:
        return [str(localise(column.heading, voice)) for column in self.fields]

    def texts(self, voice: Voice = PLAIN) -> list[list[str]]:
        return [
            [show(cell, column.style, voice) for cell, column in zip(row, self.fields, strict=True)]
            for row in self.rows
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table {self.title!r}: {len(self)} rows; columns {', '.join(self.columns)}>"

    def _repr_html_(self) -> str:
        lines = [
            "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row)
            for tag, rows in (("th", [self.headings()]), ("td", self.texts()))
            for row in rows
        ]
        # The classes stop a notebook from typesetting what stands between dollar signs.
        start = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _width(heading: str, cells: Iterable[str]) -> int:
    """The least that a column takes when its lines wrap, with its margins."""
    words = [*re.split("[ -]", heading), *(word for cell in cells for word in cell.split())]
    return min(max(map(len, words)), LONGEST_WORD) + 2


def _plain(cell: Any) -> Any:
    """Without our own subclass of its type, which a data frame would not know."""
    if isinstance(cell, Rounded):
        return float(cell)
    return str(cell) if isinstance(cell, str) else cell


def show(cell: object, style: Style, voice: Voice = PLAIN) -> str:
    cell = localise(cell, voice)
    if cell is None:
        return ""
    if isinstance(cell, Rounded):
        return f"{cell.prefix}{cell:z,.{cell.decimals}f}"
    return cell if isinstance(cell, str) else format(cell, _FORMATS[style])
