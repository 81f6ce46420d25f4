"""The `baseline` command: a reference sample for `stability`, from data or from a result."""

from collections.abc import Sequence
from importlib.metadata import version

from fedscreen.config.settings import Data, Role
from fedscreen.errors import InputError
from fedscreen.features import histograms, reference
from fedscreen.features.own_side import OwnSide
from fedscreen.features.reference import ReferenceFeature, ReferenceSample
from fedscreen.jobs.export import rules
from fedscreen.observer import Observer
from fedscreen.privacy import guards
from fedscreen.results.drift import Drift
from fedscreen.results.features import Feature, LeftOut
from fedscreen.results.records import Screening, Stability
from fedscreen.stats import saved_bins
from fedscreen.tables.dates import Periods

_FEW_REPEATS = 0.25  # further rows for each person, up to which a file counts as one row each


def require_sample(side: OwnSide) -> None:
    least = reference.least_rows(side.settings.policy)
    guards.require_rows(side.data.summary.rows, least, "this side's sample")


def of_sample(side: OwnSide, periods: Periods | None) -> ReferenceSample:
    """Learn each column's bins, and count its rows in them: in all, and in each period."""
    require_sample(side)
    workers = side.workers
    rows = side.data.summary.rows
    groups, sizes = workers.run(histograms.group, periods, rows, workers.scratch)

    least = reference.least_rows(side.settings.policy)
    names = periods.names if periods else ()
    large = {name: i for i, name in enumerate(names) if sizes[i] >= least}
    if small := [name for name in names if name not in large]:
        side.observer.note(
            f"No counts are kept for periods of under {least} rows, so --baseline same-period "
            f"cannot use them: {', '.join(small)}."
        )

    columns = side.data.features
    tasks = ((column, side.settings.job.bins, groups, len(sizes)) for column in columns)
    learnt = workers.map(histograms.learn, tasks)
    features = []
    likely_codes = []
    for column, (bins, counts, codes) in zip(columns, learnt, strict=True):
        totals = counts.sum(axis=0).tolist()
        by_period = {name: counts[i].tolist() for name, i in large.items()}
        features.append(ReferenceFeature(column.name, column.kind, bins, totals, by_period))
        likely_codes.append(codes)
        side.observer.progress("Binning", len(features), len(columns))
    side.point_out_codes(likely_codes)
    return ReferenceSample(
        kind="baseline",
        version=version("fedscreen"),
        input=side.data.summary,
        rows=rows,
        features=reference.require_some(features),
        left_out=[LeftOut(name, "initiator", why) for name, why in side.data.left_out],
        period=side.settings.job.period if periods else None,
        period_rows={name: int(sizes[i]) for name, i in large.items()},
    )


def of_result(
    record: Screening | Stability, party: Role | None, data: Data, observer: Observer
) -> ReferenceSample:
    """Of a screening, the rows that it counted, and by default the features that it chose."""
    is_panel = isinstance(record, Screening) and _is_panel(record)
    features: dict[str, ReferenceFeature] = {}
    undefined = []
    for feature in _candidates(record, party, data):
        if feature.name in features:
            continue
        if found := saved_bins.of(feature, by_period=is_panel):
            bins, counts = found
            features[feature.name] = ReferenceFeature(
                feature.name, feature.kind, bins, counts.tolist()
            )
        else:
            undefined.append(feature.name)
    why = saved_bins.lack(record)
    if not features or record.input is None:
        raise InputError(f"This result has no bin definitions for {', '.join(undefined)}. {why}")
    if undefined:
        observer.note(f"Left out, for want of bin definitions: {', '.join(undefined)}. {why}")
    chosen = reference.narrowed(list(features.values()), data)
    return ReferenceSample(
        kind="baseline",
        version=version("fedscreen"),
        input=record.input,
        rows=sum(chosen[0].counts),
        features=chosen,
    )


def _candidates(
    record: Screening | Stability, party: Role | None, data: Data
) -> Sequence[Feature | Drift]:
    if isinstance(record, Screening):
        return (
            rules.of_party(record.features, party)
            if data.columns
            else rules.chosen_of(record, party)
        )
    if party:
        raise InputError("--party picks among the features of `screen` or `evaluate`.")
    return record.features


def _is_panel(record: Screening) -> bool:
    """A feed has each person in each period, so one row for each would differ from it by churn."""
    if record.rows_set_aside > _FEW_REPEATS * (record.people or 0) and not record.period_rows:
        raise InputError(
            "This result counts one row for each person, which a feed by period would not match. "
            "Run the job with --time, or freeze the data itself."
        )
    return bool(record.rows_set_aside and record.period_rows)
