"""Forward selection on a matrix that stays in shares.

The matrix is that of the participant's columns once the initiator's are swept out, with the slope
of the likelihood as one more column. A column's t is its slope over the root of its pivot, and t²
is the χ² that it would add. In each round the t furthest above its own bar enters, by the delayed
sweep of `sweep`, after which its entry in the slope is its coefficient. A round in which nothing
enters looks the same, and the participant learns only the number of rounds, a power of two.
"""

from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.mpc import exact_product, rounding, triple
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols.vif import elimination
from fedscreen.protocols.vif.pivots import Roots

FINEST = 0.01
_TIE = 1e-3
_WIDE, _PIECE = 128, 64
_PIVOTS, _STATISTICS = Window(3, 26), Window(14, 14)


@dataclass(frozen=True)
class Entry:
    """The initiator's private rules, with a place for each slot."""

    wanted: Bools
    bars: Floats  # the χ² that each must add
    precedence: Ints  # in a tie, the higher enters
    max_vif: float
    least_variance: float
    noise: Floats  # the variance of that on each slope, which counts with its pivot against the bar


class Forward:
    """Both parties make the same calls. The participant's private inputs and results are void."""

    def __init__(self, session: Session, corner: Shared, cross: Shared, slope: Shared) -> None:
        """`cross` is against the initiator's orthonormal columns, the constant first."""
        self._session, self._arithmetic = session, session.once(Arithmetic)
        arithmetic, each = self._arithmetic, np.arange(corner.shape[0])
        self._cross, self._slopes = cross, [slope]
        self._variances = corner[each, each] - self._squares(cross[:, 0])
        self._matrix = corner - arithmetic.truncate(arithmetic.gram(cross))
        is_wide = len(each) > _WIDE
        self._triple = triple.GrowingMatrix(arithmetic, len(each), _PIECE) if is_wide else None
        self.order: list[int] = []
        self.is_collinear = np.zeros(len(each), bool)
        self.is_too_rare = np.zeros(len(each), bool)  # on the curvature rows

    def select(self, rules: Entry) -> Floats:
        """Fills `order`, and returns the χ² that each adds, to two digits."""
        session, arithmetic, comparer = self._session, self._arithmetic, comparer_of(self._session)
        each = np.arange(len(rules.wanted))
        pivots, history, statistics = self._matrix[each, each], Shared.zeros(len(each), 0), []
        is_free = rules.wanted & self._exceeds(self._variances, rules.least_variance, rules.wanted)
        self.is_too_rare = rules.wanted & ~is_free
        least = arithmetic.scale(self._variances, arithmetic.factor("initiator", 1 / rules.max_vif))
        least = arithmetic.truncate(least)
        for number in range(len(each)):
            # 1. Of those whose VIF would be within the limit, find the t furthest above its bar.
            is_within = self._exceeds(pivots - least, 0, is_free)
            self.is_collinear |= is_free & ~is_within
            spreads = pivots + arithmetic.private(rules.noise)
            t = Roots(session, "blinded pivots", spreads, is_within).divide(self._slopes[-1])
            with comparer.circuit("best feature"):
                excess = t - arithmetic.private(np.sqrt(rules.bars))
                best = comparer.highest(excess, _STATISTICS, _TIE, rules.precedence)
            if elimination.may_end_after(number) and not elimination.agree(
                session, best is not None
            ):
                break
            self.order += [] if best is None else [best]
            is_free = is_within & (each != best) & (best is not None)

            # 2. Rebuild its column, and sweep it in. With none, v is zero.
            choice = Choice(arithmetic, best or 0, len(each))
            ends = pivots.reshape(-1, 1), self._slopes[-1].reshape(-1, 1)
            row = choice.pick(Shared.concatenate([self._matrix, history, *ends]))
            column = row[: len(each)] - arithmetic.private(each == best)
            if number:
                column -= self._swept(history, row[len(each) : -2])
            root = Roots(session, "blinded pivots", row[-2:-1], np.array([best is not None]))
            both = root.divide(Shared.concatenate([column, row[-1:]]).reshape(1, -1))
            v, entering = both[:, :-1], both[:, -1]
            self._slopes.append(self._slopes[-1] - arithmetic.times(v, entering)[0])
            pivots, history = (
                pivots - self._squares(v[0]),
                Shared.concatenate([history, v.transpose()]),
            )
            statistics.append(entering)
            session.observer.progress("Selecting in shares", number + 1, None)
        entered = np.arange(len(statistics)) < len(self.order)
        squares = self._squares(Shared.concatenate(statistics))
        return rounding.two_digits(session, "rounded statistics", squares, 0.1, entered)[entered]

    def coefficients(self, size: int, scales: Floats) -> Floats:
        """With the first so many in. Each opens times its scale, to two digits or to `FINEST`."""
        steps, is_in = len(self._slopes), np.isin(np.arange(len(scales)), self.order[:size])
        table = Shared.concatenate(self._slopes).reshape(steps, -1)
        return self._rounded(Choice(self._arithmetic, size, steps).pick(table), scales, is_in)

    def changes(self, coefficients: Floats, scales: Floats) -> Floats:
        """What those change in the initiator's own, opened in the same way."""
        arithmetic, is_asked = self._arithmetic, (scales > 0) & coefficients.any()
        changes = arithmetic.scale(self._cross, arithmetic.factor("initiator", -coefficients))
        return self._rounded(arithmetic.truncate(changes.sum(0)), scales, is_asked)

    def _swept(self, history: Shared, entries: Shared) -> Shared:
        """Σ v·entry over the steps so far. A triple pays for itself only in a wide matrix."""
        if self._triple is None:
            return self._arithmetic.times(history.transpose(), entries).sum(0)
        self._triple.append(history[:, -1])
        return self._arithmetic.truncate(self._triple.times(entries))

    def _rounded(self, x: Shared, scales: Floats, asked: Bools) -> Floats:
        arithmetic = self._arithmetic
        scaled = arithmetic.truncate(
            arithmetic.scale(x, arithmetic.factor("initiator", scales * asked))
        )
        found = rounding.two_digits(self._session, "rounded coefficients", scaled, FINEST, asked)
        return found / np.where(asked, scales, 1)

    def _exceeds(self, x: Shared, least: float, asked: Bools) -> Bools:
        arithmetic, comparer = self._arithmetic, comparer_of(self._session)
        shifted = arithmetic.scale(x, arithmetic.flags(asked)) - arithmetic.private(
            np.where(asked, least, 1)
        )
        with comparer.circuit("VIF limit"):
            return ~comparer.reveal(comparer.negative(shifted, _PIVOTS)) & asked

    def _squares(self, x: Shared) -> Shared:
        return self._arithmetic.truncate(
            self._arithmetic.outer_squares([x.reshape(-1, 1)])[0]
        ).reshape(-1)


def traffic(slots: int, own: int, models: int, rounds: int) -> int:
    """The bytes of selection and of opening the models, about, with this many rounds."""
    rounds = min(rounds, slots)
    each = slots * (15_000 + 16 * (slots + rounds))
    swept = rounds * rounds // 2 * TRANSFERS * (2 * slots + 32)
    return (
        exact_product.traffic(slots, slots, own)
        + rounds * each
        + (triple.traffic(slots, _PIECE, rounds) if slots > _WIDE else swept)
        + (rounds + models * (slots + own)) * 66_000
    )
