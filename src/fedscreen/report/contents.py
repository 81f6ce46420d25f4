"""What a report is made of, and the parts that several jobs' reports share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from statistics import median
from typing import Any, ClassVar, Literal

from msgspec.structs import asdict

from fedscreen.config.settings import Data, Language
from fedscreen.errors import GIVES_ROWS_AWAY, POOLING_ONLY
from fedscreen.privacy import promise
from fedscreen.privacy.disclosure import LEARNT
from fedscreen.report.table import Field, Row, Style, Table, field, noisy
from fedscreen.report.words import Voice, Word, Words, joined, notes_cell, printable, say
from fedscreen.results.drift import Drift
from fedscreen.results.features import OMISSIONS, Bin, Feature
from fedscreen.results.records import Finished

NAME = field("name", "Feature")
PARTY = field("party", "Party")
REASON = field("reason", "Reason")
BIN = field("label", "Bin")
ROWS = field("rows", "Rows", "count")
BADS = field("bads", "Bad", "count")
MATCHED = field("matched", "Matched", "count")
COVERAGE = field("coverage", "Coverage", "percent")
PSI = field("psi", "PSI", "3")
HELD_OUT_IV = field("iv_holdout", "Held-out IV", "3")
HOLDOUT_SETTINGS = ("score", "sizes", "holdout", "holdout_from", "holdout_where")


@dataclass(frozen=True)
class Listing:
    """A table for the terminal, with a colour for each cell if any has one."""

    table: Table
    colours: Sequence[Sequence[str]] = ()

    @classmethod
    def by_row(cls, table: Table, colours: Iterable[str]) -> "Listing":
        return cls(table, [[colour for _ in table.fields] for colour in colours])


@dataclass(frozen=True)
class Cells:
    """A range of a table, wherever the workbook puts that. Row 0 has the headings."""

    table: str
    first_row: int
    first_column: int
    last_row: int
    last_column: int

    @classmethod
    def one(cls, table: str, row: int, column: int) -> "Cells":
        return cls(table, row, column, row, column)


@dataclass(frozen=True)
class Chart:
    """A chart of the workbook, in XlsxWriter's terms, but with `Cells` for its ranges."""

    kind: dict[str, str]
    title: str | Cells
    series: list[dict[str, Any]]
    x_axis: dict[str, Any] | None = None
    line: dict[str, Any] | None = None  # one more series, drawn over the others


class Report(ABC):
    """All that is said of one result, in one language."""

    peer_role: ClassVar[Literal["vendor", "partner"]] = "vendor"
    verdict_tables: ClassVar[Sequence[str]] = ()  # those on the workbook's first sheet
    idle_settings: ClassVar[Sequence[str]] = ()  # those that the job ignores

    def __init__(self, record: Finished, lang: Language = "en") -> None:
        self.record = record
        self.voice = Voice(lang, record.peer_name, self.peer_role)

    @abstractmethod
    def headline(self) -> Iterator[str]:
        """The sentences that lead the verdict, and are set in bold."""

    @abstractmethod
    def details(self) -> Iterator[str]:
        """The sentences that follow."""

    @abstractmethod
    def job_tables(self) -> dict[str, Table]:
        """By their names in `Result.tables`, in the workbook's order."""

    @abstractmethod
    def summary(self, width: int) -> Iterator[Listing | str]:
        """What a terminal of this width shows above the verdict."""

    def charts(self) -> Iterator[Chart]:
        """For the workbook, the most important first. The page's are in its template."""
        yield from ()

    def noise_errors(self) -> dict[str, Iterable[float | None]]:
        """The deviations that noise gives each kind of figure, under a phrase for that kind."""
        return {}

    def say(self, text: str, **values: object) -> str:
        return say(text, self.voice, **values)

    def series(self, name: str, first: int, last: int, x: str, y: str) -> dict[str, Any]:
        """For a chart: column `y` of this table against column `x`, over these rows."""
        across = self.tables[name].columns.index(x)
        up = self.tables[name].columns.index(y)
        return {
            "name": Cells.one(name, 0, up),
            "categories": Cells(name, first, across, last, across),
            "values": Cells(name, first, up, last, up),
        }

    @cached_property
    def sentences(self) -> list[str]:
        headline = joined(self.voice, *self._absent(), *self.headline())
        return [headline, *self.findings(), *self.caveats()]

    def findings(self) -> Iterator[str]:
        """The details, and a warning that is too grave for small print."""
        yield from self.details()
        if not self.record.noise and GIVES_ROWS_AWAY.intersection(self.record.disclosed):
            yield self.say(POOLING_ONLY)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """A table with no rows is left out, but for the features and the VIF steps."""
        tables = self.job_tables() | {
            "left_out": _left_out(self.record),
            "disclosure": _disclosure(self.record),
            "settings": _settings(self.record, self.idle_settings),
        }
        return {name: t for name, t in tables.items() if t.rows or name in ("features", "steps")}

    def _absent(self) -> Iterator[str]:
        """It comes first, since any verdict may be wrong without those columns."""
        if names := [printable(c.name) for c in self.record.left_out if c.reason == "absent"]:
            text = "Missing from the participant's file, so not measured: {names}."
            yield self.say(text, names=", ".join(names))

    def caveats(self) -> Iterator[str]:
        """The last sentences, in small print."""
        record = self.record
        if record.noise:
            moves = [self.say("a count by about {noise:g}", noise=record.noise)]
            for phrase, errors in self.noise_errors().items():
                if known := [error for error in errors if error]:
                    one_digit = Decimal(f"{median(known):.1g}")
                    moves.append(self.say(phrase, error=f"{one_digit:f}"))
            yield self.say("The participant's noise moves {moves}.", moves=", ".join(moves))
            promised = self.say(promise.SENTENCE, chance=record.promise)
            yield joined(self.voice, promised, self.say(promise.LIMITS))
        if record.is_rehearsal:
            yield self.say("This is a rehearsal: both files were on one machine.")


class SideBySide(Report):
    """A report on several saved results."""

    @cached_property
    def tables(self) -> dict[str, Table]:
        """No job was run, so there are no settings or disclosures to add."""
        return {name: t for name, t in self.job_tables().items() if t.rows or name == "features"}


def feature_row(feature: Feature | Drift) -> Row:
    """Its attributes, with our own words among them marked for translation."""
    row = asdict(feature)
    row |= {key: Word(row[key]) for key in ("party", "kind", "reason", "band") if row.get(key)}
    return row | {"marks": Words.of(*feature.marks)}


def bin_row(bin_: Bin) -> Row:
    label = Word(bin_.kind) if bin_.kind in ("missing", "other") else bin_.label
    return asdict(bin_) | {"label": label}


def by_period(
    leading: Sequence[Field], rows: Sequence[Row], title: str, key: str, style: Style
) -> Table:
    """A column for each period, from the rows that hold a figure for each period under `key`."""
    rows = [row for row in rows if row[key]]
    periods = sorted({period for row in rows for period in row[key]})

    def cells(row: Row) -> list[Any]:
        errors = row.get("period_errors") or {}
        figures = [noisy(row[key].get(p), errors.get(p, row["psi_error"]), style) for p in periods]
        return [*(row[column.key] for column in leading), *figures]

    fields = [*leading, *(Field(period, period, style) for period in periods)]
    return Table(title, fields, [cells(row) for row in rows])


def remarks(features: Table, voice: Voice, *keys: str) -> Iterator[str]:
    """For the terminal: a line for each feature that has any text in these columns."""
    table = features.select("name", *keys)
    for name, *texts in table.texts(voice) if table.fields else ():
        said = [
            f"VIF not assessed: {text}" if column.key == "not_assessed" else text
            for column, text in zip(table.fields[1:], texts, strict=True)
            if text
        ]
        if said:
            yield f"{name}: {'; '.join(said)}"


def _left_out(record: Finished) -> Table:
    rows = [(c.name, Word(c.party), Word(OMISSIONS[c.reason])) for c in record.left_out]
    return Table("Left out", [field("name", "Column"), PARTY, REASON], rows)


def _disclosure(record: Finished) -> Table:
    outputs = [name for name in record.learnt if name in LEARNT]
    if not record.noise and not GIVES_ROWS_AWAY.intersection(record.learnt):
        outputs.append("counts-0.2")  # only releases before the noise gave such a result
    fields = [
        field("output", "Output"),
        field("initiator", "Your side learnt"),
        field("participant", "The participant learnt"),
    ]
    rows = [(o, Word(LEARNT[o].initiator), Word(LEARNT[o].participant)) for o in outputs]
    return Table("What each side learnt", fields, rows)


def _settings(record: Finished, idle: Sequence[str]) -> Table:
    values: dict[str, object] = {}
    if file := record.input:
        values = {
            Word("Input"): file.name,
            Word("Input SHA-256"): file.sha256,
            Word("Rows"): f"{file.rows:,}",
            Word("Rows with a blank ID"): file.blank_ids,
            Word("Rows with a blank label"): file.blank_labels,
            Word("Rows with a repeated ID"): file.repeated_ids,
            Word("How it was read"): notes_cell(file.coded_notes),
        }
    values |= {
        Word("Finished"): record.finished,
        Word("Job ID"): record.job_id,
        Word("Version"): record.version,
        Word("The other side's fingerprint"): record.peer_fingerprint,
        Word("Bytes sent and received"): f"{record.traffic.sent:,} / {record.traffic.received:,}",
    }
    given = {key: value for section in record.settings.values() for key, value in section.items()}
    hidden = {*idle, *_uninformative(given)}
    for key, value in given.items():
        if key not in hidden and value:
            values[key] = _as_typed(value)
    rows = [(key, v if isinstance(v, str) else str(v)) for key, v in values.items() if v]
    return Table("Settings and input", [field("setting", "Setting"), field("value", "Value")], rows)


def _as_typed(setting: object) -> str:
    if isinstance(setting, dict):
        return "; ".join(f"{key}={_as_typed(value)}" for key, value in setting.items())
    return ", ".join(map(str, setting)) if isinstance(setting, list | tuple) else str(setting)


def _uninformative(given: Mapping[str, Any]) -> Iterator[str]:
    """The settings that say nothing of a job with these ones."""
    yield from ("path", "lang")
    yield from ("allow", "finest_period", "max_ids", "allow_repeat", "max_bins", "noise")  # policy
    for key in ("short_rows", "last_row", "duplicates"):
        if given.get(key) == getattr(Data(), key):
            yield key
    if given.get("good_weight") == 1:
        yield "good_weight"
    if not given.get("label"):
        yield from ("bad", "min_iv", "binning")
    if not given.get("time"):
        yield from ("period", "max_psi", "baseline")
