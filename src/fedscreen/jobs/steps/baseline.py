"""The initiator's own model: logistic regression on all its training rows, matched or not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints, Words
from fedscreen.errors import InputError
from fedscreen.features import fine, sample
from fedscreen.features.profile import Preparation, profile
from fedscreen.features.sample import Sample
from fedscreen.jobs.context import OwnSide
from fedscreen.mpc.cell_product import NO_CELL
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.results.measurements import Measured
from fedscreen.stats import fine_bins, logistic, measures, score_terms
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables.features import Column
from fedscreen.tables.source import find_name

Part = tuple[Path, Floats | None]
_MOST_STEPS = 100


@dataclass(frozen=True)
class Baseline:
    """Its files have a value for each row of the sample."""

    features: list[Measured]
    widths: list[int]  # each feature's terms, at most
    sample: Sample
    parts: list[Part]  # the constant, any score's terms, and the WOE columns by descending IV
    bads: Path
    people: Path  # a digest of each, which settles ties in any order of rows
    coefficients: Floats
    odds: Path

    def odds_of(self, rows: RowOrder) -> Floats:
        return fetch(self.odds, np.float64)[self._index(rows)]

    def people_of(self, rows: RowOrder) -> Words:
        return fetch(self.people, np.uint64)[self._index(rows)]

    def is_bad(self, rows: RowOrder) -> Bools:
        return fetch(self.bads, bool)[self._index(rows)]

    def columns(self, workers: Workers, rows: RowOrder, counts: Bools | None = None) -> list[Part]:
        """Over some of its rows, and zero in those that do not count."""
        index = store(
            workers.scratch, np.where(True if counts is None else counts, self._index(rows), -1)
        )
        paths = workers.map(_gathered, ((path, table is None, index) for path, table in self.parts))
        return [(path, table) for path, (_, table) in zip(paths, self.parts, strict=True)]

    def _index(self, rows: RowOrder) -> Ints:
        return np.searchsorted(self.sample.rows.rows(), rows.rows())


def fit(side: OwnSide, everyone: Sample, people: Words) -> Baseline:
    """`people` has a digest for each row of the file."""
    workers, job, rows = side.workers, side.settings.job, everyone.rows
    columns, score = side.data.features, _score_column(side)
    preparation = Preparation(
        rows,
        max(job.bins, fine_bins.STEPS) if job.binning != "quantile" else job.bins,
        workers.scratch,
        is_fine=True,
        encodes=False,
        labelled=everyone.labelled,
        chosen=everyone.chosen,
    )
    reach, features, woes = sample.reach(everyone, everyone), [], list[tuple[float, int, Part]]()
    likely_codes = []
    for column, found in zip(
        columns, workers.map(profile, ((c, preparation) for c in columns)), strict=True
    ):
        likely_codes.append(found.likely_codes if column is not score else [])
        feature = Measured(column.name, "initiator", column.kind, found.constant, found.coverage)
        if found.binned and not found.constant:
            counted = fine.of(
                everyone, found.binned.shape, workers.run(everyone.count, found.binned)
            )
            feature = measures.of_counts(feature, counted.fine, reach, job)
            if column is not score and feature.merged_bin_of is not None and len(feature.bins) > 1:
                table = np.array([cell.woe for cell in feature.bins])[
                    feature.merged_bin_of[counted.merged_bin_of]
                ]
                woes.append((-(feature.iv or 0), len(woes), (found.binned.path, table[None])))
        features.append(feature)
        side.observer.progress("Preparing features", len(features), len(columns))
    side.point_out_codes(likely_codes)
    terms = workers.run(_score, score, everyone, workers.scratch) if score else []
    parts: list[Part] = [(store(workers.scratch, np.zeros(rows.count, np.uint8)), np.ones((1, 1)))]
    parts += [(path, None) for path in terms]
    parts += [part for *_, part in sorted(woes)]
    widths = [len(terms) if column is score else 1 for column in columns]
    bads = store(workers.scratch, everyone.is_bad())
    digests, zeros = store(workers.scratch, people[rows.rows()]), np.zeros(len(parts))
    return _fitted(
        workers, Baseline(features, widths, everyone, parts, bads, digests, zeros, Path())
    )


def with_match(workers: Workers, baseline: Baseline, matched: Sample) -> Baseline:
    """Refitted with one more term, for whether a row matched.

    That term is the same in all the matched rows, so it is left out of the `parts`.
    """
    if matched.labelled.count == baseline.sample.labelled.count:
        return baseline
    is_matched = np.isin(baseline.sample.rows.rows(), matched.rows.rows())
    term: Part = store(workers.scratch, is_matched.view(np.uint8)), np.array([[0.0, 1.0]])
    start = np.append(baseline.coefficients, 0)
    wider = replace(baseline, parts=[*baseline.parts, term], coefficients=start)
    return replace(baseline, odds=_fitted(workers, wider).odds)


def _fitted(workers: Workers, start: Baseline) -> Baseline:
    rows = start.sample.labelled
    training = Stored.of(start.columns(workers, rows), rows.count)
    bads = store(workers.scratch, start.is_bad(rows))
    coefficients = _coefficients(workers, training, bads, start.coefficients)
    everyone = Stored.of(start.parts, start.sample.rows.count)
    odds = stored.combination(workers, everyone, coefficients)
    return replace(start, coefficients=coefficients, odds=store(workers.scratch, odds))


def _score_column(side: OwnSide) -> Column | None:
    if (name := side.settings.data.score) is None:
        return None
    source = side.data.source
    place = find_name(
        [c.name for c in side.data.features], source.names[source.find(name, "--score")]
    )
    if place is None or side.data.features[place].kind != "number":
        raise InputError(f"--score names {name!r}, which must be a column of numbers.")
    return side.data.features[place]


def _score(column: Column, everyone: Sample, scratch: Path) -> list[Path]:
    """Its terms, which are zero in the rows that are set aside or have no label."""
    is_used = everyone.totals.read() < everyone.totals.sizes.size
    values = column.read(everyone.rows.rows()[is_used]).numbers
    if not (terms := score_terms.of(values, column.special, everyone.is_labelled()[is_used])):
        raise InputError(
            f"The score {column.name!r} is constant or blank in nearly all training rows. Check "
            "the column, or leave out --score to build the baseline from this side's features."
        )
    spread = np.zeros((len(terms), len(is_used)))
    spread[:, is_used] = terms
    return [store(scratch, term) for term in spread]


def _coefficients(workers: Workers, x: Stored, bads: Path, start: Floats) -> Floats:
    """Newton's method under the penalty |β|²/2, which spares the constant. A bad step is halved."""
    penalty = np.arange(x.shape[0]) > 0
    best, step, highest = start, np.zeros(len(penalty)), -np.inf
    for _ in range(_MOST_STEPS):
        trial = best + step
        terms: Iterator[tuple[Floats, Floats, float]] = workers.map(
            _terms, ((x, bads, trial, rows) for rows in stored.pieces(x))
        )
        curvature, slope, likelihood = (sum(part) for part in zip(*terms, strict=True))
        if (objective := float(likelihood - trial**2 @ penalty / 2)) < highest - 1e-6:
            step /= 2
            continue
        best, highest = trial, objective
        step = np.linalg.solve(curvature + np.diag(penalty), slope - penalty * best)
        if np.abs(step).max() < 1e-8:
            break
    return best


def _terms(
    x: Stored, bads: Path, coefficients: Floats, rows: range
) -> tuple[Floats, Floats, float]:
    return logistic.newton_terms(
        x[:, rows.start : rows.stop], fetch(bads, bool, rows.start, len(rows)), coefficients
    )


def _gathered(path: Path, is_numbers: bool, index: Path) -> Path:
    values = (
        np.append(fetch(path, np.float64), 0.0)
        if is_numbers
        else np.append(fetch(path, np.uint8), np.uint8(NO_CELL))
    )
    return store(index.parent, values[fetch(index, np.int64)])
