"""How a text file begins: its encoding, its separator and its header."""

import codecs
import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.tables.source import MISSING, fold

HEAD_LINES, _TELLING_ROWS = 100, 20
_USUAL = re.compile(r"utf.*|gb18030|big5|cp9\d\d|cp125\d")  # Unicode, and what Windows saves
_CLEAR_LEAD, _GARBLED = 0.03, 0.3  # in the library's measure of how garbled a reading is
_TELLING = re.compile(rb"[\0-\x7f]{0,12}[\x80-\xff]+[\0-\x7f]{0,12}")
# Some Chinese words in GBK are valid UTF-8 too, and the library then looks no further.
_ALSO_GBK = re.compile(rb"([\0-\x7f]|(?<![A-Za-z])([\xc4-\xd7][\xa1-\xbf])++(?![A-Za-z]))*+")
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_TITLE_CELL = re.compile(r".*:|\d+[-/.]\d+[-/.]\d+.*")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    line: int
    first_row: int  # the line on which the data may begin
    notes: list[Note]


def detect_encoding(path: Path, title: str) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        sample = file.read(1024)
        is_wide = sample.count(0) > 2 or sample.startswith((codecs.BOM_LE, codecs.BOM_BE))
        if not is_wide:  # ASCII says nothing, and the first other byte may lie deep down
            file.seek(0)
            pieces = (p for line in file if not line.isascii() for p in _TELLING.findall(line))
            sample = b"".join(islice(pieces, 400))
    if not sample:
        return "utf-8"
    found = charset_normalizer.from_bytes(sample, threshold=99, preemptive_behaviour=False)
    # Its first choice is often a guess, so any other that reads as well is a reason to ask.
    rivals = [
        match.could_be_from_charset
        for match in found
        if (
            match.chaos < found[0].chaos + _CLEAR_LEAD and 2 * match.coherence >= found[0].coherence
        )
        or (match.chaos < _GARBLED and match.coherence > found[0].coherence + _CLEAR_LEAD)
    ]
    usual = [list(filter(_USUAL.fullmatch, alike)) for alike in rivals]
    close = ["cp1252" if "cp1252" in alike else alike[0] for alike in filter(None, usual)]
    close = close or [alike[0] for alike in rivals]
    if not is_wide and any("utf_8" in m.could_be_from_charset for m in found):
        close = ["utf_8", "gb18030"] if _ALSO_GBK.fullmatch(sample) else ["utf_8"]
    names = [codecs.lookup(name).name for name in close if ("16" in name) == is_wide]
    if len(names) != 1:
        what = f"could be {' or '.join(names)}" if names else "is not text in a known encoding"
        raise InputError(f"{title} {what}. Name its encoding with --encoding.")
    return names[0]


def read_header(head: list[str], title: str, data: Data, is_grid: bool) -> Header:
    """In a grid, such as a sheet, a last column with no name is no stray separator."""
    separator = {"tab": "\t"}.get(data.separator or "", data.separator) or _separator(head, title)
    rows = {n: cells for n, cells in _rows(head, separator).items() if n not in data.skip_lines}
    line = data.header_line or _first_line(rows, title, data)
    if not any(rows.get(line, ())):
        raise InputError(f"{title} has no header on line {line}. Check --header-line.")
    names, below = list(rows[line]), {n: cells for n, cells in rows.items() if n > line and cells}
    while len(names) > 1 and not names[-1].strip() and not is_grid:
        names.pop()
    notes = []
    if any(text.strip() for text in head[: line - 1]):
        notes.append(note("title-lines", line=line))
    after = min((n for n in rows if n > line), default=line + 1)
    if data.names:
        if not len(names) <= len(data.names) <= len(rows[line]):
            raise InputError(
                f"{title}, line {line} has {len(names)} cells, but --names gives {len(data.names)}."
            )
        return Header(separator, list(data.names), line, after if data.header_line else line, notes)
    if not data.header_line and _is_second_header(list(below.values()), data):
        second = min(below)
        raise InputError(
            f"{title}, line {second} has words above every column of numbers. If it holds the "
            f"names, use --header-line {second}; if units or notes, --skip-lines {second}."
        )
    are_quoted = all(head[number - 1].startswith('"') for number in below)
    if _has_row_names(len(rows[line]), list(below.values()), are_quoted):
        names.insert(0, "")
        notes.append(note("row-names"))
    return Header(separator, names, line, after, notes)


def _rows(head: list[str], separator: str) -> dict[int, list[str]]:
    """The first records by line number. A quoted cell, such as a wrapped name, may span lines."""
    reader, rows, number = csv.reader(head, delimiter=separator, skipinitialspace=True), {}, 1
    with suppress(csv.Error):
        for cells in reader:
            rows[number], number = cells, reader.line_num + 1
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
            "--separator , if it has only one column."
        )
    return best


def _first_line(cells_by_line: dict[int, list[str]], title: str, data: Data) -> int:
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

    first, cells = wide[0], rows[wide[0]]
    # A title of several cells is dated or stops short of the header, which is all words.
    if len(wide) > 1 and not any(map(_NUMBER.fullmatch, rows[wide[1]])):
        is_short = all(cells[: filled[first]]) and filled[first] < filled[wide[1]]
        first = wide[1] if is_short or any(map(_TITLE_CELL.fullmatch, cells)) else first
    if _looks_like_data(rows[first], [rows[number] for number in wide if number > first]):
        raise InputError(
            f"{title} seems to have no header: line {first} looks like the rows below it. Give the "
            f"columns' names with --names A,B,..., or confirm it with --header-line {first}."
        )
    return first


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """A name is no number above numbers, and does not recur in its own column."""
    rows = [row for row in below if row != cells]
    numbers, recurring = [], []
    for place, cell in enumerate(cells):
        column = [
            row[place] for row in rows if len(row) > place and row[place].upper() not in MISSING
        ]
        if cell.upper() in MISSING:
            continue
        if not column or all(map(_NUMBER.fullmatch, column)):
            numbers.append(bool(_NUMBER.fullmatch(cell)))
        else:
            recurring.append(cell in column)
    return all(numbers) if numbers else bool(recurring) and all(recurring)


def _is_second_header(rows: list[list[str]], data: Data) -> bool:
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
