"""The initiator's work in the clear on its held-out rows, before and after `protocols.gain`.

It measures the two references itself: its own model, and that model refitted with the match. For a
model with the participant's features it lays out the bands of score, gives `ranking` its private
inputs, and turns what opens into a result. Features change only the scores of matched rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict

from fedscreen.arrays import Bools, Bytes, Floats
from fedscreen.features.own_model import OwnModel
from fedscreen.mpc.bin_sums import NO_BIN, Codes
from fedscreen.protocols.gain.ranking import BANDS, WEIGHT_SCALE, HeldOutRows, Ranked, RankingSizes
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.woe_tables import WoeTable, WoeValues
from fedscreen.results.gain import Model, Performance
from fedscreen.stats import roc
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import store

_CLIPPED_AT = (0.001, 0.999)  # quantiles, so that a few extreme log-odds do not widen every band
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
    unmatched_scores: Floats
    # From scores drawn at random for the matched rows, as the bins' counts make likely:
    likely_counts: Floats  # classes × bands
    likely_variances: Floats  # of the gain over each reference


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
        self._is_bad = is_bad = own.is_bad(everyone)
        self.smaller_class = int(np.bincount(is_bad).min())

        own_odds = own.odds_of(everyone).round(9)  # so that equal scores tie in any order of sums
        self._odds = with_match.odds_of(everyone).round(9)
        self._references = np.array([roc.placements(o, is_bad) for o in (own_odds, self._odds)])
        self._own_auc = roc.auc(self._references[0], is_bad)
        self.own = self._in_the_clear(self._own_auc, own_odds)
        change = self._references[1] - self._references[0]
        rise = roc.rise(roc.auc(change, is_bad), roc.variance(change, is_bad))
        shown = self._in_the_clear(self.own.auc + rise.gain, self._odds)
        self.match = Model(**asdict(shown), **asdict(rise), features=[])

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

        scores = in_bands(odds)
        is_in = self._is_matched
        is_bad = self._is_bad
        counts = np.zeros((2, BANDS))
        variances = []
        if by_bin:
            for draw in roc.likely_scores(odds[is_in], is_bad[is_in], by_bin, addition.variance):
                scores[is_in] = in_bands(draw).clip(0, BANDS - 1)
                counts += _histograms(scores[is_in], is_bad[is_in])
                gains = roc.placements(scores, is_bad) - self._references
                variances.append([roc.variance(gain, is_bad) for gain in gains])
        return Banded(
            names=addition.names,
            own_scores=in_bands(own_odds),
            coefficients={f: c * per_unit for f, c in addition.coefficients.items()},
            unmatched_scores=scores[~is_in],
            likely_counts=counts,
            likely_variances=np.mean(variances, axis=0) if variances else np.zeros(2),
        )

    def rows_to_rank(
        self, model: Banded, parts: Bytes, values: WoeValues, sizes: RankingSizes
    ) -> HeldOutRows:
        """`parts` has this side's part of each matched row's band."""
        scratch = self._workers.scratch
        is_bad = self._is_bad[self._matched_at]
        is_out = ~self._is_matched
        weights = np.rint((self._references - 0.5) * WEIGHT_SCALE)
        of_classes = [
            store(scratch, values.spread(np.where(is_in, parts, np.uint8(NO_BIN)), NO_BIN))
            for is_in in (~is_bad, is_bad)
        ]
        of_weights = [
            store(scratch, values.spread(row.astype(np.int8), 0))
            for row in weights[:, self._matched_at]
        ]
        unmatched = [
            _histograms(model.unmatched_scores, self._is_bad[is_out], row)
            for row in (1, *weights[:, is_out])
        ]
        rounded = weights / WEIGHT_SCALE
        errors = rounded - self._references
        classes = ~self._is_bad, self._is_bad
        return HeldOutRows(
            parts=[Codes(path, BANDS, by) for by in (None, *of_weights) for path in of_classes],
            unmatched=np.vstack(unmatched),
            matched_rows=np.bincount(is_bad, minlength=2).astype(np.float64),
            own_auc=self._own_auc,
            weight_means=np.transpose([rounded[:, c].mean(1) for c in classes]),
            weight_variances=np.transpose(
                [rounded[:, c].var(1) - errors[:, c].var(1) for c in classes]
            ),
            wide_band_of=roc.bands(model.likely_counts, sizes.wide_bands),
            is_asked=bool(model.coefficients),
        )

    def result(self, model: Banded, rows: HeldOutRows, sizes: RankingSizes, found: Ranked) -> Model:
        """From what opened. Where the variances did not, the likely ones stand in."""
        variances = model.likely_variances if found.variances is None else found.variances
        variances = variances + (sizes.auc_noise / self.smaller_class) ** 2
        gain = min(max(found.gain, -self.own.auc), 1 - self.own.auc)
        rise = roc.rise(gain, variances[0])
        beyond_match = roc.rise(gain - self.match.gain, variances[1])
        auc = self.own.auc + rise.gain
        if sizes.wide_bands:
            by_class = zip(found.counts, model.likely_counts, rows.matched_rows, strict=True)
            matched = [
                roc.from_bands(counts, rows.wide_band_of, likely, total)
                for counts, likely, total in by_class
            ]
            running = matched + rows.unmatched[:2].cumsum(axis=1)
            shown = self._performance(auc, found.auc_matched, running)
        else:
            shown = Performance(auc=round(auc, 3), auc_matched=None, ks=None, roc=[], bad_rates=[])
        return Model(
            **asdict(shown), **asdict(rise), features=model.names, beyond_match=beyond_match
        )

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


def _histograms(scores: Floats, is_bad: Bools, weights: Floats | float = 1) -> Floats:
    """The goods and the bads in each band."""
    bands = np.rint(scores).astype(np.int64)
    return np.array([np.bincount(bands, c * weights, BANDS) for c in (~is_bad, is_bad)], float)
