"""From a text file as people save it to Parquet, with every cell as text and each row's line."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.store.scratch import new_path
from fedscreen.tables.faults import Faults
from fedscreen.tables.header import HEAD_LINES, Header, read_header
from fedscreen.tables.source import (
    Band,
    Source,
    checked_names,
    database,
    in_bands,
    path_literal,
    write_query,
)

Record = tuple[int, str]  # a row's first line number, and its text with only the quotes it needs
_SAMPLE_CELLS = 200_000
_LONGEST_ROW = 8_000_000  # characters
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|合\s*计|总\s*计|小\s*计|汇总)\s*[:：]?",
    re.IGNORECASE,
)


def read(
    path: Path,
    encoding: str,
    title: str,
    data: Data,
    scratch: Path,
    faults: Faults,
    is_grid: bool = False,
) -> tuple[Source, list[Note]]:
    """The source and notes. Faulty lines are left out of it, and added to `faults`."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * _LONGEST_ROW))
    longest = 0
    try:
        with path.open(encoding=encoding) as file, ExitStack() as stack:
            lines = islice(file, HEAD_LINES + (data.header_line or 0))
            head = [line.removeprefix("\ufeff") for line in lines]
            header = read_header(head, title, data, is_grid)
            names, separator = checked_names(title, header.names), header.separator
            plain = {columns: new_path(scratch) for columns in in_bands(names, data)}
            outs = [
                stack.enter_context(p.open("w", encoding="utf-8", newline=""))
                for p in plain.values()
            ]
            lines_below = chain(head[header.first_row - 1 :], file)
            records = _records(lines_below, header.first_row, separator, title, data, faults)
            for number, text in _rows(records, header, title, data, faults):
                if len(text) > longest:
                    longest = _require_short(len(text), title, number)
                for out, part in zip(outs, _parts(text, separator, list(plain)), strict=True):
                    out.write(f"{number}{separator}{part}\n")
    except (UnicodeError, LookupError):
        raise InputError(
            f"{title} is not text in the encoding {encoding}. Name the right one with --encoding."
        ) from None
    bands = tuple(
        _convert(file, columns, separator, title, longest) for columns, file in plain.items()
    )
    source = Source(title, bands, names, ("VARCHAR",) * len(names), scratch, True, separator == ";")
    if data.last_row == "check":
        _find_unlabelled_totals(source, faults)
    return source, header.notes


def _require_short(characters: int, title: str, line: int) -> int:
    if characters > _LONGEST_ROW:
        raise InputError(
            f"{title}, line {line} has a row of over {_LONGEST_ROW:,} characters. Remove its long "
            f"cell, or leave it out with --skip-lines {line}."
        )
    return characters


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.rstrip("\n").split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _quoted(cells: Iterable[str], separator: str) -> str:
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)


def _parts(text: str, separator: str, bands: list[tuple[int, ...]]) -> list[str]:
    if len(bands) == 1:
        return [text]
    cells, (first, *runs) = _split(text, separator), bands
    parts = [[cells[index] for index in first], *(cells[run[0] : run[-1] + 1] for run in runs)]
    return [_quoted(part, separator) if '"' in text else separator.join(part) for part in parts]


def _records(
    lines: Iterable[str], start: int, separator: str, title: str, data: Data, faults: Faults
) -> Iterator[tuple[Record, int]]:
    """Each with its number of cells."""
    numbered, skipped = enumerate(lines, start), set(data.skip_lines)
    padding = re.compile(f'" +(?={re.escape(separator)}|$)')
    for number, line in numbered:
        if number in skipped:
            continue
        if '"' not in line:
            yield (number, line.rstrip("\n")), line.count(separator) + 1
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
            faults.add(
                f"{title}, line {number}: a quotation mark is not closed where its cell ends. "
                f"Mend the line, or leave it out with --skip-lines {number}."
            )
            continue
        if text.count(separator) >= len(cells) or '"' in text or "\n" in text:
            text = _quoted(cells, separator)
        yield (number, text), len(cells)


def _rows(
    records: Iterator[tuple[Record, int]], header: Header, title: str, data: Data, faults: Faults
) -> Iterator[Record]:
    """The records that are rows of the table, each with a cell for every column."""
    names, separator = header.names, header.separator
    width, filler = len(names), separator + " \t"
    again = {separator.join(names), _quoted(names, separator)} if width > 1 else set()
    # With a single column, an empty line is how a missing value looks.
    keep_empty = data.empty_rows == "keep" if data.empty_rows else width == 1
    seen: Counter[tuple[int, str]] = Counter()  # cells of the first rows
    last: deque[Record] = deque()  # held back, since they may be totals
    rows = empty = 0
    unsure: list[int] = []  # rows of bare separators, which could be rows of missing values
    for (number, text), cells in records:
        if not text.lstrip(filler):
            empty += 1
            if not keep_empty or (cells < width):
                unsure += [number] if cells >= width else []
                continue
            text = separator * (width - 1)
        elif cells != width:
            fitted = _fit(text, cells, width, separator, data)
            if fitted is None:
                faults.add(_misfit(f"{title}, line {number}", number, cells, width), number)
                continue
            text = fitted
        if text in again:
            faults.add(
                f"{title}, line {number} repeats the header. Use --skip-lines {number}.", number
            )
            continue
        rows += 1
        if rows * width <= _SAMPLE_CELLS:
            seen.update(enumerate(_split(text, separator)))
        last.append((number, text))
        if len(last) > 3:
            yield last.popleft()
    if not rows:
        raise InputError(f"{title} has no rows below its header.")
    inner = [number for number in unsure if number < last[-1][0]]
    if len(inner) > max(20, rows / 100) and not (data.id or data.time or data.empty_rows):
        faults.add(
            f"{title} has {len(inner):,} rows with every cell blank, the first on line {inner[0]}. "
            "Use --empty-rows keep if they are people with no values, or --empty-rows skip."
        )
    for number, text in last:
        cells_here = enumerate(_split(text, separator)) if data.last_row == "check" else iter(())
        total = next(
            (at for at in cells_here if _TOTAL.fullmatch(at[1].strip()) and seen[at] <= 1), None
        )
        if total:
            _add_totals(
                faults, title, number, f"column {names[total[0]].strip()!r} says {total[1]!r}"
            )
        else:
            yield number, text
    if empty:
        header.notes.append(
            note("empty-rows-kept" if keep_empty else "empty-rows-skipped", count=f"{empty:,}")
        )


def _fit(text: str, cells: int, width: int, separator: str, data: Data) -> str | None:
    if cells < width:
        return text + separator * (width - cells) if data.short_rows == "pad" else None
    for blank in (separator, separator + '""'):
        if text.endswith(blank * (cells - width)):
            return text.removesuffix(blank * (cells - width))
    return None


def _misfit(place: str, number: int, cells: int, width: int) -> str:
    remedy = "--short-rows pad if only its last cells are blank" if cells < width else "--separator"
    return (
        f"{place} has {cells} cells, but the header has {width} columns. Mend the line, leave "
        f"it out with --skip-lines {number}, or use {remedy}."
    )


def _convert(
    plain: Path, columns: tuple[int, ...], separator: str, title: str, longest_row: int
) -> Band:
    # Nothing is left to DuckDB's guessing. Its own list of null marks would blank an ID of NA.
    options = {
        "columns": {"line": "BIGINT"} | {f"c{i}": "VARCHAR" for i in columns},
        "delim": separator,
        "max_line_size": max(4 * longest_row + 100, 2_000_000),  # bytes
        **{"quote": '"', "escape": '"', "comment": "", "new_line": "\\n"},
        **dict.fromkeys(("auto_detect", "header", "hive_partitioning"), False),
    }
    scan = f"read_csv({path_literal(plain)}, {', '.join(f'{o} = ${o}' for o in options)})"
    target = new_path(plain.parent)
    with database(plain.parent, title) as cursor:
        query = f"SELECT * EXCLUDE (line), line FROM {scan}"
        cursor.execute(write_query(query, len(columns), target), options)
    plain.unlink()
    return Band((str(target),), columns)


def _find_unlabelled_totals(source: Source, faults: Faults) -> None:
    first = source.around(0)
    if first.rows(f"SELECT trim(arg_max_null(c0, line)) FROM {first.scan}")[0][0]:
        return
    for index, name in enumerate(source.names):
        band, number = source.around(index), f"try_cast(c{index} AS DOUBLE)"
        line, last, total, filled = band.rows(
            f"SELECT max(line), arg_max_null({number}, line), sum({number}), "
            f"count(nullif({number}, 0)) FROM {band.scan}"
        )[0]
        if last and filled > 20 and abs(total - 2 * last) <= 1e-6 * abs(last) < math.inf:
            _add_totals(
                faults, source.title, line, f"column {name!r} holds the sum of the rows above"
            )
            return


def _add_totals(faults: Faults, title: str, line: int, evidence: str) -> None:
    faults.add(
        f"{title}, line {line} looks like a totals row: {evidence}. Leave it out with "
        f"--skip-lines {line}, or keep it with --last-row data.",
        line,
    )
