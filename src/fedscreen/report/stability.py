"""The report of `stability`: which features drifted, and why. The latest period leads."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from fedscreen.report import contents
from fedscreen.report.contents import BIN, NAME, REASON, ROWS, Cells, Chart, Listing, Report
from fedscreen.report.table import Table, field, noisy
from fedscreen.report.words import MOST_NAMED, Phrase, Voice, Word, Words, listed, printable, say
from fedscreen.results.drift import FEED_ALARMS, NO_PERIODS, SHIFTS, UNANSWERED, Drift, Shift
from fedscreen.results.features import Bin
from fedscreen.results.records import Stability
from fedscreen.stats.divergence import least_for_a_verdict

_PSI = field("psi", "PSI", "4")
# A key is an attribute of `Drift`.
FEATURE_FIELDS = [
    NAME,
    field("kind", "Type"),
    _PSI,
    field("band", "Verdict"),
    REASON,
    field("marks", "Notes"),
]
_BOTH_SIDES = [
    BIN,
    field("expected", "Expected", "whole percent"),
    field("actual", "Actual", "whole percent"),
    field("psi_part", "Part of PSI", "3"),
]
COLOURS = {"stable": "", "watch": "yellow", "shifted": "red", "small-sample": "dim", None: "dim"}
_PERIOD_WIDTH = 11  # characters: a day, such as 2025-01-31, and a space
_MOST_PERIODS = 16  # in one table on the terminal


class StabilityReport(Report):
    record: Stability
    peer_role = "partner"
    verdict_tables = ("causes",)
    idle_settings = ("method", "max_vif", "max_psi", *contents.HOLDOUT_SETTINGS)

    def in_band(self, *bands: str | None) -> list[Drift]:
        """In the latest period, each band's worst first. None is for those not compared."""
        record = self.record
        worst_first = sorted(record.features, key=lambda drift: -(record.latest_psi(drift) or 0))
        return [d for band in bands for d in worst_first if record.latest_band(d) == band]

    def headline(self) -> Iterator[str]:
        record = self.record
        if faults := [self.say(FEED_ALARMS[alarm]) for alarm in record.feed_alarms]:
            yield self.say("Alarm: {faults}.", faults=Words.SEPARATOR.join(faults))
        if period := record.latest_period:
            yield self.say("{period}: {verdict}", period=period, verdict=self._finding())
        else:
            yield self._finding()
        if missing := self.in_band(None):
            yield self.say("Vanished, or not comparable: {names}.", names=_names(missing))
        # An alarm may come from rows that the latest period's verdict does not cover.
        quiet = ["stable", "small-sample"]
        if record.settings.get("job", {}).get("fail_on") == "shifted":
            quiet.append("watch")
        alarmed = [drift for drift in record.features if drift.name in record.alarms]
        if others := [drift for drift in alarmed if record.latest_band(drift) in quiet]:
            text = "But see the other periods, small samples or undated rows of: {names}."
            yield self.say(text, names=_names(others))

    def _finding(self) -> str:
        total = len(self.record.features)
        compared = total - len(self.in_band(None))
        if self.in_band("small-sample"):
            rows = least_for_a_verdict(self.record.noise)
            return self.say("No verdict: a sample has fewer than {rows:,} rows.", rows=rows)
        if not compared:
            return self.say("No verdict: no feature could be compared.")
        if shifted := self.in_band("shifted"):
            text = "{count} of {total} features shifted: {names}."
            return self.say(text, count=len(shifted), total=total, names=_names(shifted))
        return self.say("None of {total} features shifted.", total=compared)

    def details(self) -> Iterator[str]:
        record = self.record
        for drift in self.in_band("shifted", "watch")[:MOST_NAMED]:
            if drift.cause:
                cause = self.cause(drift.cause)
                yield self.say("{name}: {cause}.", name=printable(drift.name), cause=cause)
        if watch := self.in_band("watch"):
            yield self.say("To watch: {names}.", names=_names(watch))
        unjudged = {*record.small_periods, *record.unanswered_periods} - {*record.future_periods}
        if later := sorted(period for period in unjudged if period > (record.latest_period or "")):
            yield self.say("Too few rows for a verdict in: {names}.", names=", ".join(later))
        if record.future_periods:
            yield self.say("Not yet begun: {names}.", names=", ".join(record.future_periods))
        bands = Counter(drift.band for drift in record.features)
        if record.latest_period and not bands["small-sample"]:
            text = "Over the whole sample: {shifted} shifted, {watch} to watch, {stable} stable."
            yield self.say(text, **{band: bands[band] for band in ("shifted", "watch", "stable")})
        if len(record.periods) > 1:
            count = sum("shifted" in (d.period_bands or {}).values() for d in record.features)
            text = "Shifted in at least one of the {periods} periods: {count}."
            yield self.say(text, periods=len(record.periods), count=count)
        if code := record.periods_reason_code:
            reason = self.say(NO_PERIODS[code])
            yield self.say("There is no PSI by period: {reason}.", reason=reason)

    def cause(self, shift: Shift) -> str:
        return cause_of(shift, self.voice)

    def noise_errors(self) -> dict[str, Iterable[float | None]]:
        errors: list[float | None] = []
        for drift in self.record.features:
            errors += drift.period_errors.values() if drift.period_errors else [drift.psi_error]
        return {"a PSI by {error}": errors}

    def shown_psi(self, drift: Drift) -> float | None:
        """Of the latest period."""
        return noisy(self.record.latest_psi(drift), self.record.latest_psi_error(drift))

    def bin_table(self, _drift: Drift, bins: Sequence[Bin]) -> Table:
        """Of the expected sample."""
        return Table.of("Bins", [BIN, ROWS], map(contents.bin_row, bins))

    def both_sides(self, drift: Drift) -> Table:
        """Each bin's shares in the latest period, less the bins that are empty on both sides."""
        shares = drift.shares(self.record.latest_period) or ()
        rows = [
            contents.bin_row(bin_) | {"actual": share}
            for bin_, share in zip(drift.bins, shares, strict=True)
            if bin_.expected or share
        ]
        return Table.of("Bins", _BOTH_SIDES, rows)

    def job_tables(self) -> dict[str, Table]:
        record = self.record
        drifts = record.features
        rows = [contents.feature_row(drift) for drift in drifts]
        for row in rows:
            if row["reason_code"]:
                row["reason"] = Word(UNANSWERED[row["reason_code"]])
        causes = [
            (drift.name, self.shown_psi(drift), Phrase(partial(cause_of, drift.cause)))
            for drift in drifts
            if drift.cause
        ]
        both = [(d.name, *row) for d in drifts if d.is_explained for row in self.both_sides(d).rows]
        bins = [(d.name, *row) for d in drifts for row in self.bin_table(d, d.bins).rows]
        periods = [(period, period in record.small_periods) for period in record.periods]
        period_fields = [field("period", "Period"), field("small", "Small sample")]
        return {
            "causes": Table("Causes", [NAME, _PSI, field("cause", "Likely cause")], causes),
            "drift_bins": Table("Both sides by bin", [NAME, *_BOTH_SIDES], both),
            "features": Table.of("Stability", FEATURE_FIELDS, rows),
            "psi_by_period": contents.by_period([NAME], rows, "PSI by period", "periods", "3"),
            "periods": Table("Periods", period_fields, periods),
            "bins": Table("Bins", [NAME, BIN, ROWS], bins),
        }

    def summary(self, width: int) -> Iterator[Listing | str]:
        record = self.record
        features = self.tables["features"]
        colours = (COLOURS[drift.band] for drift in record.features)
        yield Listing.by_row(features.select("name", "psi", "band"), colours)
        yield from contents.remarks(features, self.voice, "reason", "marks")
        if bands := {d.name: d.period_bands for d in record.features if d.period_bands}:
            room = width - max(map(len, bands)) - 4  # less the names, and their padding
            at_once = min(max(room // _PERIOD_WIDTH, 1), _MOST_PERIODS)
            for start in range(0, len(record.periods), at_once):
                periods = record.periods[start : start + at_once]
                yield Listing(
                    self.tables["psi_by_period"].select("name", *periods),
                    [["", *(COLOURS[b.get(p, "stable")] for p in periods)] for b in bands.values()],
                )
        if record.small_periods:
            yield f"Small samples, with no verdict: {', '.join(record.small_periods)}"

    def charts(self) -> Iterator[Chart]:
        """Each feature's PSI by period, the highest first."""
        table = "psi_by_period"
        psis = [drift.periods for drift in self.record.features if drift.periods]
        last = len(set().union(*psis))  # the column of the last period
        for row, _ in sorted(enumerate(psis, 1), key=lambda pair: -max(pair[1].values())):
            series = {
                "categories": Cells(table, 0, 1, 0, last),
                "values": Cells(table, row, 1, row, last),
                "marker": {"type": "circle"},
            }
            yield Chart(kind={"type": "line"}, title=Cells.one(table, row, 0), series=[series])


def cause_of(shift: Shift, voice: Voice) -> str:
    text = SHIFTS[shift.code]
    return say(text, voice, bin=printable(shift.bin), before=shift.before, after=shift.after)


def _names(drifts: Sequence[Drift]) -> str:
    return listed(drift.name for drift in drifts)
