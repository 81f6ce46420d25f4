"""The report of `screen`: which features to keep, and why each of the others goes."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, combinations
from typing import ClassVar

from fedscreen.privacy import digits
from fedscreen.report import contents
from fedscreen.report.contents import (
    BADS,
    BIN,
    NAME,
    PARTY,
    REASON,
    ROWS,
    Cells,
    Chart,
    Listing,
    Report,
)
from fedscreen.report.table import Field, Rounded, Row, Table, field
from fedscreen.report.words import Word, Words, listed
from fedscreen.results.features import UNASSESSED, Bin, Feature, qualified_names
from fedscreen.results.records import Correlations, Match, Reselection, Screening

# The columns of `screen` and `evaluate`. A key is an attribute of `Feature`, or of `Bin`.
FEATURE_FIELDS = [
    NAME,
    PARTY,
    field("kind", "Type"),
    field("kept", "Kept"),
    REASON,
    field("value", "Value", "3"),
    field("limit", "Limit", "3"),
    field("correlated_with", "Correlated with"),
    contents.COVERAGE,
    field("iv", "IV", "3"),
    contents.HELD_OUT_IV,
    field("iv_noise", "IV of noise", "3"),
    field("ks", "Binned KS", "3"),
    field("auc", "Binned AUC", "3"),
    field("lift", "Binned lift", "2"),
    contents.PSI,
    field("vif_local", "Local VIF", "3"),
    field("vif", "Joint VIF", "3"),
    field("vif_final", "Final VIF", "3"),
    field("not_assessed", "VIF not assessed"),
    field("marks", "Notes"),
    field("vif_digits", "VIF digits", "count"),
    field("collinear_with", "Collinear with"),
    field("noise_p", "p-value of no relation", "4"),
]
BIN_FIELDS = [
    BIN,
    ROWS,
    BADS,
    field("goods", "Good", "count"),
    field("bad_rate", "Bad rate", "percent"),
    field("woe", "WOE", "4"),
    field("iv", "IV", "4"),
    field("lift", "Lift", "2"),
    field("bads_holdout", "Held-out bad", "count"),
    field("goods_holdout", "Held-out good", "count"),
]
_STRONGEST_PAIRS = 15
ONE_DIGIT = Word("VIF to one digit, as it rests on a few people")


class ScreeningReport(Report):
    record: Screening
    idle_settings: ClassVar[Sequence[str]] = ("baseline", *contents.HOLDOUT_SETTINGS)
    idle_fields: ClassVar[Sequence[str]] = ("iv_holdout", "bads_holdout", "goods_holdout")

    @cached_property
    def features(self) -> list[Feature]:
        return self.record.features

    def headline(self) -> Iterator[str]:
        features = self.features
        theirs = [feature for feature in features if feature.party == "participant"]
        yield self.say(
            "Keep {kept} of {total} features, including {bought} of the participant's {theirs}.",
            kept=sum(feature.kept for feature in features),
            total=len(features),
            bought=sum(feature.kept for feature in theirs),
            theirs=len(theirs),
        )
        if (match := self.record.match) and match.bad_rate_matched is not None:
            yield self.say("The bad rate is {rate:.2%}.", rate=match.bad_rate_matched)
        yield from self._match_fell()

    def details(self) -> Iterator[str]:
        record = self.record
        if match := record.match:
            text = "{rows:,} rows matched, {rate:.1%} of yours."
            yield self.say(text, rows=match.overall.matched, rate=match.overall.rate)
            if match.bad_rate_unmatched is not None:
                yield self.say(
                    "The bad rate is {matched:.2%} in those and {unmatched:.2%} in the rest.",
                    matched=match.bad_rate_matched,
                    unmatched=match.bad_rate_unmatched,
                )
            yield self._who_matched(match)
        if record.period_rows is not None and len(record.period_rows) < 2:
            yield self.say("There is no PSI, as fewer than two periods have enough matched rows.")
        if record.unmatched_periods:
            text = (
                "No row of these periods was counted, so PSI and IV say nothing of them: {names}."
            )
            yield self.say(text, names=", ".join(record.unmatched_periods))
        if record.reselection:
            yield from self._selected_again(record.reselection)
        if count := sum(bool(feature.not_assessed) for feature in record.features):
            yield self.say("Kept without a VIF: {count}.", count=count)
        if self._is_too_small_for_digits and any(f.vif_digits == 1 for f in record.features):
            text = "Each VIF has one digit: among only {rows:,} rows, one person can move a second."
            yield self.say(text, rows=record.matched_rows)
        if count := sum(feature.reason == "width" for feature in record.features):
            text = "Passed, but not among the strongest that the VIF step takes: {count}."
            yield self.say(text, count=count)
        if record.leverage and (count := record.leverage.initiator + record.leverage.participant):
            text = "Extreme rows or values counted as missing for VIF: {count}."
            yield self.say(text, count=count)
        yield from self._set_aside()

    @cached_property
    def _is_too_small_for_digits(self) -> bool:
        return digits.allowed(math.inf, self.record.matched_rows) == 1

    def _match_fell(self) -> Iterator[str]:
        match = self.record.match
        if match and match.by_period and match.rate_fall is not None:
            period, lowest = min(reversed(match.by_period.items()), key=lambda item: item[1].rate)
            text = "But the match rate fell to {rate:.1%} in {period}."
            yield self.say(text, rate=lowest.rate, period=period)

    def _who_matched(self, match: Match) -> str:
        if cover := match.cover:
            return self.say(
                "The participant learnt that those who matched are among {covered:,} of its "
                "{people:,} people, {ratio:.1f} for each of yours. To it, each of those "
                "is a customer with a chance of {after:.2%}, up from {before:.2%}.",
                covered=cover.covered,
                people=cover.participant,
                ratio=cover.ratio,
                after=cover.matched / max(cover.covered, 1),
                before=cover.matched / cover.participant,
            )
        if match.kind == "hidden":
            return self.say("The participant did not learn who matched.")
        return self.say("The participant learnt exactly who matched.")

    def _set_aside(self) -> Iterator[str]:
        if self.record.rows_set_aside:
            text = "One row stands for each of {people:,} people; {count:,} more were set aside."
            yield self.say(text, people=self.record.people, count=self.record.rows_set_aside)

    def _selected_again(self, reselection: Reselection) -> Iterator[str]:
        yield self.say("Selected again from a saved result, with no partner, from the same counts.")
        if "vif" in reselection.holds:
            yield self.say(
                "The job's joint and local VIFs still hold, among the features that it assessed."
            )
        else:
            yield self.say(
                "The job's joint VIFs no longer hold, nor the local ones of a side whose "
                "features or WOE have changed. Those of the drops are from the job."
            )
        if "vif_final" in reselection.holds:
            yield self.say("Its final VIFs still hold.")
        else:
            yield self.say("Its final VIFs no longer hold.")
        if names := [f.name for f in self.features if "needs-new-job" in f.marks]:
            yield self.say("Only a new job can settle the VIF of: {names}.", names=listed(names))

    def noise_errors(self) -> dict[str, Iterable[float | None]]:
        return {
            "an IV by {error}": [feature.iv_error for feature in self.record.features],
            "a PSI by {error}": [feature.psi_error for feature in self.record.features],
        }

    @cached_property
    def feature_rows(self) -> list[Row]:
        return [self._feature_row(feature) for feature in self.features]

    def _feature_row(self, feature: Feature) -> Row:
        row = contents.feature_row(feature)
        if why := UNASSESSED.get(row["not_assessed_code"], feature.not_assessed):
            row["not_assessed"] = Word(why)
        if feature.vif_digits == 1 and not self._is_too_small_for_digits:
            row["marks"] = Words.of(*feature.marks, ONE_DIGIT)
        for key in ("vif", "vif_local", "vif_final"):
            row[key] = self.shown_vif(feature, row[key])
        if feature.reason == "vif":
            row["value"] = self.shown_vif(feature, feature.value)
        return row | {
            "value_error": row.get(f"{feature.reason}_error"),
            "iv_holdout_error": feature.iv_error,
            "psi_holdout_error": feature.psi_error,
            "ks_error": feature.iv_error,  # noise moves these two about as far as the IV
            "auc_error": feature.iv_error,
        }

    def shown_vif(self, feature: Feature, vif: float | None) -> float | None:
        """One of a feature's VIFs, to be shown with no more digits than were opened."""
        if vif is None or feature.vif_digits is None:
            return vif
        if "vif-over" in feature.marks and vif == self.record.vif_ceiling:
            return Rounded(vif, decimals=0, prefix="> ")
        return Rounded.to_digits(vif, feature.vif_digits)

    def _used(self, fields: Sequence[Field]) -> list[Field]:
        return [column for column in fields if column.key not in self.idle_fields]

    def bin_table(self, feature: Feature, bins: Sequence[Bin]) -> Table:
        return Table.of("Bins", self._used(BIN_FIELDS), (_bin_row(feature, b) for b in bins))

    def job_tables(self) -> dict[str, Table]:
        record = self.record
        by_period = partial(contents.by_period, [NAME, PARTY], self.feature_rows)
        bins = (
            _bin_row(feature, bin_) | {"name": feature.name, "party": Word(feature.party)}
            for feature in record.features
            for bin_ in feature.bins or ()
        )
        return {
            "features": Table.of("Selection", self._used(FEATURE_FIELDS), self.feature_rows),
            "steps": self._steps(),
            "match": _match_rates(record.match),
            "bins": Table.of("Bins", [NAME, PARTY, *self._used(BIN_FIELDS)], bins),
            "psi_by_period": by_period("PSI by period", "periods", "3"),
            "iv_by_period": by_period("IV by period", "iv_by_period", "3"),
            "filled_by_period": by_period("Your rows with a value", "filled_by_period", "percent"),
            "coverage_by_period": by_period("Coverage by period", "coverage_by_period", "percent"),
            "loss": _losses(record.loss_history or []),
            "correlations": _correlations(record.correlations or Correlations([], [], [])),
        }

    def _steps(self) -> Table:
        fields = [
            field("step", "Step", "count"),
            NAME,
            PARTY,
            field("vif", "VIF", "3"),
            field("collinear_with", "Collinear with"),
            field("instead_of", "In place of the stronger"),
        ]
        features = {(feature.name, feature.party): feature for feature in self.record.features}
        rows = []
        for number, step in enumerate(self.record.steps, 1):
            feature = features[step.name, step.party]
            vif = self.shown_vif(feature, step.vif)
            of_step = {"step": number, "vif": vif, "instead_of": step.instead_of}
            rows.append(contents.feature_row(feature) | of_step)
        return Table.of("VIF steps", fields, rows)

    def strongest_pairs(self, found: Correlations) -> Table:
        """For the page, beside the picture of a matrix too large to print."""
        pairs = (
            (found.names[i], found.names[j], found.matrix[i][j])
            for i, j in combinations(range(len(found.names)), 2)
        )
        fields = [NAME, field("other", "Correlated with"), field("r", "Correlation", "3")]
        rows = heapq.nlargest(_STRONGEST_PAIRS, pairs, key=lambda pair: abs(pair[2]))
        return Table("Correlations", fields, rows)

    def summary(self, width: int) -> Iterator[Listing | str]:
        yield self._listing("iv", "iv_noise", "psi", "vif_local", "vif", "vif_final")
        yield from contents.remarks(self.tables["features"], self.voice, "not_assessed", "marks")
        drops = []
        for _, name, _, vif, partner, stronger in self.tables["steps"].texts():
            if stronger:
                drops.append(f"{name} ({vif}, in place of the stronger {stronger})")
            else:
                drops.append(f"{name} ({vif}, with {partner})" if partner else f"{name} ({vif})")
        if drops:
            yield f"Dropped for VIF, in order: {', '.join(drops)}"

    def _listing(self, *figures: str) -> Listing:
        table = self.tables["features"].select("name", "party", *figures, "kept", "reason")
        return Listing.by_row(table, ("" if f.kept else "dim" for f in self.features))

    def charts(self) -> Iterator[Chart]:
        """Each feature's WOE and bad rate by bin: the kept ones first, and the strongest."""
        features = self.features
        if all(feature.iv is None for feature in features):
            return
        first_rows = list(accumulate((len(f.bins or ()) for f in features), initial=1))
        binned = [index for index, feature in enumerate(features) if feature.bins]
        for index in sorted(binned, key=lambda i: (not features[i].kept, -(features[i].iv or 0))):
            first = first_rows[index]
            last = first_rows[index + 1] - 1
            woes = self.series("bins", first, last, x="label", y="woe")
            rates = self.series("bins", first, last, x="label", y="bad_rate")
            yield Chart(
                kind={"type": "column"},
                title=Cells.one("bins", first, 0),
                series=[woes | {"fill": {"color": "#7A9CC6"}}],
                x_axis={"label_position": "low"},
                line=rates | {"line": {"color": "#B23A2E"}, "y2_axis": True},
            )


def _bin_row(feature: Feature, bin_: Bin) -> Row:
    """Noise moves a WOE, and a lift in proportion, by about its deviation over the rarer class."""
    parts = ((feature.fine_bins or [])[position].noisy for position in bin_.fine or ())
    deviation = sum(part.variances[0] for part in parts if part) ** 0.5
    relative = deviation / max(min(bin_.bads or 0, bin_.goods or 0), 1)
    return contents.bin_row(bin_) | {
        "woe_error": relative,
        "lift_error": relative * (bin_.lift or 0),
        "iv_error": feature.iv_error,
    }


def _match_rates(match: Match | None) -> Table:
    fields = [
        field("group", "Group"),
        ROWS,
        contents.MATCHED,
        field("rate", "Match rate", "percent"),
    ]
    groups = []
    if match:
        by_label = [(Word(name), rate) for name, rate in (match.by_label or {}).items()]
        groups = [(Word("all"), match.overall), *by_label, *(match.by_period or {}).items()]
    return Table("Match rate", fields, [(name, g.rows, g.matched, g.rate) for name, g in groups])


def _losses(history: Sequence[Sequence[float]]) -> Table:
    fields = [
        field("fit", "Fit", "count"),
        field("round", "Round", "count"),
        field("loss", "Loss", "4"),
    ]
    rows = [
        (fit, number, loss)
        for fit, losses in enumerate(history, 1)
        for number, loss in enumerate(losses, 1)
    ]
    return Table("Training loss", fields, rows)


def _correlations(found: Correlations) -> Table:
    features = list(zip(found.names, found.parties, strict=True))
    keys = [
        f"{party}:{name}" if name in (NAME.key, PARTY.key) else qualified
        for (name, party), qualified in zip(features, qualified_names(features), strict=True)
    ]
    rows = [(n, Word(party), *row) for (n, party), row in zip(features, found.matrix, strict=True)]
    return Table("Correlations", [NAME, PARTY, *(Field(key, key, "2") for key in keys)], rows)
