"""The expected sample of `stability`, frozen: each feature's bins and their counts, and no row."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from fedscreen.config.settings import Data, Period, Policy
from fedscreen.errors import InputError
from fedscreen.features import histograms
from fedscreen.jobs.context import OwnSide
from fedscreen.jobs.messages import Name
from fedscreen.observer import Observer
from fedscreen.privacy import guards
from fedscreen.protocols import stability_index
from fedscreen.results import stored
from fedscreen.results.notes import Input
from fedscreen.results.records import Kind, LeftOut, Screening, Stability
from fedscreen.stats import saved_bins
from fedscreen.stats.bins import Bins
from fedscreen.tables.dates import Periods
from fedscreen.tables.source import find_name

FORMAT = 1
_FEW_REPEATS = 0.25  # further rows for each person
Counts = list[Annotated[int, Meta(ge=0)]]


class Expected(msgspec.Struct):
    name: Name
    kind: Kind
    bins: Bins
    counts: Counts
    by_period: dict[str, Counts] = {}

    def __post_init__(self) -> None:
        tables = (self.counts, *self.by_period.values())
        if not self.bins.is_sound() or any(
            len(c) != self.bins.size or sum(c) < stability_index.LEAST_ROWS for c in tables
        ):
            raise ValueError(f"the bins and counts of {self.name!r} do not fit")


class Frozen(msgspec.Struct, kw_only=True):
    """The schema of a baseline file."""

    format: int = FORMAT
    kind: Literal["baseline"]
    version: str
    input: Input
    rows: int
    features: list[Expected]
    left_out: list[LeftOut] = []
    period: Period | None = None
    period_rows: dict[str, int] = {}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            msgspec.json.encode([(f.name, f.bins, f.counts) for f in self.features])
        ).hexdigest()[:16]


def least_rows(policy: Policy) -> int:
    return max(policy.min_rows, stability_index.LEAST_ROWS)


def require_sample(side: OwnSide) -> None:
    guards.require_rows(
        side.data.summary.rows, least_rows(side.settings.policy), "this side's sample"
    )


def load(path: Path) -> Frozen:
    frozen: Frozen = stored.load(path, Frozen, FORMAT, "a frozen baseline")
    return frozen


def of_sample(side: OwnSide, periods: Periods | None) -> Frozen:
    columns, summary, least = (
        side.data.features,
        side.data.summary,
        least_rows(side.settings.policy),
    )
    require_sample(side)
    groups, sizes = side.workers.run(histograms.group, periods, summary.rows, side.workers.scratch)
    large = {
        name: i for i, name in enumerate(periods.names if periods else ()) if sizes[i] >= least
    }
    if small := [name for name in (periods.names if periods else ()) if name not in large]:
        side.observer.note(
            f"No counts are kept for periods of under {least} rows, so --baseline same-period "
            f"cannot use them: {', '.join(small)}."
        )
    tasks = ((column, side.settings.job.bins, groups, len(sizes)) for column in columns)
    features, likely_codes = list[Expected](), []
    for column, (bins, counts, codes) in zip(
        columns, side.workers.map(histograms.learn, tasks), strict=True
    ):
        by_period = {name: counts[i].tolist() for name, i in large.items()}
        features.append(
            Expected(column.name, column.kind, bins, counts.sum(axis=0).tolist(), by_period)
        )
        likely_codes.append(codes)
        side.observer.progress("Binning", len(features), len(columns))
    side.point_out_codes(likely_codes)
    frozen = _frozen(summary, summary.rows, features)
    frozen.left_out = [LeftOut(name, "initiator", why) for name, why in side.data.left_out]
    frozen.period = side.settings.job.period if periods else None
    frozen.period_rows = {name: int(sizes[i]) for name, i in large.items()}
    return frozen


def of_result(record: Screening | Stability, data: Data, observer: Observer) -> Frozen:
    """Of a screening, the rows that it counted, and by default the features that it kept."""
    features: dict[str, Expected] = {}
    unnamed, is_panel = [], isinstance(record, Screening) and _is_panel(record)
    for feature in record.features:
        if feature.name in features or not (data.columns or getattr(feature, "kept", True)):
            continue
        if found := saved_bins.of(feature, is_panel):
            features[feature.name] = Expected(
                feature.name, feature.kind, found[0], found[1].tolist()
            )
        else:
            unnamed.append(feature.name)
    why = saved_bins.lack(record)
    if not features or record.input is None:
        raise InputError(f"This result defines no feature's bins. {why}")
    if unnamed:
        observer.note(f"Left out, for want of bin definitions: {', '.join(unnamed)}. {why}")
    listed = narrowed(list(features.values()), data)
    return _frozen(record.input, sum(listed[0].counts), listed)


def _is_panel(record: Screening) -> bool:
    """A feed has each person in each period, so one row for each would differ from it by churn."""
    if record.rows_set_aside > _FEW_REPEATS * (record.people or 0) and not record.period_rows:
        raise InputError(
            "This result counts one row for each person, which a feed by period would not match. "
            "Run the job with --time, or freeze the data itself."
        )
    return bool(record.rows_set_aside and record.period_rows)


def narrowed(features: list[Expected], data: Data) -> list[Expected]:
    """By `--columns` and `--exclude`."""
    names = [feature.name for feature in features]

    def places(wanted: Sequence[str], flag: str) -> list[int]:
        if lacking := [name for name in wanted if find_name(names, name) is None]:
            raise InputError(f"{flag} names {lacking[0]!r}, which is not in the baseline.")
        return [find_name(names, name) or 0 for name in wanted]

    chosen = (
        places(data.columns, "--columns") if isinstance(data.columns, tuple) else range(len(names))
    )
    excluded = {find_name(names, name) for name in data.exclude}
    return _some([features[f] for f in dict.fromkeys(chosen) if f not in excluded])


def _frozen(summary: Input, rows: int, features: list[Expected]) -> Frozen:
    return Frozen(
        kind="baseline",
        version=version("fedscreen"),
        input=summary,
        rows=rows,
        features=_some(features),
    )


def _some(features: list[Expected]) -> list[Expected]:
    if not features:
        raise InputError("There are no features to compare. Name some with --columns.")
    return features
