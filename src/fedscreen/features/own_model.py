"""The initiator's own model, which the manual and the results call the baseline.

It is a logistic regression on all its training rows, matched or not, fitted in the clear. Its
columns are a constant, those of any existing score, and the WOE of each other feature.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints, Words
from fedscreen.errors import InputError
from fedscreen.features import fine, sample
from fedscreen.features.own_side import OwnSide, own_record
from fedscreen.features.profile import Preparation, profile
from fedscreen.features.sample import Sample
from fedscreen.mpc.bin_sums import NO_BIN
from fedscreen.mpc.blocks import Matrix, as_slice
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.stored import Part
from fedscreen.results.features import Feature
from fedscreen.results.gain import Term
from fedscreen.stats import fine_bins, logistic
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables.features import Column
from fedscreen.tables.source import find_name

_MOST_STEPS = 100
_CONVERGED = 1e-8  # the largest change in a coefficient
_ROUNDING = 1e-6  # a smaller fall in the objective is no reason to halve a step


@dataclass(frozen=True, kw_only=True)
class OwnModel:
    """Its files have a value for each row of the sample."""

    features: list[Feature]
    widths: list[int]  # each feature's columns, at most
    sample: Sample
    parts: list[Part]  # the constant, any score's columns, and the WOE columns by descending IV
    bads: Path
    people: Path  # a digest of each, which settles ties in any order of rows
    terms: list[Term]  # one for each part
    odds: Path  # as logarithms

    def odds_of(self, rows: RowOrder) -> Floats:
        return fetch(self.odds, np.float64)[self._index(rows)]

    def people_of(self, rows: RowOrder) -> Words:
        return fetch(self.people, np.uint64)[self._index(rows)]

    def is_bad(self, rows: RowOrder) -> Bools:
        return fetch(self.bads, bool)[self._index(rows)]

    def parts_over(self, workers: Workers, rows: RowOrder, mask: Bools | bool = True) -> list[Part]:
        """Its columns over some of its rows, with zeros outside the mask."""
        index = store(workers.scratch, np.where(mask, self._index(rows), -1))
        return list(workers.map(_gathered, ((part, index) for part in self.parts)))

    def _index(self, rows: RowOrder) -> Ints:
        return np.searchsorted(self.sample.rows.rows(), rows.rows())


def fit(side: OwnSide, everyone: Sample, people: Words) -> OwnModel:
    """`people` has a digest for each row of the file."""
    workers = side.workers
    score = _score_column(side)
    features, woe_parts = _binned(side, everyone, score)
    constant = store(workers.scratch, np.zeros(everyone.rows.count, np.uint8)), np.ones((1, 1))
    of_score = workers.run(_score_columns, score, everyone, workers.scratch) if score else []
    terms, parts = zip((Term(None, "constant", 0, 0), constant), *of_score, *woe_parts, strict=True)
    unfitted = OwnModel(
        features=features,
        widths=[len(of_score) if column is score else 1 for column in side.data.features],
        sample=everyone,
        parts=list(parts),
        bads=store(workers.scratch, everyone.is_bad()),
        people=store(workers.scratch, people[everyone.rows.rows()]),
        terms=list(terms),
        odds=Path(),
    )
    return _fitted(workers, unfitted)


def with_match(workers: Workers, model: OwnModel, matched: Sample) -> OwnModel:
    """Refitted with one more column, for whether a row matched. Only the odds change.

    That column is the same in all the matched rows, so it is left out of the `parts`.
    """
    if matched.training.count == model.sample.training.count:
        return model
    is_matched = np.isin(model.sample.rows.rows(), matched.rows.rows())
    flag = store(workers.scratch, is_matched.view(np.uint8)), np.array([[0.0, 1.0]])
    term = Term("matched", "value", 0, 0)
    wider = replace(model, parts=[*model.parts, flag], terms=[*model.terms, term])
    return replace(model, odds=_fitted(workers, wider).odds)


def _binned(
    side: OwnSide, everyone: Sample, score: Column | None
) -> tuple[list[Feature], list[tuple[Term, Part]]]:
    """Each feature's statistics, and by descending IV the WOE columns of those with two bins."""
    workers = side.workers
    job = side.settings.job
    columns = side.data.features
    preparation = Preparation(
        everyone.rows,
        fine_bins.to_count(job.bins, is_optimal=job.binning != "quantile"),
        workers.scratch,
        is_fine=True,
        encodes=False,
        training=everyone.training,
        chosen=everyone.chosen,
    )
    offered = sample.offered_rows(everyone, everyone)
    profiles = workers.map(profile, ((column, preparation) for column in columns))
    features = []
    likely_codes = []
    woes: list[tuple[float, Term, Part]] = []
    for column, found in zip(columns, profiles, strict=True):
        likely_codes.append([] if column is score else found.likely_codes)
        feature = own_record(column, found)
        if found.binned and not found.is_constant:
            counts = workers.run(everyone.count, found.binned)
            counted = fine.of(everyone, found.binned.shape, counts)
            feature = counted.fit(feature, offered, job)
            if column is not score and len(feature.bins or ()) > 1:
                part = found.binned.path, counted.woes(feature)[None]
                woes.append((feature.iv or 0, Term(column.name, "woe", 0, 0), part))
        features.append(feature)
        side.observer.progress("Preparing features", len(features), len(columns))
    side.point_out_codes(likely_codes)
    return features, [(term, part) for _, term, part in sorted(woes, key=lambda each: -each[0])]


def _score_column(side: OwnSide) -> Column | None:
    if (name := side.settings.data.score) is None:
        return None
    source = side.data.source
    columns = side.data.features
    index = find_name([c.name for c in columns], source.names[source.find(name, "--score")])
    if index is None or columns[index].kind != "number":
        raise InputError(f"--score names {name!r}, which must be a column of numbers.")
    return columns[index]


def _score_columns(score: Column, everyone: Sample, scratch: Path) -> list[tuple[Term, Part]]:
    """The model's columns for a score, with zeros in rows that are set aside or have no label."""
    is_used = everyone.totals.read() < everyone.totals.sizes.size
    values = score.read(everyone.rows.rows()[is_used]).numbers
    used = logistic.score_columns(values, score.special, everyone.is_training()[is_used])
    if not used:
        raise InputError(
            f"The score {score.name!r} is constant or blank in nearly all training rows. Check "
            "the column, or leave out --score to build the baseline from this side's features."
        )
    columns = np.zeros((len(used), len(is_used)))
    columns[:, is_used] = list(used.values())
    return [
        (Term(score.name, kind, 0, 0, at), (store(scratch, column), None))
        for (kind, at), column in zip(used, columns, strict=True)
    ]


def _fitted(workers: Workers, start: OwnModel) -> OwnModel:
    """Newton's method under the penalty |β|²/2, which spares the constant. A bad step is halved."""
    rows = start.sample.training
    x = stored.columns(start.parts_over(workers, rows), rows.count)
    bads = store(workers.scratch, start.is_bad(rows))
    penalty = np.arange(x.shape[0]) > 0
    best = np.array([term.coefficient for term in start.terms], float)
    step = np.zeros(len(best))
    highest = -np.inf
    for _ in range(_MOST_STEPS):
        trial = best + step
        sums = workers.map(_newton_sums, ((x, bads, trial, piece) for piece in stored.pieces(x)))
        curvature, slope, likelihood = map(sum, zip(*sums, strict=True))
        objective = float(likelihood - trial**2 @ penalty / 2)
        if objective < highest - _ROUNDING:
            step /= 2
            continue
        best = trial
        highest = objective
        information = curvature + np.diag(penalty)
        step = np.linalg.solve(information, slope - penalty * best)
        if np.abs(step).max() < _CONVERGED:
            break
    odds = stored.combination(workers, stored.columns(start.parts, start.sample.rows.count), best)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    terms = [
        Term(term.feature, term.kind, round(coefficient, 6), round(error, 6), term.at)
        for term, coefficient, error in zip(
            start.terms, best.tolist(), errors.tolist(), strict=True
        )
    ]
    return replace(start, terms=terms, odds=store(workers.scratch, odds))


def _newton_sums(x: Matrix, bads: Path, trial: Floats, rows: range) -> tuple[Floats, Floats, float]:
    is_bad = fetch(bads, bool, rows.start, len(rows))
    return logistic.newton_sums(x[:, as_slice(rows)], is_bad, trial)


def _gathered(part: Part, index: Path) -> Part:
    """The part's values at these indices, where -1 gives a zero."""
    path, table = part
    if table is None:
        values = np.append(fetch(path, np.float64), 0.0)
    else:
        values = np.append(fetch(path, np.uint8), np.uint8(NO_BIN))
    return store(index.parent, values[fetch(index, np.int64)]), table
