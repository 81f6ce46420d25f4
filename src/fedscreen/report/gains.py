"""The sentences and tables of an evaluation."""

from functools import partial

from fedscreen.report.table import Rounded, Table, field, noisy
from fedscreen.report.words import Voice, Word, joined, say
from fedscreen.results.records import Evaluation, Feature, Model, Performance, Rise, headline_size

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
MODEL_FIELDS = [
    field("auc", "AUC", "3"),
    field("gain", "Gain", "3"),
    field("low", "95% from", "3"),
    field("high", "95% to", "3"),
    field("auc_matched", "AUC where matched", "3"),
    field("ks", "KS", "3"),
    field("beyond_match", "Beyond the match", "3"),
    field("beyond_low", "95% from", "3"),
    field("beyond_high", "95% to", "3"),
]


def leading(record: Evaluation) -> Model | None:
    added = sorted((f.entry.rank, f.entry.chi2) for f in record.features if f.entry)
    by_size = {len(model.features): model for model in record.gain.models}
    return by_size[headline_size([chi2 for _, chi2 in added], list(by_size))] if by_size else None


def offered(record: Evaluation) -> int:
    return sum(feature.party == "participant" for feature in record.features)


def sentences(record: Evaluation, voice: Voice) -> list[str]:
    tell, model, held = partial(say, voice=voice), leading(record), record.holdout
    headline = _headline(record, model, voice)
    if record.gain.is_overfitted:
        headline.append(
            tell(
                "The gain is probably understated: the baseline's AUC is {auc:.3f} on the training "
                "rows, as if it had been fitted on them.",
                auc=record.gain.training_auc,
            )
        )
    if record.gain.has_blank_rows:
        headline.append(tell("That includes knowing which of its rows have no value at all."))
    lines = [joined(voice, *headline)]
    if model and (largest := record.gain.models[-1]) is not model:
        lines.append(
            tell(
                "With {count}, it is {auc:.3f} ({gain}).",
                count=len(largest.features),
                auc=largest.auc,
                gain=_spelt(largest, voice),
            )
        )
    lines.append(
        tell(
            "That is on {rows:,} held-out rows with {bads:,} bads, of which {rate:.1%} matched.",
            rows=held.rows,
            bads=held.bads,
            rate=held.matched / held.rows,
        )
    )
    if count := sum(feature.reason in ("support", "width") for feature in record.features):
        lines.append(tell("Passed their tests, but could not be tried: {count}.", count=count))
    lines.append(
        tell("This is the gain of an additive scorecard. Trees can find more in the same features.")
    )
    return lines


def _headline(record: Evaluation, model: Model | None, voice: Voice) -> list[str]:
    tell, match, before = partial(say, voice=voice), record.gain.match, record.gain.baseline.auc
    if model is None:
        found = [tell("The gain was not measured: it would rest on a few people.")]
    elif model.features:
        found = [_of_model(record, model, voice)]
    elif model.is_shown:
        return [
            tell(
                "Knowing only who matched raises held-out AUC from {before:.3f} to {auc:.3f} "
                "({gain}). None of the participant's {total} features was shown to add to that.",
                before=before,
                auc=model.auc,
                gain=_spelt(model, voice),
                total=offered(record),
            )
        ]
    else:
        found = [
            tell(
                "No gain was shown: none of the participant's {total} features entered the "
                "baseline, whose held-out AUC is {auc:.3f}.",
                total=offered(record),
                auc=before,
            )
        ]
    if match is None or record.holdout.matched == record.holdout.rows:
        return found
    found.append(tell("Knowing only who matched gives {gain}.", gain=_spelt(match, voice, True)))
    if model and model.features and (beyond := model.beyond_match):
        gain = _spelt(beyond, voice, True)
        found.append(
            tell("Beyond that, the features add {gain}.", gain=gain)
            if beyond.is_shown
            else tell("Beyond that, the features add {gain}, which could be chance.", gain=gain)
        )
    return found


def model_cells(model: Model) -> list[float | None]:
    """For `MODEL_FIELDS`. An interval that would print with no width, or of nothing, is blank."""

    def cells(rise: Model | Rise | None) -> list[float | None]:
        if rise is None or round(rise.low, 3) == round(rise.high, 3):
            return [rise.gain if rise else None, None, None]
        return [rise.gain, rise.low, rise.high]

    beyond = model.beyond_match if model.features else None
    return [model.auc, *cells(model), model.auc_matched, model.ks, *cells(beyond)]


def tables(record: Evaluation) -> dict[str, Table]:
    baseline, match, held = record.gain.baseline, record.gain.match, record.holdout
    models = [model for model in record.gain.models if model.features]
    sizes = [
        (0, baseline.auc, None, None, None, baseline.auc_matched, baseline.ks, None, None, None),
        *((len(model.features), *model_cells(model)) for model in models),
    ]
    parts = [(Word("Knowing who matched"), match.gain, match.low, match.high)] if match else []
    if match and (model := leading(record)) and model.features and (beyond := model.beyond_match):
        parts.append((Word("The features, beyond that"), beyond.gain, beyond.low, beyond.high))
        parts.append((Word("Both"), model.gain, model.low, model.high))
    entered = [
        (
            f.entry.rank,
            f.name,
            Rounded(f.entry.chi2, 2, False),
            f.entry.share,
            *_ivs(f),
            f.coverage,
        )
        for f in record.features
        if f.entry
    ]
    later = [
        (
            f.name,
            Word(f.party),
            f.coverage,
            f.coverage_holdout,
            noisy(f.psi_holdout, f.psi_error),
            *_ivs(f),
        )
        for f in record.features
        if f.coverage_holdout is not None
    ]
    shown: list[tuple[int, Performance]] = [(0, baseline), *((len(m.features), m) for m in models)]
    size, name = field("size", "Participant's features", "count"), field("name", "Feature")
    ivs = [field("iv", "Training IV", "3"), field("iv_holdout", "Held-out IV", "3")]
    method = METHOD if match else EARLIER_METHOD
    return {
        "gain": Table("Gain by number of features", [size, *MODEL_FIELDS], sizes),
        "parts": Table(
            "Where the gain comes from",
            [field("part", "Source"), *MODEL_FIELDS[1:4]],
            parts if held.matched < held.rows else [],
        ),
        "entry": Table(
            "Order of entry",
            [
                field("rank", "Step", "count"),
                name,
                field("chi2", "χ² added", "1"),
                field("share", "Share of the fit", "whole percent"),
                *ivs,
                field("coverage", "Coverage", "percent"),
            ],
            sorted(entered),
        ),
        "approval": _approval(baseline, leading(record)),
        "roc": Table(
            "ROC",
            [
                size,
                field("goods", "Goods refused", "percent"),
                field("bads", "Bads refused", "percent"),
            ],
            [(count, *point) for count, found in shown for point in found.roc],
        ),
        "holdout": Table(
            "Held-out rows",
            [
                field("rule", "Chosen by"),
                field("rows", "Rows", "count"),
                field("bads", "Bad", "count"),
                field("matched", "Matched", "count"),
                field("matched_bads", "Matched bads", "count"),
            ],
            [(held.rule, held.rows, held.bads, held.matched, held.matched_bads)],
        ),
        "out_of_time": Table(
            "Development against held out",
            [
                name,
                field("party", "Party"),
                field("coverage", "Training coverage", "percent"),
                field("coverage_holdout", "Held-out coverage", "percent"),
                field("psi_holdout", "PSI", "3"),
                *ivs,
            ],
            later,
        ),
        "method": Table(
            "Method and limits", [field("text", "Notes")], [(Word(text),) for text in method]
        ),
    }


def _ivs(feature: Feature) -> list[float | None]:
    return [noisy(iv, feature.iv_error) for iv in (feature.iv, feature.iv_holdout)]


def _approval(baseline: Performance, model: Model | None) -> Table:
    without, steps = baseline.bad_rates, len(baseline.bad_rates)
    both = zip(without, (model or baseline).bad_rates, strict=True)
    return Table(
        "Bad rate by approval rate",
        [
            field("approval", "Approval rate", "percent"),
            field("without", "Without the participant", "fine percent"),
            field("with", "With the participant", "fine percent"),
        ],
        [(step / steps, *rates) for step, rates in enumerate(both, 1) if model],
    )


def _of_model(record: Evaluation, model: Model, voice: Voice) -> str:
    tell = partial(
        say,
        voice=voice,
        count=len(model.features),
        total=offered(record),
        before=record.gain.baseline.auc,
        auc=model.auc,
        gain=_spelt(model, voice),
    )
    if model.is_shown:
        return tell(
            "With {count} of the participant's {total} features, held-out AUC rises from "
            "{before:.3f} to {auc:.3f} ({gain})."
        )
    return tell(
        "No gain was shown: with {count} of the participant's {total} features, held-out AUC "
        "goes from {before:.3f} to {auc:.3f} ({gain})."
    )


def _spelt(rise: Model | Rise, voice: Voice, stands_alone: bool = False) -> str:
    tell = partial(say, voice=voice, gain=rise.gain, low=rise.low, high=rise.high)
    if stands_alone:
        return tell("{gain:+z.3f} (95%: {low:z.3f} to {high:z.3f})")
    return tell("{gain:+z.3f}; 95%: {low:z.3f} to {high:z.3f}")
