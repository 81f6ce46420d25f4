"""The report of `evaluate`: the gain, and then the screening of the training rows."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import asdict

from fedscreen.report import contents
from fedscreen.report.contents import BADS, NAME, PARTY, ROWS, Chart, Listing
from fedscreen.report.screen import ScreeningReport
from fedscreen.report.table import Rounded, Row, Table, field
from fedscreen.report.words import Word
from fedscreen.results.gain import Model, Rise, headline_size
from fedscreen.results.records import Evaluation

METHOD = (
    "The baseline is a logistic regression on the initiator's own score or WOE, fitted on all "
    "its training rows, matched or not. It is then fitted again with a term for who matched.",
    "Of the participant's features that passed their tests, one enters if it has a positive "
    "coefficient, is within the VIF limit, and adds more χ² than chance would give any of so many "
    "features with such bins.",
    "Each model is one Newton step from the baseline with the match. It can fall a little short of "
    "a full refit, most of all where bads are rare.",
    "Bins, the order of entry and every test that uses the label come from the training rows. AUC, "
    "KS and bad rates come from all held-out rows, matched or not.",
    "The interval is DeLong's, paired; under noise it is estimated from the model, and widened. It "
    "covers the luck of the held-out sample, and not that of the training rows, nor any change in "
    "future customers or in the participant's data.",
    "No score was opened. Scores were ranked in 128 cells, and under noise one ROC opened in ten "
    "bands, so KS and bad rates are approximate.",
    "A gain is real only if the participant's values were known on the day of each application, "
    "and it held the person by then. The job cannot check that.",
)
EARLIER_METHOD = (
    "Release 0.2 measured this. It could credit features with what the match gives, and counted "
    "every row as a person. Run the job again.",
)
_GAIN_FIELDS = [
    field("gain", "Gain", "3"),
    field("low", "95% from", "3"),
    field("high", "95% to", "3"),
]
MODEL_FIELDS = [
    field("auc", "AUC", "3"),
    *_GAIN_FIELDS,
    field("auc_matched", "AUC where matched", "3"),
    field("ks", "KS", "3"),
    field("beyond_match", "Beyond the match", "3"),
    field("beyond_low", "95% from", "3"),
    field("beyond_high", "95% to", "3"),
]
RULE = field("rule", "Chosen by")
_VIF_KEYS = ("vif", "vif_local", "vif_final", "vif_digits", "not_assessed")
_SIZE = field("size", "Participant's features", "count")
_IVS = [field("iv", "Training IV", "3"), field("iv_holdout", "Held-out IV", "3")]


def leading(record: Evaluation) -> Model | None:
    """The model in the headline, if any was measured."""
    added = sorted((f.entry.rank, f.entry.chi2) for f in record.features if f.entry)
    by_size = {len(model.features): model for model in record.gain.models}
    return by_size[headline_size([chi2 for _, chi2 in added], list(by_size))] if by_size else None


def offered(record: Evaluation) -> int:
    return sum(feature.party == "participant" for feature in record.features)


def model_row(model: Model) -> Row:
    """For `MODEL_FIELDS`. An interval that would print with no width is blank."""
    row = {key: getattr(model, key) for key in ("auc", "auc_matched", "ks", "gain")}
    row["size"] = len(model.features)
    if round(model.low, 3) != round(model.high, 3):
        row |= {"low": model.low, "high": model.high}
    if model.features and (beyond := model.beyond_match):
        row["beyond_match"] = beyond.gain
        if round(beyond.low, 3) != round(beyond.high, 3):
            row |= {"beyond_low": beyond.low, "beyond_high": beyond.high}
    return row


class EvaluationReport(ScreeningReport):
    record: Evaluation
    idle_settings = ("baseline",)
    idle_fields = (*_VIF_KEYS, "collinear_with", "correlated_with")

    @cached_property
    def model(self) -> Model | None:
        return leading(self.record)

    def headline(self) -> Iterator[str]:
        gain = self.record.gain
        yield self._finding()
        yield from self._sources_of_gain()
        if gain.is_overfitted:
            yield self.say(
                "The gain is probably understated: the baseline's AUC is {auc:.3f} on the training "
                "rows, as if it had been fitted on them.",
                auc=gain.training_auc,
            )
        if gain.has_blank_rows:
            yield self.say("That includes knowing which of its rows have no value at all.")
        yield from self._match_fell()

    def _finding(self) -> str:
        model = self.model
        if model is None:
            return self.say("The gain was not measured: it would rest on a few people.")
        before = self.record.gain.baseline.auc
        total = offered(self.record)
        if model.features and model.is_shown:
            text = (
                "With {count} of the participant's {total} features, held-out AUC rises from "
                "{before:.3f} to {auc:.3f} ({gain})."
            )
        elif model.features:
            text = (
                "No gain was shown: with {count} of the participant's {total} features, held-out "
                "AUC goes from {before:.3f} to {auc:.3f} ({gain})."
            )
        elif model.is_shown:
            text = (
                "Knowing only who matched raises held-out AUC from {before:.3f} to {auc:.3f} "
                "({gain}). None of the participant's {total} features was shown to add to that."
            )
        else:
            text = (
                "No gain was shown: none of the participant's {total} features entered the "
                "baseline, whose held-out AUC is {auc:.3f}."
            )
            return self.say(text, total=total, auc=before)
        count = len(model.features)
        gain = self._for_brackets(model)
        return self.say(text, count=count, total=total, before=before, auc=model.auc, gain=gain)

    def _sources_of_gain(self) -> Iterator[str]:
        """How much comes from the match and how much from the features, unless that is said."""
        model = self.model
        held = self.record.holdout
        match = self.record.gain.match
        is_said = model and model.is_shown and not model.features
        if match is None or held.matched == held.rows or is_said:
            return
        yield self.say("Knowing only who matched gives {gain}.", gain=self._with_interval(match))
        if model and model.features and (beyond := model.beyond_match):
            gain = self._with_interval(beyond)
            if beyond.is_shown:
                yield self.say("Beyond that, the features add {gain}.", gain=gain)
            else:
                text = "Beyond that, the features add {gain}, which could be chance."
                yield self.say(text, gain=gain)

    def _for_brackets(self, rise: Model) -> str:
        return self.say("{gain:+z.3f}; 95%: {low:z.3f} to {high:z.3f}", **asdict(rise))

    def _with_interval(self, rise: Model | Rise) -> str:
        return self.say("{gain:+z.3f} (95%: {low:z.3f} to {high:z.3f})", **asdict(rise))

    def details(self) -> Iterator[str]:
        record = self.record
        held = record.holdout
        if self.model and (largest := record.gain.models[-1]) is not self.model:
            yield self.say(
                "With {count}, it is {auc:.3f} ({gain}).",
                count=len(largest.features),
                auc=largest.auc,
                gain=self._for_brackets(largest),
            )
        text = "That is on {rows:,} held-out rows with {bads:,} bads, of which {rate:.1%} matched."
        yield self.say(text, rows=held.rows, bads=held.bads, rate=held.matched / held.rows)
        if count := sum(feature.reason in ("support", "width") for feature in record.features):
            yield self.say("Passed their tests, but could not be tried: {count}.", count=count)
        yield self.say(
            "This is the gain of an additive scorecard. Trees can find more in the same features."
        )
        if record.match:
            yield self._who_matched(record.match)
        yield from self._set_aside()

    def noise_errors(self) -> dict[str, Iterable[float | None]]:
        return super().noise_errors() | {"the gain by {error}": [self.record.gain.auc_error]}

    def job_tables(self) -> dict[str, Table]:
        gain = self.record.gain
        models = [model for model in gain.models if model.features]
        by_size = [asdict(gain.baseline) | {"size": 0}, *map(model_row, models)]
        method = [(Word(text),) for text in (METHOD if gain.match else EARLIER_METHOD)]
        screening = super().job_tables()
        del screening["steps"]
        return {
            "gain": Table.of("Gain by number of features", [_SIZE, *MODEL_FIELDS], by_size),
            "parts": self._parts(),
            "entry": self._order_of_entry(),
            "approval": self._approval(),
            "roc": self._roc(models),
            "holdout": self._held_out(),
            "out_of_time": self._out_of_time(),
            "method": Table("Method and limits", [field("text", "Notes")], method),
            **screening,
        }

    def _parts(self) -> Table:
        model = self.model
        match = self.record.gain.match
        parts: dict[Word, Model | Rise] = {}
        if match and self.record.holdout.matched < self.record.holdout.rows:
            parts[Word("Knowing who matched")] = match
            if model and model.features and model.beyond_match:
                parts[Word("The features, beyond that")] = model.beyond_match
                parts[Word("Both")] = model
        rows = [asdict(rise) | {"part": part} for part, rise in parts.items()]
        fields = [field("part", "Source"), *_GAIN_FIELDS]
        return Table.of("Where the gain comes from", fields, rows)

    def _order_of_entry(self) -> Table:
        fields = [
            field("rank", "Step", "count"),
            NAME,
            field("chi2", "χ² added", "1"),
            field("share", "Share of the fit", "whole percent"),
            *_IVS,
            field("coverage", "Coverage", "percent"),
        ]
        rows = [
            row | asdict(entry) | {"chi2": Rounded.to_digits(entry.chi2, 2)}
            for row in self.feature_rows
            if (entry := row["entry"])
        ]
        return Table.of("Order of entry", fields, sorted(rows, key=lambda row: row["rank"]))

    def _approval(self) -> Table:
        fields = [
            field("approval", "Approval rate", "percent"),
            field("without", "Without the participant", "fine percent"),
            field("with", "With the participant", "fine percent"),
        ]
        without = self.record.gain.baseline.bad_rates
        pairs = zip(without, self.model.bad_rates, strict=True) if self.model else ()
        rows = [(step / len(without), *pair) for step, pair in enumerate(pairs, 1)]
        return Table("Bad rate by approval rate", fields, rows)

    def _roc(self, models: list[Model]) -> Table:
        fields = [
            _SIZE,
            field("goods", "Goods refused", "percent"),
            field("bads", "Bads refused", "percent"),
        ]
        rows = [(0, *point) for point in self.record.gain.baseline.roc]
        rows += [(len(model.features), *point) for model in models for point in model.roc]
        return Table("ROC", fields, rows)

    def _held_out(self) -> Table:
        matched = field("matched", "Matched", "count")
        fields = [RULE, ROWS, BADS, matched, field("matched_bads", "Matched bads", "count")]
        return Table.of("Held-out rows", fields, [asdict(self.record.holdout)])

    def _out_of_time(self) -> Table:
        fields = [
            NAME,
            PARTY,
            field("coverage", "Training coverage", "percent"),
            field("coverage_holdout", "Held-out coverage", "percent"),
            field("psi_holdout", "PSI", "3"),
            *_IVS,
        ]
        rows = [row for row in self.feature_rows if row["coverage_holdout"] is not None]
        return Table.of("Development against held out", fields, rows)

    def summary(self, width: int) -> Iterator[Listing | str]:
        yield self._listing("iv", "iv_holdout", "psi")
        yield from contents.remarks(self.tables["features"], "marks")
        if "entry" in self.tables:
            names = (name for (name,) in self.tables["entry"].select("name").texts())
            yield f"Entered, in order: {', '.join(names)}"
        gains = self.tables["gain"]
        yield Listing(gains.select("size", "auc", "gain", "low", "high", "beyond_match", "ks"))

    def verdict_charts(self) -> Iterator[Chart]:
        """The ROC, and the bad rate by approval rate, each without and with the participant."""
        if not self.model or not self.model.features:
            return
        roc = self.tables["roc"]
        approval = self.tables["approval"]
        rates = [
            self.series(approval, 1, len(approval), "approval", y) for y in ("without", "with")
        ]
        curves = []
        for size, rate in zip((0, len(self.model.features)), rates, strict=True):
            rows = [number for number, row in enumerate(roc.rows, 1) if row[0] == size]
            curve = self.series(roc, rows[0], rows[-1], x="goods", y="bads")
            curves.append(curve | {"name": rate["name"]})
        for table, x, series in ((roc, "goods", curves), (approval, "approval", rates)):
            sheet = self.sheet_name(table.title)
            axis = {"name": [sheet, 0, table.columns.index(x)], "max": 1}
            yield Chart({"type": "scatter", "subtype": "straight"}, sheet, series, x_axis=axis)
