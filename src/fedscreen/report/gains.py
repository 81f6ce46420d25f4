"""The sentences and tables of an evaluation."""

from functools import partial
from typing import Any

from fedscreen.model.records import SHORTLIST, Evaluation, Model, Performance
from fedscreen.report.table import Rounded, Table, field
from fedscreen.report.words import Voice, Word, say

METHOD = (
    "The baseline is a logistic regression on the initiator's own score or WOE, fitted on all "
    "its training rows, matched or not.",
    "Of the participant's features that passed their tests, the one that adds most χ² enters "
    "next, if it adds 3.84, has a positive coefficient and is within the VIF limit.",
    "Each model is one Newton step from the baseline. It can fall a little short of a full "
    "refit, most of all where bads are rare.",
    "Bins, verdicts, the order of entry and the coefficients come from the training rows. AUC, "
    "KS and bad rates come from all held-out rows, and those that did not match keep their "
    "baseline score.",
    "The interval is DeLong's, paired. It covers the luck of the held-out sample, and not that "
    "of the training rows, nor any change in future customers or in the participant's data.",
    "No score was opened. Scores were ranked in 128 cells and the ROC opened in steps of 16 "
    "people, so KS and bad rates are approximate.",
    "A gain is real only if the participant's values were known on the day of each application. "
    "The job cannot check that.",
)
MODEL_FIELDS = [
    field("auc", "AUC", "3"),
    field("gain", "Gain", "3"),
    field("low", "95% from", "3"),
    field("high", "95% to", "3"),
    field("auc_matched", "AUC where matched", "3"),
    field("ks", "KS", "3"),
]


def leading(record: Evaluation) -> Model | None:
    """The smallest with nearly all the χ². The held-out rows have no say, or it would flatter."""
    entries = sorted((f.entry.rank, f.entry.chi2) for f in record.features if f.entry)
    added, models = [chi2 for _, chi2 in entries], record.gain.models
    enough = (m for m in models if sum(added[: len(m.features)]) >= SHORTLIST * sum(added) - 1e-9)
    return next(enough, models[-1] if models else None)


def offered(record: Evaluation) -> int:
    return sum(feature.party == "participant" for feature in record.features)


def sentences(record: Evaluation, voice: Voice) -> list[str]:
    tell, model, held = partial(say, voice=voice), leading(record), record.holdout
    if model is None:
        lines = [tell("The gain was not measured: it would rest on a few people.")]
    elif not model.features:
        lines = [
            tell(
                "No gain was shown: none of the participant's {total} features adds to the "
                "baseline, whose held-out AUC is {auc:.3f}.",
                total=offered(record),
                auc=model.auc,
            )
        ]
    else:
        lines = [_of_model(record, model, voice)]
        if (largest := record.gain.models[-1]) is not model:
            lines.append(
                tell(
                    "With {count}, it is {auc:.3f} ({gain:+.3f}; 95%: {low:.3f} to {high:.3f}).",
                    **_figures(largest),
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
    if held.matched < held.rows:
        lines.append(tell("The rest gain nothing."))
    return lines


def tables(record: Evaluation) -> dict[str, Table]:
    baseline, models, held = record.gain.baseline, record.gain.models, record.holdout
    models = [model for model in models if model.features]
    sizes = [
        (0, baseline.auc, None, None, None, baseline.auc_matched, baseline.ks),
        *((len(m.features), *(getattr(m, column.key) for column in MODEL_FIELDS)) for m in models),
    ]
    entered = [
        (
            f.entry.rank,
            f.name,
            Rounded(f.entry.chi2, 2, False),
            f.entry.coefficient,
            f.iv,
            f.iv_holdout,
            f.coverage,
        )
        for f in record.features
        if f.entry
    ]
    shown: list[tuple[int, Performance]] = [(0, baseline), *((len(m.features), m) for m in models)]
    size = field("size", "Participant's features", "count")
    return {
        "gain": Table("Gain by number of features", [size, *MODEL_FIELDS], sizes),
        "entry": Table(
            "Order of entry",
            [
                field("rank", "Step", "count"),
                field("name", "Feature"),
                field("chi2", "χ² added", "1"),
                field("coefficient", "Coefficient of WOE", "2"),
                field("iv", "Training IV", "3"),
                field("iv_holdout", "Held-out IV", "3"),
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
        "method": Table(
            "Method and limits", [field("text", "Notes")], [(Word(text),) for text in METHOD]
        ),
    }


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
    figures = _figures(model) | {"total": offered(record), "before": record.gain.baseline.auc}

    def tell(text: str) -> str:
        return say(text, voice, **figures)

    if model.is_shown:
        return tell(
            "With {count} of the participant's {total} features, held-out AUC rises from "
            "{before:.3f} to {auc:.3f} ({gain:+.3f}; 95%: {low:.3f} to {high:.3f})."
        )
    return tell(
        "No gain was shown: with {count} of the participant's {total} features, held-out AUC "
        "goes from {before:.3f} to {auc:.3f} ({gain:+.3f}; 95%: {low:.3f} to {high:.3f})."
    )


def _figures(model: Model) -> dict[str, Any]:
    return {
        "count": len(model.features),
        **{key: round(getattr(model, key), 3) + 0 for key in ("auc", "gain", "low", "high")},
    }
