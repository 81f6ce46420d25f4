"""The initiator's work in the clear on its held-out rows, before and after `protocols.gain`.

It measures the two references itself: its own model, and that model refitted with the match. For a
model with the participant's features it lays out the bands of score, gives `ranking` its private
inputs, and turns what opens into a result. Features change only the scores of matched rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict, replace

from fedscreen.arrays import Array, Bools, Bytes, Floats
from fedscreen.features.own_model import OwnModel
from fedscreen.mpc.bin_sums import NO_BIN, Codes
from fedscreen.protocols.gain.ranking import BANDS, WEIGHT_SCALE, HeldOutRows, Ranked, RankingSizes
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.gain import Model, Performance, Rise
from fedscreen.stats import roc
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import store

Spread = Callable[[Array, int], Array]  # from the matched rows to all positions, with a blank

_CLIPPED_AT = (0.001, 0.999)  # quantiles, so that a few extreme log-odds do not widen every band
_FINEST = 0.001  # of a gain that opens
_USED_BANDS = BANDS - 3  # rounding on shares can move a score by one, and it must not wrap


@dataclass(frozen=True, kw_only=True)
class Addition:
    """What one model adds to the log-odds of the own model with the match."""

    names: list[str]  # of its features
    own_changes: Floats  # in the coefficient of each own column
    coefficients: Mapping[int, float]  # of the participant's unit WOE columns; none for padding
    variance: float  # of all that it adds, over the matched rows


@dataclass(frozen=True, kw_only=True)
class Banded:
    """The same model, with its score in units of bands."""

    names: list[str]
    own_scores: Floats  # of the matched rows, before the participant's columns are added
    coefficients: Mapping[int, float]
    # Draws × rows. Those of the matched rows are random, as the bins' counts make likely.
    likely_scores: Floats


@dataclass(frozen=True)
class Cohort:
    """The held-out rows within which a gain is measured: all of them, or one segment."""

    members: Bools
    is_bad: Bools  # this and the next have an entry for each member
    references: Floats  # the placements under the own model, and under it with the match

    @property
    def smaller_class(self) -> int:
        return int(np.bincount(self.is_bad).min())

    @property
    def own_auc(self) -> float:
        return roc.auc(self.references[0], self.is_bad)

    @property
    def rise_by_match(self) -> Rise:
        change = self.references[1] - self.references[0]
        return roc.rise(roc.auc(change, self.is_bad), roc.variance(change, self.is_bad))

    def rises(self, sizes: RankingSizes, found: Ranked, variances: Floats) -> list[Rise]:
        """Over each reference, from the variances before noise."""
        variances = variances + (sizes.auc_noise / self.smaller_class) ** 2
        own_auc = round(self.own_auc, 3)
        gain = min(max(found.gain, -own_auc), 1 - own_auc)
        return list(map(roc.rise, (gain, gain - self.rise_by_match.gain), variances))

    def likely(self, model: Banded) -> tuple[float, Floats]:
        """The gain beyond the match, and the variance over each reference, of the likely scores."""
        gains = []
        variances = []
        for scores in model.likely_scores:
            changes = roc.placements(scores[self.members], self.is_bad) - self.references
            gains.append(roc.auc(changes[1], self.is_bad))
            variances.append([roc.variance(change, self.is_bad) for change in changes])
        return float(np.mean(gains)), np.mean(variances, axis=0)

    def strength(self, found: Ranked, likely_gain: float) -> float:
        """How far the features moved the AUC, for each unit that they were likely to."""
        return max(abs(found.gain - self.rise_by_match.gain), _FINEST) / max(likely_gain, _FINEST)


class HeldOut:
    """Arrays have an entry for each held-out row, unless they are named for the matched ones."""

    def __init__(
        self,
        workers: Workers,
        own: OwnModel,
        with_match: OwnModel,
        matched: RowOrder,
        good_weight: float,
    ) -> None:
        everyone = own.sample.held
        self._workers = workers
        self._good_weight = good_weight
        self._matched_at = np.searchsorted(everyone.rows(), matched.rows())
        self._is_matched = np.isin(np.arange(everyone.count), self._matched_at)
        self._matched_columns = stored.columns(own.parts_over(workers, matched), matched.count)
        self._is_bad = own.is_bad(everyone)

        self._own_odds = own.odds_of(everyone).round(9)  # so that equal scores tie in any order
        self._odds = with_match.odds_of(everyone).round(9)
        self.everyone = self.cohort(np.ones(everyone.count, bool))
        self.own = self._in_the_clear(self.everyone.own_auc, self._own_odds)
        rise = self.everyone.rise_by_match
        shown = self._in_the_clear(self.own.auc + rise.gain, self._odds)
        swaps = self._swaps(self._odds[None])
        self.match = Model(**asdict(shown), **asdict(rise), features=[], swaps=swaps)

    @property
    def unchanged(self) -> Model:
        """The model to which no column was added."""
        return replace(self.match, beyond_match=roc.rise(0, 0))

    def cohort(self, members: Bools) -> Cohort:
        is_bad = self._is_bad[members]
        references = [roc.placements(o[members], is_bad) for o in (self._own_odds, self._odds)]
        return Cohort(members, is_bad, np.array(references))

    def banded(self, addition: Addition, tables: Mapping[int, WoeTable]) -> Banded:
        """The bands span every score that the model could give, since one outside would wrap."""
        odds = self._odds.clip(*np.quantile(self._odds, _CLIPPED_AT))
        changes = stored.combination(self._workers, self._matched_columns, addition.own_changes)
        own_odds = odds[self._matched_at] + changes
        by_bin = [
            (coefficient * tables[f].woes, tables[f].classes)
            for f, coefficient in addition.coefficients.items()
        ]
        low = own_odds.min(initial=odds.min()) + sum(values.min() for values, _ in by_bin)
        high = own_odds.max(initial=odds.max()) + sum(values.max() for values, _ in by_bin)
        per_unit = _USED_BANDS / max(high - low, 1e-6)

        def in_bands(odds: Floats) -> Floats:
            return np.asarray((odds - low) * per_unit + 1)

        is_in = self._is_matched
        draws = odds[None, is_in]
        if by_bin:
            draws = roc.likely_scores(odds[is_in], self._is_bad[is_in], by_bin, addition.variance)
        scores = np.tile(in_bands(odds), (len(draws), 1))
        scores[:, is_in] = in_bands(draws).clip(0, BANDS - 1)
        return Banded(
            names=addition.names,
            own_scores=in_bands(own_odds),
            coefficients={f: c * per_unit for f, c in addition.coefficients.items()},
            likely_scores=scores,
        )

    def rows_to_rank(
        self, model: Banded, parts: Bytes, spread: Spread, sizes: RankingSizes, cohort: Cohort
    ) -> HeldOutRows:
        """`parts` has this side's part of each matched row's band."""
        scratch = self._workers.scratch
        references = cohort.references[: sizes.references]
        weights = np.zeros((len(references), len(self._is_bad)))
        weights[:, cohort.members] = np.rint((references - 0.5) * WEIGHT_SCALE)
        classes = cohort.members & [~self._is_bad, self._is_bad]
        of_classes = [
            store(scratch, spread(np.where(is_in, parts, np.uint8(NO_BIN)), NO_BIN))
            for is_in in classes[:, self._matched_at]
        ]
        of_weights = [
            store(scratch, spread(row.astype(np.int8), 0)) for row in weights[:, self._matched_at]
        ]
        unmatched = classes & ~self._is_matched
        matched_rows = (classes & self._is_matched).sum(axis=1)
        rounded = weights[:, cohort.members] / WEIGHT_SCALE
        errors = rounded - references
        by_class = ~cohort.is_bad, cohort.is_bad
        return HeldOutRows(
            parts=[Codes(path, BANDS, by) for by in (None, *of_weights) for path in of_classes],
            unmatched=np.vstack(
                [_histograms(model.likely_scores[0], unmatched * row) for row in (1, *weights)]
            ),
            matched_rows=matched_rows.astype(np.float64),
            own_auc=cohort.own_auc,
            weight_means=np.transpose([rounded[:, c].mean(1) for c in by_class]),
            weight_variances=np.transpose(
                [rounded[:, c].var(1) - errors[:, c].var(1) for c in by_class]
            ),
            wide_band_of=roc.bands(self._likely_counts(model), sizes.wide_bands),
            is_asked=bool(model.coefficients) and bool(matched_rows.any()),
        )

    def result(self, model: Banded, rows: HeldOutRows, sizes: RankingSizes, found: Ranked) -> Model:
        """From what opened of all the held-out rows."""
        variances = self.everyone.likely(model)[1] if found.variances is None else found.variances
        rise, beyond_match = self.everyone.rises(sizes, found, variances)
        auc = self.own.auc + rise.gain
        shown = Performance(auc=round(auc, 3), auc_matched=None, ks=None, roc=[], bad_rates=[])
        if sizes.wide_bands:
            by_class = zip(found.counts, self._likely_counts(model), rows.matched_rows, strict=True)
            matched = [
                roc.from_bands(counts, rows.wide_band_of, likely, total)
                for counts, likely, total in by_class
            ]
            running = matched + rows.unmatched[:2].cumsum(axis=1)
            shown = self._performance(auc, found.auc_matched, running)
        return Model(
            **asdict(shown),
            **asdict(rise),
            features=model.names,
            beyond_match=beyond_match,
            swaps=self._swaps(model.likely_scores) if sizes.wide_bands else [],
        )

    def rise_within(
        self, segment: Cohort, model: Banded, sizes: RankingSizes, found: Ranked, overall: Ranked
    ) -> Rise:
        """Where the variance did not open, the likely one stands in.

        That takes the participant's values to vary alike in every segment. A gain and its variance
        both grow with theirs, so a segment that gains more than its due is given more variance.
        At most it has all that there is.
        """
        if found.variances is not None:
            return segment.rises(sizes, found, found.variances)[0]
        likely_gain, variances = segment.likely(model)
        usual = self.everyone.strength(overall, self.everyone.likely(model)[0])
        most = self._is_matched.sum() / self._is_matched[segment.members].sum()
        times = np.clip(segment.strength(found, likely_gain) / usual, 1, most)
        return segment.rises(sizes, found, variances + (times - 1) * variances[1])[0]

    def _likely_counts(self, model: Banded) -> Floats:
        """Classes × bands, of the matched rows in all the draws."""
        classes = self._is_matched & [~self._is_bad, self._is_bad]
        return np.asarray(np.sum([_histograms(draw, classes) for draw in model.likely_scores], 0))

    def _swaps(self, draws: Floats) -> list[tuple[float, float]]:
        shares = np.mean([roc.swaps(draw, self._own_odds, self._is_bad) for draw in draws], axis=0)
        return [(goods, bads) for goods, bads in shares.round(4).tolist()]

    def _in_the_clear(self, auc: float, odds: Floats) -> Performance:
        is_bad = self._is_bad[self._matched_at]
        placements = roc.placements(odds[self._matched_at], is_bad)
        auc_matched = placements[is_bad].sum() / max(is_bad.sum(), 1)
        return self._performance(auc, auc_matched, roc.running(odds, self._is_bad))

    def _performance(self, auc: float, auc_matched: float | None, running: Floats) -> Performance:
        """`running` has the goods and the bads at or below each score."""
        return Performance(
            auc=round(min(auc, 1), 3),
            auc_matched=None if auc_matched is None else round(min(float(auc_matched), 1), 3),
            ks=round(roc.ks(running), 3),
            roc=roc.curve(running),
            bad_rates=roc.bad_rates(running, self._good_weight),
        )


def _histograms(scores: Floats, weights: Array) -> Floats:
    """For each row of weights, their sum in each band."""
    bands = np.rint(scores).astype(np.int64)
    return np.array([np.bincount(bands, row, BANDS) for row in weights], float)
