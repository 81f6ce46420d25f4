"""Which columns are features, and whether each holds numbers or text."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.results.features import Kind, Omission
from fedscreen.stats import suspect_values
from fedscreen.stats.bins import MAX_LEVELS, Bins, Values, as_number
from fedscreen.store.scratch import fetch, store
from fedscreen.tables import dates, float32, numbers, sql
from fedscreen.tables.glance import NUMBER_TYPE, Glance, glances
from fedscreen.tables.source import FEW_ROWS, LONG_ROWS, Source, quoted

_LONG_NUMBER = r"[+]?\d{9,}[^.,]*(\.0)?|0\d{5,}"  # as of a phone or an account
_FIRST_DAY = 1900_01_01
_INDEX_NAME = r"Unnamed: \d+|__index_level_\d+__"  # as pandas saves its index


@dataclass(frozen=True)
class Column:
    """A feature, and the SQL that reads it."""

    name: str
    kind: Kind
    source: Source
    index: int
    expression: str
    special: tuple[float, ...] = ()
    infinities: int = 0
    level_count: int = MAX_LEVELS + 1  # of a text, at most
    cuts: Bins | None = None  # from its owner's `--cuts`
    stored: Path | None = None  # the expression's values, if they were read beforehand

    @property
    def width(self) -> int:
        """About how many columns it has in the VIF step."""
        return 1 if self.kind == "number" else min(self.level_count - 1, MAX_LEVELS)

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(self.source.missing_words(self.index, is_level=self.kind == "text"))

    def read(self, rows: Ints | None = None) -> Values:
        if self.kind == "text":
            # Levels that look the same must be the same, on both sides.
            level = f"nfc_normalize(replace({self.expression}, chr(160), ' '))"
            return self.source.texts(self.index, level, rows)
        if self.stored:
            values = Values(fetch(self.stored, float)[slice(None) if rows is None else rows])
        else:
            values = self.source.numbers(self.expression, rows)
        if self.source.types[self.index] == "FLOAT":
            float32.respell(values.numbers, but=self.special)
        return values


def classify(
    source: Source, indices: Sequence[int], data: Data, as_text: frozenset[int]
) -> dict[int, Column | Omission | InputError]:
    """Each of a band's columns as a feature, or why it is left out, or its fault."""
    verdicts: dict[int, Column | Omission | InputError] = {}
    band = source.around(indices[0])
    with sql.database(source.scratch, source.title):
        for index, glance in glances(band, indices).items():
            try:
                verdicts[index] = _Candidate(source, index, data).verdict(glance, index in as_text)
            except InputError as error:
                verdicts[index] = error
    columns = [c for c in verdicts.values() if isinstance(c, Column) and c.kind == "number"]
    if columns and band.count <= FEW_ROWS:
        selection = ", ".join(f"{column.expression} AS n{column.index}" for column in columns)
        found = band.arrays(f"SELECT {selection}, {band.position} FROM {band.scan}")
        for column, values in zip(columns, found, strict=True):
            stored = store(source.scratch, np.ma.filled(values, np.nan))
            verdicts[column.index] = replace(column, stored=stored)
    return verdicts


class _Candidate:
    """One column, until it is judged. One that `--columns` names is never left out."""

    def __init__(self, source: Source, index: int, data: Data) -> None:
        self.source = source
        self.band = source.around(index)
        self.index = index
        self.data = data
        self.is_named = isinstance(data.columns, tuple)
        codes = (float(code) for column, code in source.special if column in (index, None))
        self.text = Column(
            name=source.names[index] or f"column {index + 1}",
            kind="text",
            source=self.band,
            index=index,
            expression=source.cell(index, is_level=True),
            special=tuple(dict.fromkeys(codes)),
        )

    def verdict(self, glance: Glance, is_text: bool) -> Column | Omission:
        name = self.source.names[self.index]
        if not self.is_named and (not name or re.fullmatch(_INDEX_NAME, name)):
            return "unnamed"
        if self.index in self.source.unsaved:
            raise InputError(
                f"{self.source.title}, column {name!r} has formulas with no saved values. Open the "
                "workbook in a spreadsheet and save it, or leave the column out with --exclude.",
                flags=["--exclude"],
            )
        if not is_text and self.index not in self.source.categories:
            return self._by_type(glance)
        if not is_text:  # numbers among categories are codes, but dates are still left out
            with suppress(InputError):
                found = self._by_type(glance)
                if not isinstance(found, Column) or found.kind == "text":
                    return found
        return self._by_spellings(is_text=True)

    def _by_type(self, glance: Glance) -> Column | Omission:
        index = self.index
        sql_type = self.source.types[index]
        if NUMBER_TYPE.fullmatch(sql_type):
            number = float32.as_double(f"c{index}") if sql_type == "FLOAT" else f"c{index}::DOUBLE"
            return self._as_numbers(number, glance)
        if sql_type in ("VARCHAR", "UUID"):
            if self._can_be_cast(glance):
                pointed = f"replace(c{index}, ',', '.')" if glance.has_comma else f"c{index}"
                return self._as_numbers(f"try_cast({pointed} AS DOUBLE)", glance)
            if not dates.are_dates(self.band.sample(self.source.cell(index))):
                return self._by_spellings(is_text=False)
        elif not sql_type.startswith(("DATE", "TIME")):
            if self.is_named:
                name = self.source.names[index]
                raise InputError(
                    f"{self.source.title}, column {name!r} holds neither numbers nor text."
                )
            return "unsupported"
        return self.text if self.is_named else "date"

    def _can_be_cast(self, glance: Glance) -> bool:
        """Whether every cell is a number as it stands, and its only mark is a decimal one."""
        # Past 15 digits, different IDs can be the same number. Leading zeros count as digits.
        if glance.has_words or glance.is_padded or 1e15 <= (glance.high or 0) < math.inf:
            return False
        if any("," in word for word in self.source.missing_words(self.index)):
            return False  # such a word matches only as the file spells it
        if glance.has_point == glance.has_comma:
            return not glance.has_point
        mark: numbers.Mark = "comma" if glance.has_comma else "point"
        shown = dict.fromkeys(numbers.MARKS, 0) | {mark: int(glance.shows_mark)}
        return numbers.column_mark(self.source, self.index, self.data, shown) == mark

    def _by_spellings(self, is_text: bool) -> Column | Omission:
        """From a count of the rows, and of the different spellings, that have each form."""
        cell = self.source.cell(self.index, is_level=is_text)
        counts = self.band.rows(f"""
            WITH raw AS (SELECT c{self.index}, count(*) AS n FROM {self.band.scan} GROUP BY ALL),
            spellings AS (SELECT {cell} AS v, sum(n) AS n FROM raw GROUP BY ALL),
            judged AS (
                SELECT n, lower(v) IN ('true', 'false') AS truth,
                    {numbers.is_number("v", "point")} AS point,
                    {numbers.is_number("v", "comma")} AS comma,
                    regexp_full_match(v, '{_LONG_NUMBER}') AS long
                FROM spellings WHERE v IS NOT NULL)
            SELECT {{
                filled: sum(n), different: count(*), commonest: max(n),
                numbers: sum(n) FILTER (point OR comma),
                different_numbers: count(*) FILTER (point OR comma),
                point: count(*) FILTER (point AND NOT comma),
                comma: count(*) FILTER (comma AND NOT point),
                long: sum(n) FILTER (long), different_long: count(*) FILTER (long),
                truths: sum(n) FILTER (truth)}}
            FROM judged""")[0][0]
        count = {name: value or 0 for name, value in counts.items()}
        filled = count["filled"]
        different = count["different"]
        is_long = count["long"] > filled / 2 and count["different_long"] > 0.9 * count["long"]
        if is_long and not self.is_named:
            return "identifier"
        if not is_text:
            if count["truths"] == filled:  # as a boolean column of any other format
                is_true = f"(lower({cell}) = 'true')::DOUBLE"
                return replace(self.text, kind="number", expression=is_true)
            if count["numbers"] == filled:
                shown = {mark: count[mark] for mark in numbers.MARKS}
                mark = numbers.column_mark(self.source, self.index, self.data, shown)
                return self._as_numbers(numbers.as_number(cell, mark), Glance())
            if count["numbers"] > filled / 2 or count["different_numbers"] > different / 2:
                raise self._words_among_numbers(cell, count["numbers"], filled)
        is_thin = different >= suspect_values.HUNDREDS and count["commonest"] < filled / 100
        if (different > filled / 2 or is_thin) and not self.is_named:
            return "identifier"
        return replace(self.text, level_count=max(different, 2))

    def _words_among_numbers(self, cell: str, numeric: int, filled: int) -> InputError:
        is_word = f"NOT ({numbers.is_number('v', 'point')} OR {numbers.is_number('v', 'comma')})"
        row, first = self.band.first(cell, is_word) or (0, "")
        words = self.band.distinct(
            self.index, cell, most=11, condition=f"{is_word} AND v != {sql.literal(first)}"
        )
        more = f" (nor {quoted([word[:60] for word in words], most=10)})" if words else ""
        message = (
            f"{first[:60]!r} is not a number{more}, but {numeric:,} of the column's {filled:,} "
            "values are. Declare such words with --missing, or read the column as text with --text."
        )
        return self.band.fault(self.index, row, message, "--missing", "--text")

    def _as_numbers(self, number: str, glance: Glance) -> Column | Omission:
        """A number column, unless its values show it to hold dates or identifiers."""
        column = replace(self.text, kind="number", expression=self._as_declared(number))
        if glance.low is not None and glance.high is not None:
            span = glance.high - glance.low
            blanks = (self._as_stored(code) for code in self._blank_codes())
            has_fraction = any(end % 1 for end in {glance.low, glance.high}.difference(*blanks))
            is_narrow = span < suspect_values.HUNDREDS - 1
            is_quantity = (has_fraction and glance.high < _FIRST_DAY) or (
                is_narrow and glance.high < suspect_values.FIRST_MONTH
            )
            if math.isfinite(span) and (self.is_named or is_quantity):
                return column
        # The rows of each whole or infinite number, with all fractions counted as one.
        values, counts = self.band.arrays(f"""
            SELECT CASE WHEN v = floor(v) THEN v ELSE 0.5 END AS n, count(*)
            FROM (SELECT {column.expression} AS v FROM {self.band.scan})
            WHERE NOT isnan(v) GROUP BY n ORDER BY n""")
        is_finite = np.isfinite(values)
        column = replace(column, infinities=int(counts[~is_finite].sum()))
        if self.is_named:
            return column
        if np.any((values >= suspect_values.FIRST_MONTH) & is_finite) and _holds_dates(column):
            return "date"
        is_whole = is_finite & (values != 0.5)
        rows = counts[is_finite].sum()
        are_ids = suspect_values.are_identifiers(values[is_whole], counts[is_whole], rows)
        return "identifier" if are_ids else column

    def _as_declared(self, number: str) -> str:
        """SQL that blanks the numbers of `--missing`, and restores codes that 32 bits changed."""
        blanks = self._blank_codes()
        cases = [
            f"WHEN {sql.double(stored)} THEN {'NULL' if code in blanks else sql.double(code)}"
            for code in (*blanks, *self.text.special)
            for stored in self._as_stored(code)
            if code in blanks or stored != code
        ]
        return f"(CASE {number} {' '.join(cases)} ELSE {number} END)" if cases else number

    def _blank_codes(self) -> list[float]:
        declared = map(as_number, self.source.missing_words(self.index))
        return [code for code in declared if not math.isnan(code)]

    def _as_stored(self, code: float) -> set[float]:
        """In 32 bits, which end near 1e38, -9.9 is -9.899999618..., and 99999999 is 100000000."""
        if abs(code) > 1e38 or not (self.source.types[self.index] == "FLOAT" or code % 1):
            return {code}
        return {code, float(np.float32(code)), float(str(np.float32(code)))}


def _holds_dates(column: Column) -> bool:
    """Months like 202401, or days like 20240105. Of a long file, a sample will do."""
    rows = column.source.count
    finite = column.read(np.arange(0, rows, math.ceil(rows / LONG_ROWS))).finite().present()
    days = (f"{value:.15g}" for value in finite[:: len(finite) // 50 + 1])
    may_be_days = len(finite) and finite.min() >= _FIRST_DAY and finite.max() < 2200_01_01
    return suspect_values.are_months(finite) or bool(may_be_days and dates.are_dates(days))
