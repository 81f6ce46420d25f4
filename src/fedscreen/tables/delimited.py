"""From a text file as people save it to Parquet, with every cell as text and each row's line.

Python splits and checks the lines, so that a fault has a line number, and writes them out plainly.
DuckDB then converts that, with nothing left to guess.
"""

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
from fedscreen.tables import sql
from fedscreen.tables.faults import Faults
from fedscreen.tables.header import HEAD_LINES, Header, read_header
from fedscreen.tables.source import Band, Source, checked_names, in_bands

Row = tuple[int, str]  # the number of its first line, and its text with only the quotes it needs
_SAMPLE_CELLS = 200_000
_LONGEST_ROW = 8_000_000  # characters, each of up to 4 bytes
_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|合\s*计|总\s*计|小\s*计|汇总)\s*[:：]?"
)


class Reader:
    """Reads one file. Faulty lines are left out of the source, and added to `faults`."""

    header: Header  # these two are known once the first lines are read
    separator: str

    def __init__(self, title: str, data: Data, scratch: Path, faults: Faults) -> None:
        self.title = title
        self.data = data
        self.scratch = scratch
        self.faults = faults

    def read(self, path: Path, encoding: str, is_sheet: bool = False) -> tuple[Source, list[Note]]:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * _LONGEST_ROW))
        try:
            with path.open(encoding=encoding) as file:
                head = islice(file, HEAD_LINES + (self.data.header_line or 0))
                lines = [line.removeprefix("\ufeff") for line in head]
                self.header = header = read_header(lines, self.title, self.data, is_sheet)
                self.separator = header.separator
                names = checked_names(self.title, header.names)
                rows = self._rows(self._records(chain(lines[header.first_row - 1 :], file)))
                if self.data.last_row == "check":
                    rows = self._without_totals(rows)
                bands = self._write(rows, in_bands(names, self.data))
        except (UnicodeError, LookupError):
            raise InputError(
                f"{self.title} is not text in the encoding {encoding}. "
                "Name the right one with --encoding.",
                flags=["--encoding"],
            ) from None
        source = Source(
            self.title,
            self.scratch,
            bands,
            names,
            types=("VARCHAR",) * len(names),
            has_lines=True,
            has_semicolons=self.separator == ";",
        )
        if self.data.last_row == "check":
            self._find_unlabelled_totals(source)
        return source, header.notes

    def _records(self, lines: Iterable[str]) -> Iterator[tuple[int, str, int]]:
        """Each as a `Row`, with its number of cells. A quoted cell may span lines."""
        separator = self.separator
        numbered = enumerate(lines, self.header.first_row)
        skipped = set(self.data.skip_lines)
        padded_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
        for number, line in numbered:
            if number in skipped:
                continue
            if '"' not in line:
                yield number, line.rstrip("\n"), line.count(separator) + 1
                continue
            first = padded_quote.sub('"', line) if '" ' in line else line
            rest = chain([first], (later for _, later in numbered))
            try:
                cells = next(
                    csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
                )
                text = separator.join(cells)
                # Two stray marks would make one cell of all the rows between them.
                if "\n" in text and all(
                    row.count(separator) == len(cells) - 1 > 0 for row in text.split("\n")
                ):
                    raise csv.Error
            except csv.Error:
                self.faults.add(
                    f"{self.title}, line {number}: a quotation mark is not closed where its cell "
                    f"ends. Mend the line, or leave it out with --skip-lines {number}.",
                    ["--skip-lines"],
                )
                continue
            if text.count(separator) >= len(cells) or '"' in text or "\n" in text:
                text = self._quoted(cells)
            yield number, text, len(cells)

    def _rows(self, records: Iterator[tuple[int, str, int]]) -> Iterator[Row]:
        """The records that are rows of the table, each with a cell for every column."""
        data = self.data
        names = self.header.names
        width = len(names)
        filler = self.separator + " \t"
        headers = {self.separator.join(names), self._quoted(names)} if width > 1 else set()
        # With a single column, an empty line is how a missing value looks.
        keeps_empty = data.empty_rows == "keep" if data.empty_rows else width == 1
        rows = empty = last_line = 0
        all_blank = []  # skipped lines of bare separators, which could be people with no values
        for number, text, cells in records:
            if not text.lstrip(filler):
                empty += 1
                if cells < width:
                    continue
                if not keeps_empty:
                    all_blank.append(number)
                    continue
                text = self.separator * (width - 1)
            elif cells != width and not (text := self._fitted(number, text, cells)):
                continue
            if text in headers:
                self._add_fault(number, f"repeats the header. Use --skip-lines {number}.")
                continue
            rows += 1
            last_line = number
            yield number, text
        if not rows:
            raise InputError(f"{self.title} has no rows below its header.")
        inner = [number for number in all_blank if number < last_line]
        if len(inner) > max(20, rows / 100) and not (data.id or data.time or data.empty_rows):
            self.faults.add(
                f"{self.title} has {len(inner):,} rows with every cell blank, the first on line "
                f"{inner[0]}. Use --empty-rows keep if they are people with no values, or "
                "--empty-rows skip.",
                ["--empty-rows"],
            )
        if empty:
            self.header.notes.append(
                note("empty-rows-kept" if keeps_empty else "empty-rows-skipped", count=f"{empty:,}")
            )

    def _fitted(self, number: int, text: str, cells: int) -> str:
        """The row with blank cells added to its end or taken off it; or a fault, and no text."""
        width = len(self.header.names)
        if cells < width and self.data.short_rows == "pad":
            return text + self.separator * (width - cells)
        for blank in (self.separator, self.separator + '""'):
            if cells > width and text.endswith(blank * (cells - width)):
                return text.removesuffix(blank * (cells - width))
        flag = "--short-rows" if cells < width else "--separator"
        remedy = f"{flag} pad if only its last cells are blank" if cells < width else flag
        message = (
            f"has {cells} cells, but the header has {width} columns. Mend the line, leave it out "
            f"with --skip-lines {number}, or use {remedy}."
        )
        self._add_fault(number, message, flag)
        return ""

    def _without_totals(self, rows: Iterator[Row]) -> Iterator[Row]:
        """One of the last three rows is a total if it says so, where the first rows do not."""
        first = list(islice(rows, _SAMPLE_CELLS // len(self.header.names)))
        seen = Counter(chain.from_iterable(enumerate(self._split(text)) for _, text in first))
        rows = chain(first, rows)
        last = deque(islice(rows, 3))
        for row in rows:
            last.append(row)
            yield last.popleft()
        for number, text in last:
            for index, cell in enumerate(self._split(text)):
                if _TOTAL.fullmatch(cell.strip()) and seen[index, cell] <= 1:
                    name = self.header.names[index].strip()
                    self._add_totals(number, f"column {name!r} says {cell!r}")
                    break
            else:
                yield number, text

    def _find_unlabelled_totals(self, source: Source) -> None:
        """A last row that starts with a blank, and holds the sum of over 20 numbers above it."""
        if source.around(0).one_row("trim(arg_max_null(c0, line))")[0]:
            return
        for index, name in enumerate(source.names):
            number = f"try_cast(c{index} AS DOUBLE)"
            line, last, total, filled = source.around(index).one_row(
                f"max(line), arg_max_null({number}, line), sum({number}), "
                f"count(nullif({number}, 0))"
            )
            if last and filled > 20 and abs(total - 2 * last) <= 1e-6 * abs(last) < math.inf:
                self._add_totals(line, f"column {name!r} holds the sum of the rows above")
                return

    def _write(self, rows: Iterator[Row], bands: list[tuple[int, ...]]) -> tuple[Band, ...]:
        separator = self.separator
        paths = [new_path(self.scratch) for _ in bands]
        longest = 0
        with ExitStack() as stack:
            files = [stack.enter_context(p.open("w", encoding="utf-8", newline="")) for p in paths]
            for number, text in rows:
                if len(text) > longest and (longest := len(text)) > _LONGEST_ROW:
                    raise InputError(
                        f"{self.title}, line {number} has a row of over {_LONGEST_ROW:,} "
                        "characters. Remove its long cell, or leave it out with "
                        f"--skip-lines {number}.",
                        flags=["--skip-lines"],
                    )
                if len(bands) == 1:
                    files[0].write(f"{number}{separator}{text}\n")
                    continue
                cells = self._split(text)
                join = self._quoted if '"' in text else separator.join
                parts = [[cells[index] for index in bands[0]]]
                parts += [cells[run[0] : run[-1] + 1] for run in bands[1:]]
                for file, part in zip(files, parts, strict=True):
                    file.write(f"{number}{separator}{join(part)}\n")
        return tuple(self._convert(*each, longest) for each in zip(paths, bands, strict=True))

    def _convert(self, plain: Path, columns: tuple[int, ...], longest_row: int) -> Band:
        types = {"line": "BIGINT"} | {f"c{i}": "VARCHAR" for i in columns}
        scan = sql.own_text(plain, types, self.separator, longest_row)
        target = new_path(self.scratch)
        with sql.database(self.scratch, self.title) as cursor:
            query = f"SELECT * EXCLUDE (line), line FROM {scan}"
            cursor.execute(sql.write_query(query, len(columns), target))
        plain.unlink()
        return Band((str(target),), columns)

    def _split(self, text: str) -> list[str]:
        if '"' not in text:
            return text.split(self.separator)
        return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))

    def _quoted(self, cells: Iterable[str]) -> str:
        return self.separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)

    def _add_fault(self, line: int, message: str, *flags: str) -> None:
        self.faults.add(f"{self.title}, line {line} {message}", ["--skip-lines", *flags], line)

    def _add_totals(self, line: int, evidence: str) -> None:
        advice = f"Leave it out with --skip-lines {line}, or keep it with --last-row data."
        self._add_fault(line, f"looks like a totals row: {evidence}. {advice}", "--last-row")
