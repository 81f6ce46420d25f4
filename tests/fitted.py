"""A feature fitted on exact counts that are made here, with no partner and no cryptography."""

import numpy as np
import pandas as pd
from parties import repeated

from fedscreen.config.settings import Job
from fedscreen.results.features import Feature
from fedscreen.stats import bins, fine_bins, fitting, selection
from fedscreen.stats.fine_counts import FineCounts

RULES = {
    "min_iv": 0.02,
    "max_psi": 0.25,
    "max_vif": 5,
    "max_correlation": None,
    "keep": frozenset(),
}


def column(values):
    series = pd.Series(values)
    if pd.api.types.is_numeric_dtype(series):
        return bins.Values(series.to_numpy(float))
    codes, levels = pd.factorize(series)
    return bins.Values(np.where(codes < 0, np.nan, codes), list(levels))


def cases(table):
    """The values and labels of {value: (goods, bads)}."""
    values = repeated(*((value, sum(rows)) for value, rows in table.items()))
    return values, repeated(*(run for rows in table.values() for run in enumerate(rows)))


def counts(values, label, period=None, special=()):
    """`period` numbers each row's from 0. Empty bins are left out."""
    values = column(values)
    if values.levels is None:
        definition = fine_bins.learn(values, fine_bins.STEPS, special)[0]
    else:
        definition = bins.learn(values, fine_bins.STEPS, special)
    periods = 0 if period is None else max(period) + 1
    table = np.zeros((periods or 1, 2, definition.size), int)
    np.add.at(table, (period if periods else 0, np.array(label, int), definition.assign(values)), 1)
    used = np.flatnonzero(table.sum(axis=(0, 1)))
    return FineCounts(
        rule=definition.rule,
        kinds=tuple(definition.kinds()[i] for i in used),
        extents=tuple(definition.extents()[i] for i in used),
        totals=table.sum(axis=0)[:, used],
        by_period=table[:periods, :, used],
        periods=[f"P{number}" for number in range(periods)],
        training_periods=periods,
        is_coarse=False,
        variances=np.zeros((2, len(used))),
    )


def fit(values, label, period=None, special=(), party="participant", offered=None, **job):
    """`offered` is the initiator's rows in each period, if some did not match."""
    found = counts(values, label, period, special)
    matched = found.by_period.sum(axis=(1, 2))
    rows = fitting.OfferedRows(
        period_names=found.periods,
        by_period=matched if offered is None else np.array(offered),
        matched=np.diag([*matched, 0])[:-1],
        by_split=np.array([len(label)]),
    )
    kind = "text" if found.rule == "levels" else "number"
    return fitting.fit(Feature("x", party, kind=kind), found, rows, Job(**job))


def rules(**changes):
    return selection.Rules(**RULES | changes)


def judged(*features, **changes):
    return selection.select(features, rules(**changes), {}, {})
