"""Several vendors' evaluations side by side."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version

from fedscreen.report import gains
from fedscreen.report.table import Table, field
from fedscreen.report.words import Voice, printable, say
from fedscreen.results.records import Comparison, Evaluation, Vendor


def compare(evaluations: Mapping[str, Evaluation]) -> Comparison:
    """By the vendors' names. The highest gain comes first."""
    vendors = [
        Vendor(
            name,
            gains.offered(found),
            gains.leading(found),
            found.gain,
            found.holdout,
            found.finished,
        )
        for name, found in evaluations.items()
    ]
    vendors.sort(key=lambda vendor: -vendor.leading.gain if vendor.leading else 1)
    return Comparison(
        vendors=vendors,
        version=version("fedscreen"),
        finished=max(vendor.finished for vendor in vendors),
        is_rehearsal=any(found.is_rehearsal for found in evaluations.values()),
    )


def sentences(record: Comparison, voice: Voice) -> list[str]:
    tell, (best, *rest) = partial(say, voice=voice), record.vendors
    other_rows = [v for v in rest if v.holdout.fingerprint != best.holdout.fingerprint]
    other_baseline = [
        v for v in rest if v not in other_rows and v.gain.baseline.roc != best.gain.baseline.roc
    ]
    if other_rows or other_baseline:
        lines = [tell("Warning: these gains were not measured alike, so they cannot be ranked.")]
    elif (model := best.leading) and model.is_shown:
        lines = [
            tell(
                "{name} shows the highest gain in held-out AUC ({gain:+.3f}; 95%: {low:.3f} to "
                "{high:.3f}).",
                name=printable(best.name),
                gain=model.gain,
                low=model.low,
                high=model.high,
            )
        ]
        if close := [v for v in rest if v.leading and v.leading.high >= model.low]:
            lines.append(tell("Its interval overlaps that of: {names}.", names=_names(close)))
    else:
        lines = [tell("The highest gain could be chance.")]
    if other_rows:
        lines.append(
            tell(
                "The held-out rows or labels differ between {name} and: {names}.",
                name=_names([best]),
                names=_names(other_rows),
            )
        )
    if other_baseline:
        lines.append(
            tell(
                "The baseline differs between {name} and: {names}.",
                name=_names([best]),
                names=_names(other_baseline),
            )
        )
    return [*lines, tell("Overlap between vendors is not measured, so their gains do not add up.")]


def tables(record: Comparison) -> dict[str, Table]:
    vendor, size = field("name", "Vendor"), field("size", "Features used", "count")
    heads = [
        vendor,
        field("offered", "Features offered", "count"),
        field("match_rate", "Match rate", "percent"),
        field("baseline", "Baseline AUC", "3"),
        size,
    ]
    leading = [
        (
            *(v.name, v.offered, v.holdout.matched / v.holdout.rows, v.gain.baseline.auc),
            v.leading and len(v.leading.features),
            *(gains.model_cells(v.leading) if v.leading else [None] * len(gains.MODEL_FIELDS)),
        )
        for v in record.vendors
    ]
    models = [
        (
            v.name,
            len(m.features),
            *gains.model_cells(m),
            ", ".join(m.features),
        )
        for v in record.vendors
        for m in v.gain.models
    ]
    held = [
        (
            v.name,
            v.holdout.rule,
            v.holdout.rows,
            v.holdout.bads,
            v.holdout.fingerprint,
            v.finished[:10],
        )
        for v in record.vendors
    ]
    return {
        "vendors": Table("Vendors", [*heads, *gains.MODEL_FIELDS], leading),
        "gain": Table(
            "Gain by number of features",
            [vendor, size, *gains.MODEL_FIELDS, field("features", "Features")],
            models,
        ),
        "holdout": Table(
            "Held-out rows",
            [
                vendor,
                field("rule", "Chosen by"),
                field("rows", "Rows", "count"),
                field("bads", "Bad", "count"),
                field("fingerprint", "Fingerprint"),
                field("finished", "Finished"),
            ],
            held,
        ),
    }


def _names(vendors: list[Vendor]) -> str:
    return ", ".join(printable(vendor.name) for vendor in vendors)
