"""The initiator measures models on its held-out rows. Features change only the matched ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict, replace

from fedscreen.jobs.steps.baseline import Baseline
from fedscreen.jobs.steps.opening import Opened
from fedscreen.model.arrays import Bytes, Floats
from fedscreen.model.records import Model, Performance, Rise
from fedscreen.mpc.cell_product import NO_CELL, Codes
from fedscreen.protocols import ranking, scores, stored
from fedscreen.protocols.ranking import CELLS, STEP, WEIGHT, Known
from fedscreen.protocols.stored import Stored
from fedscreen.protocols.woe_matrix import WoeMatrix
from fedscreen.protocols.woe_tables import WoeTable
from fedscreen.stats import lone_scores, roc
from fedscreen.stats.lone_scores import Outlook
from fedscreen.workers.scratch import store

_TAILS = (0.001, 0.999)


@dataclass(frozen=True)
class Scoring:
    """What a model adds to the log-odds of the baseline with the match."""

    own: Floats  # for each of the baseline's columns
    weights: Mapping[int, float]  # for the participant's unit WOE columns, in order of entry


@dataclass(frozen=True)
class _InCells:
    own_parts: Floats  # of the matched rows
    weights: Mapping[int, float]
    unmatched: Floats
    outlook: Outlook
    is_spread_where_matched: bool


class HeldOut:
    def __init__(self, job: Opened, baseline: Baseline, with_match: Baseline) -> None:
        self._job, self._weight = job, job.side.settings.job.good_weight
        everyone, matched = baseline.sample.held, job.matched.held
        self._is_bad = is_bad = baseline.is_bad(everyone)
        self._matched = np.searchsorted(everyone.rows(), matched.rows())
        self._is_unmatched = ~np.isin(np.arange(everyone.count), self._matched)
        self._columns = Stored.of(baseline.columns(job.session.workers, matched), matched.count)
        plain, self._odds = (model.odds_of(everyone).round(9) for model in (baseline, with_match))
        places = np.array([roc.places(odds, is_bad) for odds in (plain, self._odds)])
        self._auc = roc.auc(places[0], is_bad)
        self._weights = np.rint((places - 0.5) * WEIGHT)
        rounded, classes = self._weights / WEIGHT, (~is_bad, is_bad)
        self._variances = np.transpose(
            [rounded[:, own].var(1) - (rounded - places)[:, own].var(1) for own in classes]
        )
        self._means = np.transpose([rounded[:, own].mean(1) for own in classes])
        self.baseline = self._performance(self._auc, *self._in_the_clear(plain))
        change = places[1] - places[0]
        rise = roc.rise(roc.auc(change, is_bad), roc.variance(change, is_bad))
        self.match = self._model([], rise, None, *self._in_the_clear(self._odds))

    @property
    def unchanged(self) -> Model:
        """The model with no feature."""
        return replace(self.match, beyond_match=roc.rise(0, 0))

    def measure(
        self,
        matrix: WoeMatrix,
        tables: Mapping[int, WoeTable],
        scorings: Sequence[Scoring],
        names: Sequence[str],
    ) -> list[Model]:
        job, rows, models = self._job, self._job.masked(self._job.matched.held), []
        placed = [self._in_cells(scoring, tables) for scoring in scorings]
        weights = np.array([[cells.weights.get(f, 0) for f in matrix.lanes] for cells in placed])
        own_parts = [cells.own_parts[: rows.count] for cells in placed]
        ours = scores.initiate(job.session, matrix, weights, rows, own_parts)
        for cells, part in zip(placed, ours, strict=True):
            known = self._known(cells, part)
            found = ranking.measure(
                job.session, None, rows.places, job.request.most_matched(rows), known
            )
            if known.is_asked:
                models.append(self._ranked([names[f] for f in cells.weights], cells, known, found))
            elif cells.weights:
                job.side.observer.note(
                    f"The model with {len(cells.weights)} feature(s) is not measured: its AUC "
                    f"would rest on a few held-out people."
                )
            else:
                models.append(self.unchanged)
        return models

    def _in_cells(self, scoring: Scoring, tables: Mapping[int, WoeTable]) -> _InCells:
        """The cells span every score that the model could give, since one outside would wrap."""
        odds = self._odds.clip(*np.quantile(self._odds, _TAILS))
        added = stored.combination(self._job.session.workers, self._columns, scoring.own)
        own = odds[self._matched] + added
        terms = [weight * tables[f].woes for f, weight in scoring.weights.items()]
        low = own.min(initial=odds.min()) + sum(term.min() for term in terms)
        high = own.max(initial=odds.max()) + sum(term.max() for term in terms)
        per_unit = (CELLS - 3) / max(high - low, 1e-6)
        own_parts, unmatched = ((x - low) * per_unit + 1 for x in (own, odds[self._is_unmatched]))
        spreads = [
            (term * per_unit, tables[f].rows)
            for term, f in zip(terms, scoring.weights, strict=True)
        ]
        outlook, alone = (
            lone_scores.outlook(
                own_parts, self._is_bad[self._matched], self._by_cell(unmatched) * counts, spreads
            )
            for counts in (1, 0)
        )
        weights = {f: w * per_unit for f, w in scoring.weights.items()}
        return _InCells(own_parts, weights, unmatched, outlook, alone.is_spread)

    def _by_cell(self, unmatched: Floats, weights: Floats | float = 1) -> Floats:
        cells, is_bad = np.rint(unmatched).astype(np.int64), self._is_bad[self._is_unmatched]
        return np.array(
            [np.bincount(cells, own * weights, CELLS) for own in (~is_bad, is_bad)], np.float64
        )

    def _known(self, cells: _InCells, ours: Bytes) -> Known:
        rows, scratch = self._job.masked(self._job.matched.held), self._job.session.workers.scratch
        matched = self._matched[: rows.count]
        is_bad = self._is_bad[matched]
        codes = [
            store(scratch, rows.spread(np.where(own, ours, np.uint8(NO_CELL)), NO_CELL))
            for own in (~is_bad, is_bad)
        ]
        weighted = [
            store(scratch, rows.spread(weights[matched].astype(np.int8), 0))
            for weights in self._weights
        ]
        is_asked = bool(cells.weights) and cells.outlook.is_spread
        return Known(
            [Codes(path, CELLS, by) for by in (None, *weighted) for path in codes],
            np.vstack(
                [
                    self._by_cell(cells.unmatched, weights)
                    for weights in (1, *self._weights[:, self._is_unmatched])
                ]
            ),
            np.bincount(is_bad, minlength=2).astype(np.float64),
            self._auc,
            self._variances,
            self._means,
            cells.outlook.are_uncertain & is_asked,
            is_asked,
            is_asked and cells.is_spread_where_matched,
        )

    def _ranked(
        self, names: list[str], cells: _InCells, known: Known, found: ranking.Ranked
    ) -> Model:
        matched = zip(
            found.stairs,
            known.stairs_asked,
            cells.outlook.expected,
            known.matched_rows,
            strict=True,
        )
        counts = np.array([roc.from_stairs(stairs, STEP, *rest) for stairs, *rest in matched])
        counts += known.unmatched[:2].cumsum(axis=1)
        rise = roc.rise(found.gain, found.variances[0])
        beyond = roc.rise(found.gain - self.match.gain, found.variances[1])
        return self._model(names, rise, beyond, found.auc_matched, counts)

    def _in_the_clear(self, odds: Floats) -> tuple[float, Floats]:
        """The AUC where matched, and the running counts."""
        is_bad = self._is_bad[self._matched]
        places = roc.places(odds[self._matched], is_bad)
        return places[is_bad].sum() / max(is_bad.sum(), 1), roc.running(odds, self._is_bad)

    def _model(
        self,
        names: list[str],
        rise: Rise,
        beyond_match: Rise | None,
        auc_matched: float | None,
        counts: Floats,
    ) -> Model:
        shown = self._performance(self.baseline.auc + rise.gain, auc_matched, counts)
        return Model(**asdict(shown), **asdict(rise), features=names, beyond_match=beyond_match)

    def _performance(self, auc: float, auc_matched: float | None, counts: Floats) -> Performance:
        alone = None if auc_matched is None else round(min(float(auc_matched), 1), 3)
        figures = round(min(auc, 1), 3), alone, round(roc.ks(counts), 3)
        return Performance(*figures, roc.curve(counts), roc.bad_rates(counts, self._weight))
