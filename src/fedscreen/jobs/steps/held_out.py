"""The initiator measures models on its held-out rows. Features change only the matched ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict, replace

from fedscreen.arrays import Bools, Bytes, Floats
from fedscreen.jobs.steps.baseline import Baseline
from fedscreen.jobs.steps.opening import Opened
from fedscreen.mpc.cell_product import NO_CELL, Codes
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain import ranking, scores
from fedscreen.protocols.gain.ranking import CELLS, WEIGHT, Known, Ranked, Terms
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.protocols.matrix.woe_matrix import WoeMatrix
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.records import Model, Performance, Rise
from fedscreen.stats import roc
from fedscreen.store.scratch import store

_TAILS = (0.001, 0.999)


@dataclass(frozen=True)
class Scoring:
    """What a model adds to the log-odds of the baseline with the match."""

    names: list[str]
    own: Floats  # for each of the baseline's columns
    weights: Mapping[int, float]  # for the participant's unit WOE columns; none if it is not wanted
    variance: float  # of all that, where it matched


@dataclass(frozen=True)
class _InCells:
    own_parts: Floats  # of the matched rows
    weights: Mapping[int, float]
    unmatched: Floats
    likely: Floats  # draws of the matched rows in each class and cell
    variances: Floats  # of the gain over each reference, from those draws


class HeldOut:
    def __init__(self, job: Opened, baseline: Baseline, with_match: Baseline) -> None:
        self._job, self._weight = job, job.side.settings.job.good_weight
        everyone, matched = baseline.sample.held, job.matched.held
        self._is_bad = is_bad = baseline.is_bad(everyone)
        self._matched = np.searchsorted(everyone.rows(), matched.rows())
        self._is_unmatched = ~np.isin(np.arange(everyone.count), self._matched)
        self._columns = Stored.of(baseline.columns(job.session.workers, matched), matched.count)
        plain, self._odds = (model.odds_of(everyone).round(9) for model in (baseline, with_match))
        self._places = places = np.array(
            [roc.placements(odds, is_bad) for odds in (plain, self._odds)]
        )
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
        self.smaller_class = int(np.bincount(is_bad).min())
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
        rankings: Sequence[Terms],
    ) -> list[Model]:
        """Those that are wanted."""
        session, rows, models = self._job.session, self._job.matched.held, []
        placed = [self._in_cells(scoring, tables) for scoring in scorings]
        weights = np.array(
            [[cells.weights.get(f, 0) for f in matrix.table_columns] for cells in placed]
        )
        ours = scores.initiate(session, matrix, weights, rows, [c.own_parts for c in placed])
        for scoring, terms, cells, part in zip(scorings, rankings, placed, ours, strict=True):
            known = self._known(cells, part, terms.bands)
            found = ranking.measure(session, terms, None, known, Noise(self._job.offer.noise))
            if known.is_asked:
                models.append(self._ranked(scoring.names, terms, cells, known, found))
        return models

    def _in_cells(self, scoring: Scoring, tables: Mapping[int, WoeTable]) -> _InCells:
        """The cells span every score that the model could give, since one outside would wrap."""
        odds = self._odds.clip(*np.quantile(self._odds, _TAILS))
        added = stored.combination(self._job.session.workers, self._columns, scoring.own)
        own = odds[self._matched] + added
        terms = [
            (weight * tables[f].woes, tables[f].classes) for f, weight in scoring.weights.items()
        ]
        low = own.min(initial=odds.min()) + sum(values.min() for values, _ in terms)
        high = own.max(initial=odds.max()) + sum(values.max() for values, _ in terms)
        per_unit = (CELLS - 3) / max(high - low, 1e-6)
        own_parts, everyone = ((x - low) * per_unit + 1 for x in (own, odds))

        is_in, is_bad = ~self._is_unmatched, self._is_bad
        likely, variances = np.zeros((2, CELLS)), []
        for draw in (
            roc.likely_scores(odds[is_in], is_bad[is_in], terms, scoring.variance) if terms else ()
        ):
            everyone[is_in] = ((draw - low) * per_unit + 1).clip(0, CELLS - 1)
            likely += _by_cell(everyone[is_in], is_bad[is_in])
            changes = roc.placements(everyone, is_bad) - self._places
            variances.append([roc.variance(change, is_bad) for change in changes])
        weights = {f: weight * per_unit for f, weight in scoring.weights.items()}
        return _InCells(
            own_parts, weights, everyone[~is_in], likely, np.mean(variances or [[0, 0]], axis=0)
        )

    def _known(self, cells: _InCells, ours: Bytes, bands: int) -> Known:
        rows, scratch = self._job.matched.held, self._job.session.workers.scratch
        is_bad, is_out = self._is_bad[self._matched], self._is_unmatched
        codes = [
            store(scratch, rows.spread(np.where(own, ours, np.uint8(NO_CELL)), NO_CELL))
            for own in (~is_bad, is_bad)
        ]
        weighted = [
            store(scratch, rows.spread(weights[self._matched].astype(np.int8), 0))
            for weights in self._weights
        ]
        unmatched = [
            _by_cell(cells.unmatched, self._is_bad[is_out], weights)
            for weights in (1, *self._weights[:, is_out])
        ]
        return Known(
            [Codes(path, CELLS, by) for by in (None, *weighted) for path in codes],
            np.vstack(unmatched),
            np.bincount(is_bad, minlength=2).astype(np.float64),
            self._auc,
            self._variances,
            self._means,
            roc.bands(cells.likely, bands),
            bool(cells.weights),
        )

    def _ranked(
        self, names: list[str], terms: Terms, cells: _InCells, known: Known, found: Ranked
    ) -> Model:
        variances = cells.variances if found.variances is None else found.variances
        variances = variances + (terms.auc_noise / self.smaller_class) ** 2
        gain = min(max(found.gain, -self.baseline.auc), 1 - self.baseline.auc)
        rise, beyond = roc.rise(gain, variances[0]), roc.rise(gain - self.match.gain, variances[1])
        if not terms.bands:
            auc = round(self.baseline.auc + rise.gain, 3)
            return Model(auc, None, None, [], [], names, **asdict(rise), beyond_match=beyond)
        matched = [
            roc.from_bands(counts, known.bands, likely, rows)
            for counts, likely, rows in zip(
                found.counts, cells.likely, known.matched_rows, strict=True
            )
        ]
        running = matched + known.unmatched[:2].cumsum(axis=1)
        return self._model(names, rise, beyond, found.auc_matched, running)

    def _in_the_clear(self, odds: Floats) -> tuple[float, Floats]:
        """The AUC where matched, and the running counts."""
        is_bad = self._is_bad[self._matched]
        places = roc.placements(odds[self._matched], is_bad)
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


def _by_cell(scores: Floats, is_bad: Bools, weights: Floats | float = 1) -> Floats:
    cells = np.rint(scores).astype(np.int64)
    return np.array([np.bincount(cells, own * weights, CELLS) for own in (~is_bad, is_bad)], float)
