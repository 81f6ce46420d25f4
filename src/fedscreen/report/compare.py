"""The result and the report of `compare`: several vendors' evaluations side by side."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from math import inf

from msgspec.structs import asdict

from fedscreen.config.settings import Job
from fedscreen.errors import InputError
from fedscreen.report import money
from fedscreen.report.contents import BADS, ROWS, Listing, SideBySide
from fedscreen.report.evaluate import CHECK_LEAKS, offered, possible_leaks
from fedscreen.report.gains import MATCH_RATE, MODEL_FIELDS, RULE, SIZE, interval, model_row
from fedscreen.report.overview import overview
from fedscreen.report.table import Row, Table, field
from fedscreen.report.words import Voice, listed, printable
from fedscreen.results.chosen import leading
from fedscreen.results.gain import Value
from fedscreen.results.records import Comparison, Evaluation, Finished, Overview, Stability, Vendor
from fedscreen.stats.value import Terms, terms_of, worth

_VENDOR = field("name", "Vendor")
_VENDOR_FIELDS = [
    _VENDOR,
    field("offered", "Features offered", "count"),
    MATCH_RATE,
    field("baseline", "Your AUC", "3"),
    SIZE,
    *MODEL_FIELDS,
    field("features", "Shortlist"),
]
_VALUE_FIELDS = [
    _VENDOR,
    field("price", "Price of a hit", "amount"),
    field("approval", "Approval rate", "percent"),
    field("bad_rate", "Bad rate", "fine percent"),
    field("extra_approvals", "Extra approvals at your bad rate", "percent"),
    field("break_even_price", "Break-even price", "2"),
    field("per_applicant", "Value for each applicant", "2"),
    *interval("2"),
]
_GAIN_FIELDS = [_VENDOR, SIZE, *MODEL_FIELDS, field("features", "Features")]
_HOLDOUT_FIELDS = [
    _VENDOR,
    RULE,
    ROWS,
    BADS,
    field("fingerprint", "Fingerprint"),
    field("finished", "Finished"),
]


def side_by_side(
    results: Mapping[str, Finished], jobs: Mapping[str, Job] | None = None
) -> Comparison | Overview:
    """From each partner's name and result, which are all of `evaluate` or all of `stability`.

    `jobs` has the terms on which to value each vendor, if not those of its own job.
    """
    evaluations = {name: r for name, r in results.items() if isinstance(r, Evaluation)}
    monitored = {name: r for name, r in results.items() if isinstance(r, Stability)}
    alike = evaluations if len(evaluations) >= len(monitored) else monitored
    if odd := [name for name in results if name not in alike]:
        wanted = "`stability`" if alike is monitored else "`evaluate`"
        raise InputError(
            f"{odd[0]!r} is not a result of {wanted}. Give results that are all of `evaluate`, or "
            "all of `stability`."
        )
    if monitored:
        return overview(monitored)
    terms = {
        name: terms_of(asdict(jobs[name]) if jobs else found.settings.get("job", {}))
        for name, found in evaluations.items()
    }
    return _ranked(evaluations, terms)


def _ranked(evaluations: Mapping[str, Evaluation], terms: Mapping[str, Terms | None]) -> Comparison:
    """By value if that can be compared, and otherwise by gain."""
    vendors = [
        Vendor(
            name=name,
            offered=offered(found),
            leading=leading(found),
            gain=found.gain,
            holdout=found.holdout,
            finished=found.finished,
            value=worth(found, leading(found), terms[name]),
            possible_leaks=possible_leaks(found),
            match_rate_fall=found.match.rate_fall if found.match else None,
        )
        for name, found in evaluations.items()
    ]
    vendors.sort(key=lambda vendor: -vendor.leading.gain if vendor.leading else inf)
    if _are_valued_alike(vendors):
        unpriced = [name for name, given in terms.items() if not given or given.price is None]
        if 0 < len(unpriced) < len(terms):
            raise InputError(
                f"{unpriced[0]!r} has no price, so it would be ranked as if it were free. Give "
                "each vendor one with --price NAME=C, or 0."
            )
        vendors.sort(key=lambda vendor: -(vendor.value.per_applicant or 0) if vendor.value else inf)
    return Comparison(
        vendors=vendors,
        version=version("fedscreen"),
        finished=max(vendor.finished for vendor in vendors),
        is_rehearsal=any(found.is_rehearsal for found in evaluations.values()),
    )


def _are_valued_alike(vendors: Sequence[Vendor]) -> bool:
    """Whether all that were measured have a value, on terms that differ only in the price."""

    def basis(value: Value | None) -> tuple[float | None, ...] | None:
        if value is None or value.per_applicant is None:
            return None
        return value.approval, value.loss, value.profit, value.good_weight

    bases = {basis(vendor.value) for vendor in vendors if vendor.leading}
    return len(bases) == 1 and None not in bases


class ComparisonReport(SideBySide):
    record: Comparison
    verdict_tables = ("value", "vendors")

    @cached_property
    def is_by_value(self) -> bool:
        return _are_valued_alike(self.record.vendors)

    @cached_property
    def _unlike_the_best(self) -> dict[str, list[Vendor]]:
        """The vendors that were measured otherwise, under the sentence that says how."""
        best, *rest = self.record.vendors
        same_rows = [v for v in rest if v.holdout.fingerprint == best.holdout.fingerprint]
        other_rows = [vendor for vendor in rest if vendor not in same_rows]
        other_model = [v for v in same_rows if v.gain.baseline.roc != best.gain.baseline.roc]
        is_earlier = best.gain.match is None  # release 0.2 did not measure the match apart
        other_method = [v for v in rest if (v.gain.match is None) != is_earlier]
        unlike = {
            "The held-out rows or labels differ between {name} and: {names}.": other_rows,
            "The baseline differs between {name} and: {names}.": other_model,
            "Release 0.2 measured gains otherwise, and the release differs between {name} and: "
            "{names}. Run the earlier jobs again.": other_method,
        }
        return {text: vendors for text, vendors in unlike.items() if vendors}

    def headline(self) -> Iterator[str]:
        best, *rest = self.record.vendors
        if self._unlike_the_best:
            yield self.say(
                "Warning: these gains were not measured alike, so they cannot be ranked."
            )
        elif self.is_by_value and best.leading and best.value:
            if rest:
                text = "Of {count} vendors, {name} ranks first by value."
                yield self.say(text, count=len(self.record.vendors), name=printable(best.name))
            yield money.decision(best.leading, best.value, Voice(self.voice.lang, best.name)) or ""
        elif best.leading and best.leading.is_shown:
            yield self.say(
                "{name} shows the highest gain in held-out AUC ({gain:+.3f}; 95%: {low:.3f} to "
                "{high:.3f}).",
                name=printable(best.name),
                **asdict(best.leading),
            )
        else:
            yield self.say("The highest gain could be chance.")
        vendors = self.record.vendors
        if leaks := [f"{name} ({v.name})" for v in vendors for name in v.possible_leaks]:
            yield self.say(CHECK_LEAKS, names=listed(leaks))
        if fell := [vendor for vendor in vendors if vendor.match_rate_fall is not None]:
            text = "But the match rate fell by half or more at: {names}."
            yield self.say(text, names=_names(fell))

    def details(self) -> Iterator[str]:
        best, *rest = self.record.vendors
        for text, vendors in self._unlike_the_best.items():
            yield self.say(text, name=printable(best.name), names=_names(vendors))
        if not self._unlike_the_best and (close := list(filter(self._is_close_to_best, rest))):
            text = "The lead of {name} could be chance, as its interval overlaps that of: {names}."
            yield self.say(text, name=printable(best.name), names=_names(close))
        if self.is_by_value and best.value:
            yield money.assumptions(best.value, self.voice)
        elif any(money.amounts(vendor.value) for vendor in self.record.vendors):
            yield self.say(
                "They are in order of gain. To rank by value, give all the same --approval, "
                "--loss, --profit and --good-weight."
            )
        if rest:
            yield self.say("Overlap between vendors is not measured, so their gains do not add up.")

    def _is_close_to_best(self, vendor: Vendor) -> bool:
        best = self.record.vendors[0]
        if self.is_by_value and best.value and vendor.value:
            return (vendor.value.high or 0) >= (best.value.low or 0)
        if best.leading and best.leading.is_shown and vendor.leading:
            return vendor.leading.high >= best.leading.low
        return False

    def job_tables(self) -> dict[str, Table]:
        vendors = self.record.vendors
        models = [
            model_row(model) | {"name": vendor.name}
            for vendor in vendors
            for model in vendor.gain.models
        ]
        held = [asdict(v.holdout) | {"name": v.name, "finished": v.finished[:10]} for v in vendors]
        values = [
            asdict(v.value) | money.amounts(v.value) | {"name": v.name} for v in vendors if v.value
        ]
        return {
            "value": Table.of("What it is worth", _VALUE_FIELDS, values),
            "vendors": Table.of("Vendors", _VENDOR_FIELDS, map(_vendor_row, vendors)),
            "gain": Table.of("Gain by number of features", _GAIN_FIELDS, models),
            "holdout": Table.of("Held-out rows", _HOLDOUT_FIELDS, held),
        }

    def summary(self, width: int) -> Iterator[Listing | str]:
        keys = ("name", "match_rate", "baseline", "auc", "gini", "gain", "low", "high")
        yield Listing(self.tables["vendors"].select(*keys, "beyond_match"))
        if "value" in self.tables:
            amounts = ("break_even_price", "per_applicant", "low", "high")
            yield Listing(self.tables["value"].select("name", "price", "bad_rate", *amounts))


def _vendor_row(vendor: Vendor) -> Row:
    return (model_row(vendor.leading) if vendor.leading else {}) | {
        "name": vendor.name,
        "offered": vendor.offered,
        "match_rate": vendor.holdout.matched / vendor.holdout.rows,
        "baseline": vendor.gain.baseline.auc,
    }


def _names(vendors: list[Vendor]) -> str:
    return listed(vendor.name for vendor in vendors)
