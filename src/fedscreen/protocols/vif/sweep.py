"""The sweep of `stats.vif`, on a correlation matrix P that stays in shares.

Sweeping in every column leaves minus the inverse of P, whose diagonal holds the VIFs. Sweeping a
column out again gives the same for the others. Updating every entry at every step would be dear on
shares, so the sweep is delayed. A step on column k, with pivot p, only records

    v = (column - e_k) / √p     to add k           v = column / √-p     to remove it

and the matrix is P - Σ v·vᵀ over additions + Σ v·vᵀ over removals, less 2 on the diagonal of each
added column. That leaves -1/p on the diagonal without anyone knowing p. A column is rebuilt when a
step needs it, and only each feature's own block of the inverse is kept up to date.

A step with v = 0 changes nothing, and the initiator holds one factor of v (`pivots`). So it can
skip a column, or remove none, and the participant sees every step alike and learns nothing.

The initiator learns which columns are dependent, the other pivots under a blind, and which VIFs are
over a clamp. A VIF's pivot opens in every round under a fresh blind, so after r rounds a steady one
is known to about a factor of 2^(3.3/√r). Of a VIF over the ceiling not even that may open, so it
is first replaced by a number that the initiator chose.
"""

from collections.abc import Sequence
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.steps import Step
from fedscreen.mpc import triple
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared, impossible
from fedscreen.protocols.matrix.layout import ranges
from fedscreen.protocols.vif.pivots import BLIND_BITS, BLINDED_PIVOTS, Blinded

DEPENDENCE = Step(
    "dependence and blinded pivot",
    "participant",
    "whether a column is dependent, and if not its pivot under a blind",
    ("vif",),
)
VIFS_OVER = Step("VIFs over", "participant", "which VIFs are over the ceiling", ("vif",))

_FAR = 2.0**36  # beyond any honest margin or VIF, so that adding it settles a comparison
_MARGINS = Window(51, 12)  # a damaged margin is uniform here, so within ±_FAR one time in 2^15
_VIFS = Window(37, 14)
_CLAMPS = 2  # the ceiling, and the limit if that is higher
_JUST_OVER = 1.01  # times a clamp: well clear of a tie with it
# A pivot of P is at most 1 and one of its inverse at least 1. A tenth is allowed for noise.
_LARGEST_BLINDED = 1.1 * 4**BLIND_BITS
_LEAST_BLINDED = 0.9
_ENTRIES_AT_ONCE = 1 << 18  # of the blocks' updates, to bound memory


@final
class SweepState:
    """What only the initiator knows of a sweep. Features go by their index in it."""

    def __init__(
        self, widths: Sequence[int], wanted: Bools, dependent: float, clamps: Floats
    ) -> None:
        self.blocks = ranges(widths)
        self.wanted = wanted  # the columns to sweep in
        self.dependent = dependent  # τ in the test of dependence
        self.clamps = clamps
        # What stands for a VIF over each. One that is over only the ceiling stays under the limit.
        self.stand_ins = np.minimum(_JUST_OVER * clamps, [clamps.mean(), np.inf])
        self.live = np.zeros(len(wanted), bool)  # the columns that are swept in now
        self.is_over = np.zeros(len(widths), bool)  # the features whose VIF is over a clamp
        self.removal_counts: list[bool] = []  # for each removal, unless it was undone
        self.mark()

    def count(self, columns: Bools) -> Ints:
        """How many of these columns each feature has."""
        return np.array([columns[block].sum() for block in self.blocks])

    def mark(self) -> None:
        """Remember this point, for `undo`."""
        self._marked = self.live.copy(), self.is_over.copy(), len(self.removal_counts)

    def undo(self) -> None:
        """Go back to the mark."""
        live, is_over, removals = self._marked
        self.live = live.copy()
        self.is_over = is_over.copy()
        self.removal_counts[removals:] = [False] * (len(self.removal_counts) - removals)


class SharedSweep:
    """Both parties make the same calls. The matrix has a block of columns for each feature."""

    def __init__(
        self,
        session: Session,
        matrix: Shared,
        widths: Sequence[int],
        likely_removals: int,
        clamps: bool,
        state: Private[SweepState],
    ) -> None:
        """Sweeps in the wanted columns in order, but for the dependent ones."""
        self._session = session
        self._arithmetic = arithmetic = session.once(Arithmetic)
        self._comparer = comparer_of(session)
        self._clamps = clamps
        self._state = state
        self._size = size = matrix.shape[0]
        self._matrix = matrix.copy()
        self._history = triple.GrowingMatrix(arithmetic, size, size + likely_removals)  # each v
        self._signs: list[int] = []  # for each v, 1 if it adds and -1 if it removes
        blocks = ranges(widths)
        self._starts = [block.start for block in blocks]
        self._feature_of = np.repeat(np.arange(len(widths)), widths)
        self._squared_weights = Shared.zeros(len(widths), size, bits=2 * FRACTION_BITS)
        self._pivots = Shared.zeros(size)
        self._marked_blocks: list[Shared] = []  # to which `settle` can go back

        over_tau = state and round(1 / state.dependent)
        self._over_tau = arithmetic.commit("initiator", over_tau, count=1, bits=0)
        for k in range(size):
            self._add(k)
            session.observer.progress("Sweeping in shares", k + 1, size)
        self._was_added = arithmetic.commit_flags(state and state.live, size)

        # Features of one width form a group, the widest first: an array of features × columns.
        self._groups = [
            np.array([block for block in blocks if len(block) == width])
            for width in sorted(set(widths), reverse=True)
        ]
        self._inverse_blocks = [self._starting_blocks(group) for group in self._groups]
        self._steps_applied = 0  # to those blocks

    def _add(self, k: int) -> None:
        arithmetic = self._arithmetic
        state = self._state
        blinded = Blinded(self._session, 1)
        one = arithmetic.constant([1])

        # 1. Rebuild the column. Its entries before k are its weights β on the earlier columns.
        column = self._rebuilt(self._matrix[k], self._history.columns[k])
        pivot = column[k : k + 1]
        self._pivots[k] = pivot[0]
        self._matrix[k, k] -= one[0] * 2
        unscaled = Shared.concatenate([column, pivot])
        unscaled[k] -= one[0]
        blinded.load(unscaled.reshape(1, -1))

        # 2. The column is independent if p > τ·(1 + ‖β‖²), where τ is `dependent`: rounding moves p
        # in proportion to that sum. The initiator makes the test fail for an unwanted one.
        squares = arithmetic.squares(column[:k])
        self._squared_weights[self._feature_of[k], :k] += squares
        shortfall = one + arithmetic.truncate(squares.sum(0).reshape(1))
        shortfall -= arithmetic.scale(pivot, self._over_tau)
        tests = shortfall + arithmetic.constant([0, _FAR, -_FAR])  # the last two have known answers
        tests = tests.plus(state and [0 if state.wanted[k] else _FAR, 0, 0])
        with self._comparer.circuit(DEPENDENCE):
            wires = self._comparer.negative(tests, _MARGINS)
            answers = self._comparer.open(wires)

            # 3. Only if it passed does the blinded pivot open, and v differ from zero.
            opened = blinded.open(wires[:1], derived(answers, lambda answers: answers[:1]))
        if state:
            state.live[k], is_far_below, is_not_far_above = owned(answers)
            if is_far_below or not is_not_far_above or owned(opened)[0] > _LARGEST_BLINDED:
                raise impossible()
        self._record(blinded.over_roots(are_large=False)[0], sign=1)

    def remove(self, k: Private[int | None]) -> None:
        """Sweep column k out. With None the initiator only seems to."""
        state = self._state
        blinded = Blinded(self._session, 1)
        choice = Choice(self._arithmetic, state and (k or 0), self._size)
        row = choice.pick(Shared.concatenate([self._matrix, self._history.columns]))
        column = self._rebuilt(row[: self._size], row[self._size :])
        pivot = choice.pick(column.reshape(-1, 1))
        blinded.load(Shared.concatenate([column, pivot]).reshape(1, -1))
        is_real = state and np.array([k is not None])
        blinded.open_chosen(BLINDED_PIVOTS, is_real, sign=-1, least=_LEAST_BLINDED)
        self._record(blinded.over_roots(are_large=True)[0], sign=-1)
        if state:
            state.live &= np.arange(self._size) != k
            state.removal_counts.append(True)

    def mark(self) -> None:
        """From here on removals can be undone. Like `settle`, it follows `log_determinants`."""
        self._marked_blocks = list(self._inverse_blocks)
        if self._state:
            self._state.mark()

    def settle(self, is_undone: Private[bool], is_final: Private[bool]) -> None:
        """Go back to the mark, or move the mark here, or neither."""
        state = self._state
        flags = self._arithmetic.commit_flags(state and [not is_undone, bool(is_final)], 2)
        for i, marked in enumerate(self._marked_blocks):
            change = (self._inverse_blocks[i] - marked).reshape(-1)
            kept = self._arithmetic.scale(Shared.concatenate([change, change]), flags)
            kept = kept.reshape(2, *marked.shape)
            self._inverse_blocks[i] = marked + kept[0]
            self._marked_blocks[i] = marked + kept[1]
        if state and is_undone:
            state.undo()
        if state and is_final:
            state.mark()

    def squared_weights(self) -> Shared:
        """Features × features: the squared weights of each one's columns on each earlier one's."""
        weights = self._squared_weights.transpose().sum_runs(self._starts).transpose()
        return self._arithmetic.truncate(weights)

    def traces(self) -> Shared:
        """The trace of each feature's block of the inverse, as of the last `log_determinants`.

        A removal lowers it in proportion to the removed column's squared weights on that feature.
        """
        diagonal = Shared.zeros(self._size, bits=2 * FRACTION_BITS)
        for group, blocks in zip(self._groups, self._inverse_blocks, strict=True):
            diagonal[group] = blocks.diagonal()
        return self._arithmetic.truncate(diagonal.sum_runs(self._starts))

    def log_determinants(self, is_wanted: Private[bool]) -> Shared:
        """Each live feature's log GVIF: the sum of the log pivots of its block of the inverse.

        If it is not wanted, no pivot opens and the result is meaningless.
        """
        arithmetic = self._arithmetic
        self._update_inverse_blocks()
        groups = [arithmetic.truncate(blocks) for blocks in self._inverse_blocks]
        logs = Shared.zeros(self._size)
        asked = self._state and self._state.live & bool(is_wanted)

        def open_pivots(columns: Ints, rows: Shared) -> Blinded:
            blinded = Blinded(self._session, len(columns))
            blinded.load(rows)
            are_wanted = derived(asked, lambda asked: asked[columns])
            blinded.open_chosen(BLINDED_PIVOTS, are_wanted, least=_LEAST_BLINDED)
            logs[columns] = blinded.logarithms()
            return blinded

        # Eliminate each block's last column, all blocks at once, until one entry of each is left.
        while wide := [blocks for blocks in groups if blocks.shape[1] > 1]:
            spans = ranges(blocks.shape[0] for blocks in wide)
            last_rows = Shared.zeros(spans[-1].stop, wide[0].shape[1])  # aligned on the right
            last_columns = np.empty(spans[-1].stop, np.int64)
            for blocks, span, group in zip(wide, spans, self._groups, strict=False):
                last_rows[span, -blocks.shape[1] :] = blocks[:, -1]
                last_columns[span] = group[:, blocks.shape[1] - 1]
            v = open_pivots(last_columns, last_rows).over_roots(are_large=True)
            parts = [v[span, 1 - b.shape[1] :] for b, span in zip(wide, spans, strict=True)]
            for i, squares in enumerate(arithmetic.outer_squares(parts)):
                groups[i] = groups[i][:, :-1, :-1] - arithmetic.truncate(squares)
        firsts = np.concatenate([group[:, 0] for group in self._groups])
        left = Shared.concatenate([blocks.reshape(-1) for blocks in groups]).reshape(-1, 1)
        open_pivots(firsts, self._clamped(left, firsts, is_wanted) if self._clamps else left)
        return arithmetic.scale(logs, self._was_added).sum_runs(self._starts)

    def _clamped(self, vifs: Shared, columns: Ints, is_wanted: Private[bool]) -> Shared:
        """A single column's VIF that is over a clamp becomes just over the highest such."""
        state = self._state
        features = self._feature_of[columns]
        is_single = np.bincount(self._feature_of)[features] == 1
        asked = state and (state.live[columns] & is_single & bool(is_wanted))[:, None]
        edges = state and np.where(owned(asked), state.clamps, _FAR)
        excess = Shared.concatenate([vifs] * _CLAMPS).minus(edges)
        are_under = self._comparer.open_negative(VIFS_OVER, excess, _VIFS)
        stand_ins = is_real = None
        if state:
            are_over = ~owned(are_under) & owned(asked)
            stand_ins = np.max(are_over * state.stand_ins, axis=1, keepdims=True)
            is_real = ~are_over.any(axis=1)
            if is_wanted:
                state.is_over[features] = ~is_real
        return self._arithmetic.keep_rows(vifs, is_real).plus(stand_ins)

    def _rebuilt(self, original: Shared, entries: Shared) -> Shared:
        """A column as it now stands, from its start and its entry in each v."""
        if self._marked_blocks and len(self._signs) > self._size:  # a removal may be undone
            counts = self._state and np.array(self._state.removal_counts)
            of_removals = self._arithmetic.keep_rows(entries[self._size :], counts)
            entries = Shared.concatenate([entries[: self._size], of_removals])
        update = self._history.times(entries * np.array(self._signs, np.int64))
        return original - self._arithmetic.truncate(update)

    def _record(self, v: Shared, sign: int) -> None:
        self._history.append(v)
        self._signs.append(sign)

    def _starting_blocks(self, group: Ints) -> Shared:
        """Minus the blocks before any step. A single column starts at its own step, from p - 2."""
        if group.shape[1] == 1:
            start = self._pivots[group[..., None]] - self._arithmetic.constant([[[2]]])
        else:
            start = self._matrix[group[:, :, None], group[:, None, :]]
        return (start * -1).finer(2 * FRACTION_BITS)

    def _update_inverse_blocks(self) -> None:
        """Add ±v·vᵀ to the blocks, for all the steps since the last time."""
        entries = sum(group.size * group.shape[1] for group in self._groups)
        stride = max(_ENTRIES_AT_ONCE // entries, 1)
        first_steps = [np.where(group.shape[1] == 1, group[:, 0], 0) for group in self._groups]
        for start in range(self._steps_applied, len(self._signs), stride):
            v = self._history.columns[:, start : start + stride].transpose()
            signs = np.array(self._signs[start : start + stride]).reshape(-1, 1, 1, 1)
            steps = np.arange(start, start + len(signs))[:, None]
            due = [steps >= first for first in first_steps]  # for each group, steps × features
            parts = [v[:, group][is_due] for group, is_due in zip(self._groups, due, strict=True)]
            for i, squares in enumerate(self._arithmetic.outer_squares(parts)):
                updates = Shared.zeros(*due[i].shape, *squares.shape[1:], bits=squares.bits)
                updates[due[i]] = squares
                self._inverse_blocks[i] += (updates * signs).sum(0)
        self._steps_applied = len(self._signs)


def traffic(widths: Sequence[int], likely_removals: int, removals: int, openings: int) -> int:
    """About the bytes in both directions, where `log_determinants` runs `openings` times."""

    def square(width: int) -> int:
        return TRANSFERS * width * (16 + width)

    size = sum(widths)
    singles = list(widths).count(1)
    factor = 16 * TRANSFERS  # a transfer takes 16 bytes, and then one for each number it scales
    step = (2 * TRANSFERS + 64) * size + 2 * factor + sum(square(w) for w in widths if w > 1)
    adding = step + (size + singles) * square(1) // 2 + 3 * 80 * _MARGINS.width
    removing = step + singles * square(1) + size * (32 * size + 8 * removals + 32) + factor
    opening = sum(square(w) + 3 * TRANSFERS * w + 2 * factor for b in widths for w in range(1, b))
    opening += size * (factor + 2 * TRANSFERS + 48) + len(widths) * 100 * _VIFS.width
    triples = triple.traffic(size, size + likely_removals, size + removals)
    return triples + size * adding + removals * removing + openings * opening
