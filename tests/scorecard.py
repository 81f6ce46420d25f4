"""Optimal bins and verdicts on pooled plaintext, written from the conventions."""

import itertools
import math
from fractions import Fraction
from functools import cache

import numpy as np
import oracle
import pandas as pd
from scipy import stats

TAILS = [Fraction(1, 20 * 2**k) for k in range(1, 6)]
SHARES = sorted([*TAILS, *(Fraction(i, 20) for i in range(1, 20)), *(1 - tail for tail in TAILS)])


def worth(good, bad, goods, bads):
    """Of one run, or None if it is too small."""
    if good + bad < 30 or (good + bad < 0.05 * (goods + bads) and bad < 30):
        return None
    p, q = (bad or 0.5) / bads, (good or 0.5) / goods
    return (p - q) * math.log(p / q) - 1 / goods - 1 / bads


def score(runs, goods, bads):
    """Of (goods, bads) runs in order, or None if they break a rule."""
    worths = [worth(*run, goods, bads) for run in runs]
    moves = np.sign(np.diff([bad / (good + bad) for good, bad in runs]))
    turns = np.count_nonzero(np.diff(moves))
    if None in worths or 0 in moves or turns > 1:
        return None
    return sum(worths) - 16 * turns * (1 / goods + 1 / bads)


def runs_of(cells, edges):
    return [tuple(np.sum(cells[a:b], axis=0)) for a, b in itertools.pairwise(edges)]


def best_by_search(cells, goods, bads, most=10):
    """The best edges, by extending every path that could still be allowed."""

    @cache
    def rest(start, stop, move, turned, left):
        """The best that can follow the run from start to stop."""
        if stop == len(cells):
            return 0, ()
        (good, bad), best = runs_of(cells, (start, stop))[0], (-math.inf, ())
        for end in range(stop + 1, len(cells) + 1) if left else ():
            run = runs_of(cells, (stop, end))[0]
            step = np.sign(run[1] / sum(run) - bad / (good + bad))
            turns = move != 0 and step != move
            if worth(*run, goods, bads) is not None and step and not (turns and turned):
                total, edges = rest(stop, end, step, turned or turns, left - 1)
                total += worth(*run, goods, bads) - 16 * turns * (1 / goods + 1 / bads)
                best = max(best, (total, (end, *edges)))
        return best

    firsts = {
        stop: worth(*runs_of(cells, (0, stop))[0], goods, bads) for stop in range(1, len(cells) + 1)
    }
    paths = [
        (w + rest(0, s, 0, False, most - 1)[0], (0, s, *rest(0, s, 0, False, most - 1)[1]))
        for s, w in firsts.items()
        if w is not None
    ]
    return max(paths)[1]


def fine_codes(values, learnt_from):
    """For data in which every fine bin has 10 matched rows. Blanks come last."""
    if not pd.api.types.is_numeric_dtype(values):
        return values.fillna("~blank")
    ordered = np.sort(learnt_from.dropna())
    cuts = np.unique(ordered)[:-1]
    if len(cuts) >= 30:
        cuts = np.unique(
            np.minimum(ordered[[math.ceil(share * len(ordered)) - 1 for share in SHARES]], cuts[-1])
        )
    return pd.Series(np.where(values.isna(), 999, np.searchsorted(cuts, values)), values.index)


def woe_column(codes, label):
    """Each row's WOE, and the IV."""
    table = pd.crosstab(codes, label)
    values = table[~table.index.isin([999, "~blank"])]
    if not pd.api.types.is_numeric_dtype(codes):
        values = values.iloc[np.argsort(values[True] / values.sum(axis=1), kind="stable")]
    edges = best_by_search(values.to_numpy(), *table.sum())
    runs = codes.map(
        dict(zip(values.index, np.searchsorted(edges, range(len(values)), "right"), strict=True))
    ).fillna(0)
    table = pd.crosstab(runs, label)
    shares = table.replace(0, 0.5) / table.sum()
    return runs.map(np.log(shares[True] / shares[False])), oracle.divergence(
        table[True], table[False]
    )


def p_value(codes, label):
    table = pd.crosstab(codes, label).to_numpy()
    found, rows = stats.chi2_contingency(table, False, "log-likelihood"), table.sum()
    spreads = [(rows / table.sum(axis=axis)).sum() - 1 for axis in (0, 1)]
    return stats.chi2.sf(
        found.statistic / (1 + np.prod(spreads) / (6 * rows * found.dof)), found.dof
    )


def job_woes(feature, values, counted=True):
    """Each row's WOE under a result's own bins, for a feature whose bins are named.

    The few rows that no bin names are in the one that the `counted` rows leave short.
    """
    woes = pd.Series(np.nan, values.index)
    for cell in feature.bins:
        for part in (
            feature.fine_bins[i] for i in cell.fine if feature.fine_bins[i].kind != "other"
        ):
            woes[oracle.in_bin(values, part)] = cell.woe
    short = max(feature.bins, key=lambda cell: cell.rows - (counted & (woes == cell.woe)).sum())
    return woes.fillna(short.woe)
