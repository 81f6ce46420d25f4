"""From a text file as people save it to a plain one: a line number, then one cell per column."""

import codecs
import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from fedscreen.model.errors import InputError
from fedscreen.model.settings import Data
from fedscreen.tables.source import fold

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_SEPARATORS = ",;\t|"
_HEAD_LINES = 100
_SAMPLE_ROWS = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_TITLE_CELL = re.compile(r".*:|\d+[-/.]\d+[-/.]\d+.*")
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|合\s*计|总\s*计|小\s*计|汇总)\s*[:：]?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Plain:
    path: Path
    separator: str
    names: list[str]
    sample: list[list[str]]  # the first rows
    last: list[str]
    notes: list[str]


def detect_encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        sample = file.read(1024)
        if b"\0" not in sample:  # ASCII lines say nothing, and the first other may lie deep down
            telling = (line for line in file if not line.isascii())
            sample += file.readline() + b"".join(islice(telling, 200))
    found = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None:
        raise InputError(
            f"{path.name} is not text in a known encoding. Unpack it if it is compressed, or name "
            "its encoding with --encoding."
        )
    return codecs.lookup(found.encoding).name


def rewrite(path: Path, encoding: str, title: str, data: Data, target: Path) -> Plain:
    try:
        with (
            path.open(encoding=encoding) as file,
            target.open("w", encoding="utf-8", newline="") as out,
        ):
            head = [
                line.removeprefix("\ufeff")
                for line in islice(file, _HEAD_LINES + (data.header_line or 0))
            ]
            separator = {"tab": "\t"}.get(data.separator or "", data.separator) or _separator(head)
            start = data.header_line or _header_line(head, separator, title, data)
            records = _records(chain(head[start - 1 :], file), start, separator, title, data)
            names, sample, last, notes = _copy(records, separator, title, data, out)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{title} is not text in the encoding {encoding}. Name the right one with --encoding."
        ) from None
    if any(line.strip() for line in head[: start - 1]):
        notes.insert(0, f"The header is on line {start}; the lines above it were skipped.")
    return Plain(target, separator, names, sample, last, notes)


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.rstrip("\n").split(separator)
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))


def _head_rows(head: list[str], separator: str) -> dict[int, list[str]]:
    """The first records by line number. A quoted cell, such as a wrapped name, may span lines."""
    reader, rows, number = csv.reader(head, delimiter=separator, skipinitialspace=True), {}, 1
    with suppress(csv.Error):
        for cells in reader:
            rows[number], number = cells, reader.line_num + 1
    return rows


def _separator(head: list[str]) -> str:
    """The one that gives the most lines the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(map(len, filter(None, _head_rows(head, separator).values())))
        width, lines = widths.most_common(1)[0] if widths else (1, 0)
        return (lines, width) if width > 1 else (0, 0)

    return max(_SEPARATORS, key=agreement)


def _header_line(head: list[str], separator: str, title: str, data: Data) -> int:
    rows = {
        number: [fold(cell) for cell in cells]
        for number, cells in _head_rows(head, separator).items()
        if number not in data.skip_lines
    }
    filled = {number: sum(map(bool, cells)) for number, cells in rows.items()}
    wide = [number for number in rows if filled[number] > max(filled.values()) / 2]
    if not wide:
        raise InputError(f"{title} is empty.")
    named = {fold(name) for name in (*data.id, data.time, data.label) if name}
    for number, cells in rows.items():
        if named and named <= set(cells) and filled[number] > 1:
            return number

    def is_words(number: int) -> bool:
        return not any(map(_NUMBER.fullmatch, rows[number]))

    first, cells = wide[0], rows[wide[0]]
    # A title of several cells is dated or stops short of the header, which is all words.
    if len(wide) > 1 and is_words(wide[1]):
        is_short = all(cells[: filled[first]]) and filled[first] < filled[wide[1]]
        first = wide[1] if is_short or any(map(_TITLE_CELL.fullmatch, cells)) else first
    if all(_NUMBER.fullmatch(cell) for cell in rows[first] if cell):
        raise InputError(
            f"{title} seems to have no header: line {first} holds only numbers. Add the column "
            "names, or settle it with --header-line and --separator."
        )
    return first


def _records(
    lines: Iterable[str], start: int, separator: str, title: str, data: Data
) -> Iterator[tuple[int, str, int]]:
    """Each record's first line number, its text with only the quotes it needs, and its width."""
    numbered, skipped = enumerate(lines, start), set(data.skip_lines)
    padding = re.compile(f'" +(?={re.escape(separator)}|$)')
    for number, line in numbered:
        if number in skipped:
            continue
        if '"' not in line:
            yield number, line.rstrip("\n"), line.count(separator) + 1
            continue
        rest = chain(
            [padding.sub('"', line) if '" ' in line else line], (more for _, more in numbered)
        )
        try:
            cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True))
            text = separator.join(cells)
            # Two stray marks would make one cell of all the rows between them.
            if "\n" in text and all(
                row.count(separator) == len(cells) - 1 > 0 for row in text.split("\n")
            ):
                raise csv.Error
        except csv.Error:
            raise InputError(
                f"{title}, line {number}: a quotation mark is not closed where its cell ends. "
                f"Mend the line, or leave it out with --skip-lines {number}."
            ) from None
        if text.count(separator) >= len(cells) or '"' in text or "\n" in text:
            text = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        yield number, text, len(cells)


def _copy(
    records: Iterator[tuple[int, str, int]], separator: str, title: str, data: Data, out: TextIO
) -> tuple[list[str], list[list[str]], list[str], list[str]]:
    names = _split(next(records, (0, "", 0))[1], separator)
    while len(names) > 1 and not names[-1].strip():
        names.pop()
    width, filler = len(names), separator + " \t"
    # With a single column, an empty line is how a missing value looks.
    keep_empty = data.empty_rows == "keep" if data.empty_rows else width == 1
    sample: list[list[str]] = []
    last: deque[tuple[int, str]] = deque(maxlen=3)
    rows = empty = 0
    unsure: list[int] = []  # rows of bare separators, which could be rows of missing values
    for number, text, cells in records:
        if not text.lstrip(filler):
            empty += 1
            if not keep_empty or (cells < width):
                unsure += [number] if cells >= width else []
                continue
            text = separator * (width - 1)
        elif cells != width:
            text = _fit(text, cells, width, separator, f"{title}, line {number}", number, data)
        out.write(f"{number}{separator}{text}\n")
        last.append((number, text))
        rows += 1
        if rows <= _SAMPLE_ROWS:
            sample.append(_split(text, separator))
    if not rows:
        raise InputError(f"{title} has no rows below its header.")
    inner = [number for number in unsure if number < last[-1][0]]
    if len(inner) > max(20, rows / 100) and not (data.id or data.time or data.empty_rows):
        raise InputError(
            f"{title} has {len(inner):,} rows with every cell blank, the first on line {inner[0]}. "
            "Use --empty-rows keep if they are people with no values, or --empty-rows skip."
        )
    for number, text in last if data.last_row == "check" else ():
        for index, cell in enumerate(_split(text, separator)):
            if _TOTAL.fullmatch(cell.strip()) and sum(row[index] == cell for row in sample) <= 1:
                raise totals_error(title, number, f"column {names[index].strip()!r} says {cell!r}")
    fate = "read as missing values" if keep_empty else "skipped"
    notes = [f"Empty rows {fate}: {empty:,}."] if empty else []
    return names, sample, _split(last[-1][1], separator), notes


def _fit(
    text: str, cells: int, width: int, separator: str, place: str, number: int, data: Data
) -> str:
    if cells < width and data.short_rows == "pad":
        return text + separator * (width - cells)
    for blank in (separator, separator + '""'):
        if cells > width and text.endswith(blank * (cells - width)):
            return text.removesuffix(blank * (cells - width))
    remedy = "--short-rows pad if only its last cells are blank" if cells < width else "--separator"
    raise InputError(
        f"{place} has {cells} cells, but the header has {width} columns. Mend the line, leave "
        f"it out with --skip-lines {number}, or use {remedy}."
    )


def totals_error(title: str, line: int, evidence: str) -> InputError:
    return InputError(
        f"{title}, line {line} looks like a totals row: {evidence}. Leave it out with "
        f"--skip-lines {line}, or keep it with --last-row data."
    )
