"""How a text file begins: its separator, any title, and its header."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.tables.source import fold
from fedscreen.tables.sql import MISSING

HEAD_LINES = 100
_TELLING_ROWS = 20  # of numbers, below which a row of words cannot be data
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_TITLE_CELL = re.compile(r".*:|\d+[-/.]\d+[-/.]\d+.*")  # such as "Exported:", or a date


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    first_row: int  # the line on which the data may begin
    notes: list[Note]


def read_header(head: list[str], title: str, data: Data, is_sheet: bool) -> Header:
    """From a file's first lines. In a sheet, a last column with no name is no stray separator."""
    separator = "\t" if data.separator == "tab" else data.separator or _separator(head, title)
    rows = {n: cells for n, cells in _rows(head, separator).items() if n not in data.skip_lines}
    line = data.header_line or _first_line(rows, title, data)
    if not any(rows.get(line, ())):
        message = f"{title} has no header on line {line}. Check --header-line."
        raise InputError(message, flags=["--header-line"])
    names = list(rows[line])
    while len(names) > 1 and not names[-1].strip() and not is_sheet:
        names.pop()
    has_title = any(text.strip() for text in head[: line - 1])
    notes = [note("title-lines", line=line)] if has_title else []
    after = min((n for n in rows if n > line), default=line + 1)
    if data.names:
        if not len(names) <= len(data.names) <= len(rows[line]):
            found = f"{title}, line {line} has {len(names)} cells"
            raise InputError(f"{found}, but --names gives {len(data.names)}.", flags=["--names"])
        return Header(separator, list(data.names), after if data.header_line else line, notes)
    below = {n: cells for n, cells in rows.items() if n > line and cells}
    if not data.header_line and _is_second_header(list(below.values()), data):
        second = min(below)
        raise InputError(
            f"{title}, line {second} has words above every column of numbers. If it holds the "
            f"names, use --header-line {second}; if units or notes, --skip-lines {second}.",
            flags=["--header-line", "--skip-lines"],
        )
    are_quoted = all(head[number - 1].startswith('"') for number in below)
    if _has_row_names(len(rows[line]), list(below.values()), are_quoted):
        names.insert(0, "")
        notes.append(note("row-names"))
    return Header(separator, names, after, notes)


def _rows(head: list[str], separator: str) -> dict[int, list[str]]:
    """The first records by line number. A quoted cell, such as a wrapped name, may span lines."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows = {}
    number = 1
    with suppress(csv.Error):
        for cells in reader:
            rows[number] = cells
            number = reader.line_num + 1
    return rows


def _separator(head: list[str], title: str) -> str:
    """The one that gives the most lines the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(map(len, filter(None, _rows(head, separator).values())))
        width, lines = widths.most_common(1)[0] if widths else (1, 0)
        return (lines, width) if width > 1 else (0, 0)

    best = max(_SEPARATORS, key=agreement)
    words = [cell for cells in _rows(head, " ").values() for cell in cells]
    is_spaced = agreement(" ")[0] == sum(map(bool, map(str.strip, head))) > 2
    if is_spaced and not agreement(best)[0] and any(map(_NUMBER.fullmatch, words)):
        raise InputError(
            f"{title} seems to have spaces between its cells. Use --separator ' ', or "
            "--separator , if it has only one column.",
            flags=["--separator"],
        )
    return best


def _first_line(cells_by_line: dict[int, list[str]], title: str, data: Data) -> int:
    """The table's: one that names the ID, time and label, or else the first that is mostly full."""
    rows = {number: [fold(cell) for cell in cells] for number, cells in cells_by_line.items()}
    filled = {number: sum(map(bool, cells)) for number, cells in rows.items()}
    wide = [number for number in rows if filled[number] > max(filled.values()) / 2]
    if not wide:
        raise InputError(f"{title} is empty.")
    if data.names:
        return next((n for n in rows if filled[n] and len(rows[n]) >= len(data.names)), wide[0])
    named = {fold(name) for name in (*data.id, data.time, data.label) if name}
    for number, cells in rows.items():
        if named and named <= set(cells) and filled[number] > 1:
            return number

    first = wide[0]
    cells = rows[wide[0]]
    # A title of several cells is dated or stops short of the header, which is all words.
    if len(wide) > 1 and not any(map(_NUMBER.fullmatch, rows[wide[1]])):
        is_short = all(cells[: filled[first]]) and filled[first] < filled[wide[1]]
        first = wide[1] if is_short or any(map(_TITLE_CELL.fullmatch, cells)) else first
    if _looks_like_data(rows[first], [rows[number] for number in wide if number > first]):
        raise InputError(
            f"{title} seems to have no header: line {first} looks like the rows below it. Give the "
            f"columns' names with --names A,B,..., or confirm it with --header-line {first}.",
            flags=["--names", "--header-line"],
        )
    return first


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """A name is no number above numbers, and does not recur in its own column."""
    rows = [row for row in below if row != cells]
    numbers = []
    recurring = []
    for index, cell in enumerate(cells):
        if cell.upper() in MISSING:
            continue
        column = [row[index] for row in rows if len(row) > index]
        column = [value for value in column if value.upper() not in MISSING]
        if not column or all(map(_NUMBER.fullmatch, column)):
            numbers.append(bool(_NUMBER.fullmatch(cell)))
        else:
            recurring.append(cell in column)
    return all(numbers) if numbers else bool(recurring) and all(recurring)


def _is_second_header(rows: list[list[str]], data: Data) -> bool:
    """Whether the first of these rows has a word above each of several columns of numbers."""
    if len(rows) < _TELLING_ROWS or data.missing or data.text:
        return False
    columns = zip(*rows[:_TELLING_ROWS], strict=False)
    tops = [top for top, *cells in columns if all(map(_NUMBER.fullmatch, cells))]
    return len(tops) > 1 and not any(top.upper() in MISSING or _is_numeric(top) for top in tops)


def _is_numeric(cell: str) -> bool:
    return not any(map(str.isalpha, cell)) and any(map(str.isdigit, cell))


def _has_row_names(width: int, rows: list[list[str]], are_quoted: bool) -> bool:
    """R quotes them. Bare ones must rise, or they could be numbers split at a decimal comma."""
    if {len(row) for row in rows} != {width + 1} or not any(row[-1] for row in rows):
        return False
    if are_quoted:
        return len({row[0] for row in rows}) == len(rows)
    return all(row[0].isdecimal() for row in rows) and all(
        int(first[0]) < int(second[0]) for first, second in pairwise(rows)
    )
