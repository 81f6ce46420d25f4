"""Notes, progress bars and result tables. Users' text is printed as text, never as markup."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat, zip_longest
from pathlib import Path
from typing import Any, TextIO, cast

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.segment import Segment, Segments
from rich.text import Text

from fedscreen.observer import Observer
from fedscreen.report.contents import Listing, Report
from fedscreen.report.words import PLAIN, Voice, printable

_UNBOUNDED = 100_000  # the width of a pipe or a file, where no line is to be folded


class _Forgiving:
    """A stream that never ends the job: what it cannot encode is escaped, and it may be closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.encoding = getattr(stream, "encoding", None) or "utf-8"

    def write(self, text: str) -> None:
        try:
            self._stream.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
            self._stream.flush()
        except OSError:
            # Otherwise Python would meet the same error as it exits.
            with Path(os.devnull).open("wb") as nowhere, suppress(OSError):
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _console(stderr: bool = False) -> Console:
    stream = (sys.stderr if stderr else sys.stdout) or io.StringIO()
    width = None if stream.isatty() else _UNBOUNDED
    file = cast(TextIO, _Forgiving(stream))
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


def width() -> int:
    return _console().width


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str) -> None:
    _console().print(_lines(text), soft_wrap=True)


def complain(text: str) -> None:
    error = Text.assemble(("Error: ", "bold red"), _lines(text))
    _console(stderr=True).print(error, soft_wrap=True)


class Notes(Observer):
    def note(self, text: str) -> None:
        say(printable(text))


class _Live(Notes):
    """Bars on a terminal; elsewhere a line as each stage starts, and the loss as it falls."""

    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._stages: dict[str, TaskID] = {}

    def note(self, text: str) -> None:
        console = _console()
        if console.is_terminal and self._bars.console.is_terminal:
            console = self._bars.console  # which prints above its bars
        console.print(printable(text), soft_wrap=True)

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        is_new = stage not in self._stages
        if is_new:
            self._stages[stage] = self._bars.add_task(stage, detail="")
        self._bars.update(
            self._stages[stage], completed=done, total=total, detail=detail, visible=done != total
        )
        is_worth_a_line = is_new or (detail and done.bit_count() == 1)  # rounds 1, 2, 4, 8 ...
        if is_worth_a_line and not self._bars.console.is_terminal:
            line = f"{stage}: round {done}, {detail}" if detail else f"{stage}..."
            self._bars.console.print(line)


@contextmanager
def live() -> Iterator[Observer]:
    console = _console(stderr=True)
    parts = (
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}"),
    )
    with Progress(
        *parts,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bars:
        yield _Live(bars)


def show_report(report: Report, *notes: str) -> None:
    """The headline comes last, where the eye rests."""
    console = _console()
    headline, *rest = report.sentences
    show([*report.summary(console.width), *rest, *notes], report.voice)
    console.print(Text(f"\n{headline}", "bold"), soft_wrap=True)


def show(parts: Iterable[Listing | str], voice: Voice = PLAIN) -> None:
    for part in parts:
        if isinstance(part, str):
            say(part)
        else:
            console = _console()
            console.print(Segments(_grid(part, voice, console)), crop=False)


def _grid(listing: Listing, voice: Voice, console: Console) -> Iterator[Segment]:
    """Laid out here, as rich's own table takes a second for each thousand rows."""
    table = listing.table
    headings = table.headings(voice)
    rows = table.texts(voice)
    widths = _widths(list(zip(headings, *rows, strict=True)), console.width)
    gap = "  " if sum(widths) + 2 * len(widths) <= console.width else " "
    rules = [("-" if console.options.ascii_only else "─") * width for width in widths]

    def lines(texts: Sequence[str], colours: Iterable[str]) -> Iterator[Segment]:
        cells = [_folded(text, width, console) for text, width in zip(texts, widths, strict=True)]
        for line in zip_longest(*cells, fillvalue=""):
            for text, width, column, colour in zip(
                line, widths, table.fields, colours, strict=False
            ):
                room = " " * (width - cell_len(text))
                padded = text + room if column.style == "text" else room + text
                yield Segment(gap + padded, console.get_style(colour or "none"))
            yield Segment.line()

    yield Segment.line()
    yield from lines(headings, repeat("bold"))
    yield from lines(rules, repeat(""))
    for row, texts in enumerate(rows):
        yield from lines(texts, listing.colours[row] if listing.colours else repeat(""))
    yield Segment.line()


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int]:
    """The widest columns give way, and a word is broken only when no space is left to break at."""
    widths = [max(map(cell_len, column)) for column in columns]
    words = [max(map(cell_len, " ".join(column).split()), default=0) for column in columns]
    for _ in range(sum(widths) + len(widths) - room):
        _, width, index = max((width > words[i], width, i) for i, width in enumerate(widths))
        widths[index] = max(width - 1, 2)  # which holds one character of any script
    return widths


def _folded(text: str, width: int, console: Console) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(console, width, overflow="fold")]
