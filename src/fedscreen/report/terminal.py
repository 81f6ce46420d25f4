"""Notes, progress bars and result tables. Users' text is printed as text, never as markup."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table as Grid
from rich.text import Text

from fedscreen.observer import Observer
from fedscreen.report import audit, contents, verdict
from fedscreen.report.table import Table
from fedscreen.report.words import PLAIN, Voice, printable
from fedscreen.results.audit import AuditLog
from fedscreen.results.records import Comparison, Evaluation, Finished, Screening, Stability

_COLOURS = {"watch": "yellow", "shifted": "red", "small-sample": "dim", "stable": ""}
_UNBOUNDED = 100_000
_CELL_WIDTH = 11


class _Forgiving:
    """A stream that never ends the job: what it cannot encode is escaped, and it may be closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self.encoding = stream, getattr(stream, "encoding", None) or "utf-8"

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


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str) -> None:
    _console().print(_lines(text), soft_wrap=True)


def complain(text: str) -> None:
    _console(stderr=True).print(
        Text.assemble(("Error: ", "bold red"), _lines(text)), soft_wrap=True
    )


class Notes(Observer):
    def note(self, text: str) -> None:
        say(printable(text))


class _Live(Notes):
    """Bars on a terminal; elsewhere a line as each stage starts, and the loss as it falls."""

    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._stages: dict[str, TaskID] = {}

    def note(self, text: str) -> None:
        console = (
            self._bars.console
            if self._bars.console.is_terminal and _console().is_terminal
            else _console()
        )
        console.print(printable(text), soft_wrap=True)

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        is_new = stage not in self._stages
        if is_new:
            self._stages[stage] = self._bars.add_task(stage, detail="")
        self._bars.update(
            self._stages[stage], completed=done, total=total, detail=detail, visible=done != total
        )
        if not self._bars.console.is_terminal and (is_new or (detail and done.bit_count() == 1)):
            self._bars.console.print(
                f"{stage}: round {done}, {detail}" if detail else f"{stage}..."
            )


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


def show(record: Finished) -> None:
    console, found = _console(), contents.of(record)
    if isinstance(record, Comparison):
        _show_plain(
            console,
            found["vendors"].select(
                "name", "match_rate", "baseline", "size", "gain", "low", "high", "beyond_match"
            ),
        )
    elif isinstance(record, Evaluation):
        _show_evaluation(console, record, found)
    elif isinstance(record, Screening):
        _show_screening(console, record, found)
    else:
        _show_stability(console, record, found)
    headline, *rest = verdict.sentences(record)
    console.print(
        Text.assemble((headline, "bold"), *(f"\n{line}" for line in rest)), soft_wrap=True
    )


def show_audit(log: AuditLog) -> None:
    _show_plain(_console(), audit.table(log))
    say("\n".join(audit.sentences(log)))


def _show_plain(console: Console, table: Table) -> None:
    console.print(_grid(table, [[""] * len(table.fields)] * len(table)))


def _show_evaluation(console: Console, record: Evaluation, found: dict[str, Table]) -> None:
    table = found["features"].select("name", "party", "iv", "iv_holdout", "psi", "kept", "reason")
    styles = [["" if feature.kept else "dim"] * len(table.fields) for feature in record.features]
    console.print(_grid(table, styles, Voice(peer=record.peer_name)))
    _show_remarks(console, found["features"].select("name", "marks"))
    if "entry" in found:
        console.print(
            f"Entered, in order: {', '.join(row[1] for row in found['entry'].texts())}",
            soft_wrap=True,
        )
    _show_plain(
        console, found["gain"].select("size", "auc", "gain", "low", "high", "beyond_match", "ks")
    )


def _show_screening(console: Console, record: Screening, found: dict[str, Table]) -> None:
    table = found["features"].select(
        "name", "party", "iv", "iv_noise", "psi", "vif_local", "vif", "vif_final", "kept", "reason"
    )
    styles = [["" if feature.kept else "dim"] * len(table.fields) for feature in record.features]
    console.print(_grid(table, styles, Voice(peer=record.peer_name)))
    _show_remarks(console, found["features"].select("name", "not_assessed", "marks"))
    if record.steps:
        steps = ", ".join(
            f"{name} ({vif}{_why_dropped(partner, stronger)})"
            for _, name, _, vif, partner, stronger in found["steps"].texts()
        )
        console.print(f"Dropped for VIF, in order: {steps}", soft_wrap=True)


def _why_dropped(partner: str, stronger: str) -> str:
    if stronger:
        return f", in place of the stronger {stronger}"
    return f", with {partner}" if partner else ""


def _show_stability(console: Console, record: Stability, found: dict[str, Table]) -> None:
    table = found["features"].select("name", "psi", "band")
    console.print(
        _grid(
            table,
            [[_COLOURS[d.band or "small-sample"]] * len(table.fields) for d in record.features],
        )
    )
    _show_remarks(console, found["features"].select("name", "reason", "marks"))
    drifts = [drift for drift in record.features if drift.period_bands]
    room = console.width - max((len(drift.name) for drift in drifts), default=0) - 4
    step = min(max(room // _CELL_WIDTH, 1), 16)
    for start in range(0, len(record.periods) if drifts else 0, step):
        periods = record.periods[start : start + step]
        styles = [
            ["", *(_COLOURS[(d.period_bands or {}).get(p, "stable")] for p in periods)]
            for d in drifts
        ]
        console.print(_grid(found["psi_by_period"].select("name", *periods), styles))
    if record.small_periods:
        console.print(
            f"Small samples, with no verdict: {', '.join(record.small_periods)}", soft_wrap=True
        )


def _show_remarks(console: Console, table: Table) -> None:
    for name, *remarks in table.texts() if table.fields else ():
        said = [
            f"VIF not assessed: {text}" if column.key == "not_assessed" else text
            for column, text in zip(table.fields[1:], remarks, strict=True)
            if text
        ]
        if said:
            console.print(f"{name}: {'; '.join(said)}", soft_wrap=True)


def _grid(table: Table, styles: list[list[str]], voice: Voice = PLAIN) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for column, heading in zip(table.fields, table.headings(), strict=True):
        grid.add_column(
            Text(heading), justify="left" if column.style == "text" else "right", overflow="fold"
        )
    for texts, row_styles in zip(table.texts(voice), styles, strict=True):
        grid.add_row(*map(Text, texts, row_styles))
    return grid
