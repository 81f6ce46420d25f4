"""The report of `evaluate`: what to buy and what that is worth, and then the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import asdict, replace

from fedscreen.report import contents, gains, money, own_model
from fedscreen.report.contents import BADS, NAME, PARTY, ROWS, Cells, Chart, Listing
from fedscreen.report.gains import GAIN_FIELDS, MODEL_FIELDS, RULE, SIZE, gini, model_row
from fedscreen.report.screen import ScreeningReport
from fedscreen.report.table import Rounded, Table, field
from fedscreen.report.words import Word, listed, printable
from fedscreen.results import chosen
from fedscreen.results.features import Feature
from fedscreen.results.gain import Model, Rise, Segment
from fedscreen.results.records import Evaluation

METHOD = (
    "Your model, the baseline, is a logistic regression on your own score or WOE, fitted on all "
    "your training rows, matched or not. It is then fitted again with a term for who matched.",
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
CHECK_LEAKS = Word("But first check that these were known before the outcome: {names}.")
_VIF_KEYS = ("vif", "vif_local", "vif_final", "vif_digits", "not_assessed")
_WITHOUT_AND_WITH = ({"color": "#1B2733", "dash_type": "dash", "width": 1.25}, {"color": "#2166AC"})


def offered(record: Evaluation) -> int:
    return sum(feature.party == "participant" for feature in record.features)


def possible_leaks(record: Evaluation) -> list[str]:
    return [f.name for f in chosen.features(record) if "possible-leak" in f.marks]


class EvaluationReport(ScreeningReport):
    record: Evaluation
    verdict_tables = ("shortlist", "value", "bundles", "segments", "gain_by_period", "gain")
    idle_settings = ("baseline",)
    idle_fields = (*_VIF_KEYS, "collinear_with", "correlated_with")

    @cached_property
    def model(self) -> Model | None:
        return chosen.leading(self.record)

    @cached_property
    def features(self) -> list[Feature]:
        """Release 0.2 stored as kept all that entered, even after the headline's model."""
        kept = {(feature.name, feature.party) for feature in chosen.features(self.record)}
        return [
            replace(f, kept=False, reason="little-gain")
            if f.kept and (f.name, f.party) not in kept
            else f
            for f in self.record.features
        ]

    @cached_property
    def _decision(self) -> str | None:
        model = self.model
        if not model or not (model.features or model.is_shown):
            return None
        return money.decision(model, self.record.value, self.voice)

    @cached_property
    def _leads_with_sources(self) -> bool:
        """Whether the headline would mislead without what the match gives."""
        match = self.record.gain.match
        beyond = self.model.beyond_match if self.model else None
        if not match or not beyond or not beyond.is_shown:
            return True
        return match.is_shown and not self._decision

    def headline(self) -> Iterator[str]:
        gain = self.record.gain
        yield self._decision or self._finding()
        if self._leads_with_sources:
            yield from self._sources_of_gain()
        if leaks := possible_leaks(self.record):
            yield self.say(CHECK_LEAKS, names=listed(leaks))
        if gain.is_overfitted:
            yield self.say(
                "The gain is probably understated: your model's AUC is {auc:.3f} on the training "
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
        if model.features and model.is_shown:
            text = (
                "With {count} of the participant's {total} features ({names}), held-out AUC rises "
                "from {change}."
            )
        elif model.features:
            text = (
                "No gain was shown: with {count} of the participant's {total} features ({names}), "
                "held-out AUC goes from {change}."
            )
        elif model.is_shown:
            text = (
                "Knowing only who matched raises held-out AUC from {change}. None of the "
                "participant's {total} features was shown to add to that."
            )
        else:
            text = (
                "No gain was shown: none of the participant's {total} features entered your "
                "model, whose held-out AUC is {auc:.3f} (Gini {gini:.3f})."
            )
        before = self.record.gain.baseline.auc
        change = self.say(
            "{before:.3f} to {auc:.3f} ({gain}), and Gini from {gini_before:.3f} to {gini:.3f}",
            before=before,
            auc=model.auc,
            gain=self._for_brackets(model),
            gini_before=gini(before),
            gini=gini(model.auc),
        )
        return self.say(
            text,
            count=len(model.features),
            total=offered(self.record),
            names=listed(gains.bought(model)),
            change=change,
            auc=before,
            gini=gini(before),
        )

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

    def _for_brackets(self, rise: Model | Segment) -> str:
        return self.say("{gain:+z.3f}; 95%: {low:z.3f} to {high:z.3f}", **asdict(rise))

    def _with_interval(self, rise: Model | Rise) -> str:
        return self.say("{gain:+z.3f} (95%: {low:z.3f} to {high:z.3f})", **asdict(rise))

    def details(self) -> Iterator[str]:
        record = self.record
        held = record.holdout
        if self._decision:
            yield self._finding()
        if not self._leads_with_sources:
            yield from self._sources_of_gain()
        text = "That is on {rows:,} held-out rows with {bads:,} bads, of which {rate:.1%} matched."
        yield self.say(text, rows=held.rows, bads=held.bads, rate=held.matched / held.rows)
        if record.value:
            yield money.effect(record.value, self.voice)
        yield from self._best_bundle()
        yield from self._extremes(record.gain.segments, self.say("segments"))
        yield from self._extremes(record.gain.periods, self.say("held-out periods"))
        if count := sum(feature.reason in ("support", "width") for feature in record.features):
            yield self.say("Passed their tests, but could not be tried: {count}.", count=count)
        yield from self._set_aside()

    def _best_bundle(self) -> Iterator[str]:
        bundles = self.record.gain.bundles
        if shown := [bundle for bundle in bundles if bundle.features and bundle.is_shown]:
            best = max(shown, key=lambda bundle: bundle.gain)
            text = "Of the bundles, {name} adds most ({gain})."
            yield self.say(text, name=printable(best.name), gain=self._for_brackets(best))
        elif bundles:
            yield self.say("No bundle's features showed a gain.")

    def _extremes(self, segments: Sequence[Segment], kind: str) -> Iterator[str]:
        known = [segment for segment in segments if segment.gain is not None]
        if len(known) < 2:
            return
        if pair := gains.clearest_difference(known):
            best, worst = pair
            yield self.say(
                "The gain is higher in {best} ({high}) than in {worst} ({low}).",
                best=printable(best.name),
                high=self._for_brackets(best),
                worst=printable(worst.name),
                low=self._for_brackets(worst),
            )
        else:
            yield self.say("The gain does not clearly differ between {kind}.", kind=kind)

    def caveats(self) -> Iterator[str]:
        if self.record.value:
            yield money.assumptions(self.record.value, self.voice)
        yield self.say(
            "This is the gain of an additive scorecard. Trees can find more in the same features."
        )
        gain = self.record.gain
        if self.record.noise and (gain.bundles or gain.segments or gain.periods):
            yield self.say(
                "Gains other than the shortlist's carry more noise, which their intervals include. "
                "So a small difference from it may be only noise."
            )
        if self.record.match:
            yield self._who_matched(self.record.match)
        yield from super().caveats()

    def noise_errors(self) -> dict[str, Iterable[float | None]]:
        return super().noise_errors() | {
            "the shortlist's gain by {error}": [self.record.gain.auc_error]
        }

    def job_tables(self) -> dict[str, Table]:
        gain = self.record.gain
        models = [model for model in gain.models if model.features]
        baseline = asdict(gain.baseline) | {"size": 0, "gini": gini(gain.baseline.auc)}
        by_size = [baseline, *map(model_row, models)]
        entry = self._order_of_entry()
        in_brief = entry.select("name", "share", "iv", "iv_holdout", "coverage")
        bought = len(self.model.features) if self.model else 0
        method = [(Word(text),) for text in (METHOD if gain.match else EARLIER_METHOD)]
        screening = super().job_tables()
        del screening["steps"]
        return {
            "shortlist": Table("Shortlist", in_brief.fields, in_brief.rows[:bought]),
            "value": money.table(self.record.value),
            "bundles": self._bundles(),
            "segments": gains.segment_table(
                "Gain by segment", field("name", "Segment"), gain.segments
            ),
            "gain_by_period": gains.segment_table(
                "Gain by held-out period", field("name", "Period"), gain.periods
            ),
            "gain": Table.of("Gain by number of features", [SIZE, *MODEL_FIELDS], by_size),
            "parts": self._parts(),
            "entry": entry,
            "own_performance": own_model.performance(self.record),
            "own_model": own_model.terms(self.record, self.feature_rows),
            "holdout": self._held_out(),
            "out_of_time": self._out_of_time(),
            **screening,
            "approval": self._approval(),
            "roc": self._roc(models),
            "method": Table("Method and limits", [field("text", "Notes")], method),
        }

    def _bundles(self) -> Table:
        """The best comes first."""
        fields = [
            field("name", "Bundle"),
            field("offered", "Features offered", "count"),
            field("features", "Features"),
            *MODEL_FIELDS,
        ]
        rows = [
            model_row(bundle) | {"name": bundle.name, "offered": len(bundle.offered)}
            for bundle in sorted(self.record.gain.bundles, key=lambda bundle: -bundle.gain)
        ]
        return Table.of("Gain by bundle", fields, rows)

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
        fields = [field("part", "Source"), *GAIN_FIELDS]
        return Table.of("Where the gain comes from", fields, rows)

    def _order_of_entry(self) -> Table:
        fields = [
            field("rank", "Step", "count"),
            NAME,
            field("chi2", "χ² added", "1"),
            field("share", "Share of the fit", "whole percent"),
            *gains.IVS,
            contents.COVERAGE,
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
            SIZE,
            field("goods", "Goods refused", "percent"),
            field("bads", "Bads refused", "percent"),
        ]
        rows = [(0, *point) for point in self.record.gain.baseline.roc]
        rows += [(len(model.features), *point) for model in models for point in model.roc]
        return Table("ROC", fields, rows)

    def _held_out(self) -> Table:
        fields = [
            RULE,
            ROWS,
            BADS,
            contents.MATCHED,
            field("matched_bads", "Matched bads", "count"),
        ]
        return Table.of("Held-out rows", fields, [asdict(self.record.holdout)])

    def _out_of_time(self) -> Table:
        fields = [
            NAME,
            PARTY,
            field("coverage", "Training coverage", "percent"),
            field("coverage_holdout", "Held-out coverage", "percent"),
            field("psi_holdout", "PSI", "3"),
            *gains.IVS,
        ]
        rows = [row for row in self.feature_rows if row["coverage_holdout"] is not None]
        return Table.of("Development against held out", fields, rows)

    def summary(self, width: int) -> Iterator[Listing | str]:
        yield self._listing("iv", "iv_holdout", "psi")
        yield from contents.remarks(self.tables["features"], self.voice, "marks")
        keys = ("name", "measure", "size", "estimate", "bads", "auc", "gini", "gain", "low", "high")
        for name in ("gain", "bundles", "segments", "gain_by_period", "value"):
            if name in self.tables:
                yield Listing(self.tables[name].select(*keys, "marks"))

    def charts(self) -> Iterator[Chart]:
        """First the ROC and the bad rate by approval rate, without and with the participant."""
        if self.model and self.model.features:
            last = len(self.tables["approval"])
            sizes = [row[0] for row in self.tables["roc"].rows]
            rates = []
            curves = []
            for key, size, line in zip(
                ("without", "with"), (0, len(self.model.features)), _WITHOUT_AND_WITH, strict=True
            ):
                rates.append(self.series("approval", 1, last, "approval", key) | {"line": line})
                before = sizes.index(size)
                curve = self.series("roc", before + 1, before + sizes.count(size), "goods", "bads")
                curves.append(curve | {"name": rates[-1]["name"], "line": line})
            for name, x, series in (("roc", 1, curves), ("approval", 0, rates)):
                title = self.say(self.tables[name].title)
                axis = {"name": Cells.one(name, 0, x), "max": 1}
                yield Chart({"type": "scatter", "subtype": "straight"}, title, series, axis)
        yield from super().charts()
