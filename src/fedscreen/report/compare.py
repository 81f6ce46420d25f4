"""The result and the report of `compare`: several vendors' evaluations side by side."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import version

from msgspec.structs import asdict

from fedscreen.errors import InputError
from fedscreen.report.contents import BADS, ROWS, Listing, SideBySide
from fedscreen.report.evaluate import MODEL_FIELDS, RULE, leading, model_row, offered
from fedscreen.report.overview import overview
from fedscreen.report.table import Row, Table, field
from fedscreen.report.words import printable
from fedscreen.results.records import Comparison, Evaluation, Finished, Overview, Stability, Vendor

_VENDOR = field("name", "Vendor")
_SIZE = field("size", "Features used", "count")
_VENDOR_FIELDS = [
    _VENDOR,
    field("offered", "Features offered", "count"),
    field("match_rate", "Match rate", "percent"),
    field("baseline", "Baseline AUC", "3"),
    _SIZE,
    *MODEL_FIELDS,
]
_GAIN_FIELDS = [_VENDOR, _SIZE, *MODEL_FIELDS, field("features", "Features")]
_HOLDOUT_FIELDS = [
    _VENDOR,
    RULE,
    ROWS,
    BADS,
    field("fingerprint", "Fingerprint"),
    field("finished", "Finished"),
]


def side_by_side(results: Mapping[str, Finished]) -> Comparison | Overview:
    """From each partner's name and result, which are all of `evaluate` or all of `stability`."""
    evaluations = {name: r for name, r in results.items() if isinstance(r, Evaluation)}
    monitored = {name: r for name, r in results.items() if isinstance(r, Stability)}
    alike = evaluations if len(evaluations) >= len(monitored) else monitored
    if odd := [name for name in results if name not in alike]:
        wanted = "`stability`" if alike is monitored else "`evaluate`"
        raise InputError(
            f"{odd[0]!r} is not a result of {wanted}. Give results that are all of `evaluate`, or "
            "all of `stability`."
        )
    return overview(monitored) if monitored else _by_gain(evaluations)


def _by_gain(evaluations: Mapping[str, Evaluation]) -> Comparison:
    """The highest gain comes first."""
    vendors = [
        Vendor(
            name=name,
            offered=offered(found),
            leading=leading(found),
            gain=found.gain,
            holdout=found.holdout,
            finished=found.finished,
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


class ComparisonReport(SideBySide):
    record: Comparison

    @cached_property
    def _unlike_the_best(self) -> dict[str, list[Vendor]]:
        """The vendors that were measured otherwise, under the sentence that says how."""
        best, *rest = self.record.vendors
        same_rows = [v for v in rest if v.holdout.fingerprint == best.holdout.fingerprint]
        other_rows = [vendor for vendor in rest if vendor not in same_rows]
        other_model = [v for v in same_rows if v.gain.baseline.roc != best.gain.baseline.roc]
        unlike = {
            "The held-out rows or labels differ between {name} and: {names}.": other_rows,
            "The baseline differs between {name} and: {names}.": other_model,
        }
        return {text: vendors for text, vendors in unlike.items() if vendors}

    def headline(self) -> Iterator[str]:
        best = self.record.vendors[0]
        if self._unlike_the_best:
            yield self.say(
                "Warning: these gains were not measured alike, so they cannot be ranked."
            )
        elif best.leading and best.leading.is_shown:
            yield self.say(
                "{name} shows the highest gain in held-out AUC ({gain:+.3f}; 95%: {low:.3f} to "
                "{high:.3f}).",
                name=printable(best.name),
                **asdict(best.leading),
            )
        else:
            yield self.say("The highest gain could be chance.")

    def details(self) -> Iterator[str]:
        best, *rest = self.record.vendors
        for text, vendors in self._unlike_the_best.items():
            yield self.say(text, name=printable(best.name), names=_names(vendors))
        if not self._unlike_the_best and (model := best.leading) and model.is_shown:
            close = [v for v in rest if v.leading and v.leading.high >= model.low]
            if close:
                yield self.say("Its interval overlaps that of: {names}.", names=_names(close))
        yield self.say("Overlap between vendors is not measured, so their gains do not add up.")

    def job_tables(self) -> dict[str, Table]:
        vendors = self.record.vendors
        models = [
            model_row(model) | {"name": vendor.name, "features": ", ".join(model.features)}
            for vendor in vendors
            for model in vendor.gain.models
        ]
        held = [asdict(v.holdout) | {"name": v.name, "finished": v.finished[:10]} for v in vendors]
        return {
            "vendors": Table.of("Vendors", _VENDOR_FIELDS, map(_vendor_row, vendors)),
            "gain": Table.of("Gain by number of features", _GAIN_FIELDS, models),
            "holdout": Table.of("Held-out rows", _HOLDOUT_FIELDS, held),
        }

    def summary(self, width: int) -> Iterator[Listing | str]:
        keys = ("name", "match_rate", "baseline", "size", "gain", "low", "high", "beyond_match")
        yield Listing(self.tables["vendors"].select(*keys))


def _vendor_row(vendor: Vendor) -> Row:
    return (model_row(vendor.leading) if vendor.leading else {}) | {
        "name": vendor.name,
        "offered": vendor.offered,
        "match_rate": vendor.holdout.matched / vendor.holdout.rows,
        "baseline": vendor.gain.baseline.auc,
    }


def _names(vendors: list[Vendor]) -> str:
    return ", ".join(printable(vendor.name) for vendor in vendors)
