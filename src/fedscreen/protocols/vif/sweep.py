"""The sweep of `stats.vif`, on a correlation matrix P that stays in shares.

Updating every entry at every step would be dear on shares, so the sweep is delayed. Adding column
k, with pivot p and weights β on the columns before it, only records

    v = (β, p - 1, the rest of the column) / √p

and a later column is rebuilt when its turn comes, as that of P - Σ v·vᵀ. The v's make up L + W,
where L is lower triangular with √p on its diagonal and W is upper triangular with -1/√p. Then
P = L·Lᵀ, L·Wᵀ = -1, and the inverse of P, whose diagonal holds the VIFs, is G = W·Wᵀ. So

    column k of G = (L + W)·(row k of W) + e_k

Removing k records v = that column / √G_kk, and G falls by v·vᵀ. Only each feature's own block of G
is kept up to date. If the initiator's own columns come first, it finds their part of W in the
clear, and L = -P·W is one product.

A step with v = 0 changes nothing, and the initiator holds one factor of v (`pivots`). So it can
skip a column, or remove none, and the participant sees every step alike and learns nothing.

The initiator learns which columns are dependent, the other pivots under a blind, and which VIFs are
over a clamp. A VIF's pivot opens in every round under a fresh blind, so after r rounds a steady one
is known to about a factor of 2^(3.3/√r). Of a VIF over the ceiling not even that may open, so it
is first replaced by a number that the initiator chose.

The test of dependence needs only ‖β‖², for which β opens under a uniform mask (`mpc.lengths`). The
squared weights on each feature, which name a collinear one's companion, are summed afterwards.
"""

from collections import Counter
from collections.abc import Sequence
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.steps import Step
from fedscreen.mpc import exact_product, lengths, triple
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.oblivious import TRANSFERS, square_bytes
from fedscreen.mpc.picking import Choice, pick_run
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared, impossible
from fedscreen.protocols.matrix.layout import ranges
from fedscreen.protocols.vif.pivots import BLIND_BITS, BLINDED_PIVOTS, Blinded, SmallPivots
from fedscreen.stats.vif import PlainSweep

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


@final
class SweepState:
    """What only the initiator knows of a sweep. Features go by their index in it."""

    def __init__(
        self, widths: Sequence[int], wanted: Bools, dependent: float, clamps: Floats, own: Floats
    ) -> None:
        self.blocks = ranges(widths)
        self.wanted = wanted  # the columns to sweep in
        self.dependent = dependent  # τ in the test of dependence
        self.clamps = clamps
        self.own = own  # the matrix of the leading columns that are the initiator's
        self.own_w = np.zeros((len(wanted), len(own)))  # their columns of W
        self.own_squares = np.zeros((len(wanted), len(wanted)))  # each one's β² as a row
        # What stands for a VIF over each. One that is over only the ceiling stays under the limit.
        self.stand_ins = np.minimum(_JUST_OVER * clamps, [clamps.mean(), np.inf])
        self.live = np.zeros(len(wanted), bool)  # the columns that are swept in now
        self.is_over = np.zeros(len(widths), bool)  # the features whose VIF is over a clamp
        self.removal_counts: list[bool] = []  # for each removal, unless it was undone
        self.mark()

    def add_own(self) -> Floats:
        """Sweep in the leading columns, and return their W."""
        sweep = PlainSweep(self.own, self.dependent)
        w = self.own_w[: len(self.own)]
        for k in range(len(self.own)):
            self.own_squares[k, : len(w)] = sweep.squared_weights(k)
            if self.wanted[k] and sweep.add(k):  # its row is now (β, -1)/p
                self.live[k] = True
                w[:, k] = sweep.matrix[k] * self.live[: len(w)] / np.sqrt(-sweep.matrix[k, k])
        w[:] = np.rint(w * 2**FRACTION_BITS) / 2**FRACTION_BITS  # as it will be in shares
        return w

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
        own: int,
        likely_removals: int,
        clamps: bool,
        state: Private[SweepState],
    ) -> None:
        """Sweeps in the wanted columns in order, but for the dependent ones.

        The first `own` are the initiator's.
        """
        self._session = session
        self._arithmetic = arithmetic = session.once(Arithmetic)
        self._comparer = comparer_of(session)
        self._clamps = clamps
        self._state = state
        self._size = size = matrix.shape[0]
        self._widest = max(widths)
        self._history = triple.GrowingMatrix(arithmetic, size, size + likely_removals)  # each v
        self._w = Shared.zeros(size, size)  # with L below the diagonal, until all are added
        self._removals = Shared.zeros(size, 0)  # their v's
        blocks = ranges(widths)
        self._starts = [block.start for block in blocks]
        self._feature_of = np.repeat(np.arange(len(widths)), widths)
        self._own = own
        self._weights = Shared.zeros(size, size)  # each row has a later column's β
        self._marked_blocks: list[Shared] = []  # to which `settle` can go back

        over_tau = state and round(1 / state.dependent)
        self._over_tau = arithmetic.commit("initiator", over_tau, count=1, bits=0)
        self._lengths = lengths.Lengths(arithmetic, np.arange(own, size) + 1)
        if own:
            self._add_own(matrix[:, :own])
        for k in range(own, size):
            self._add(k, matrix[k])
            session.observer.progress("Sweeping in shares", k + 1, size)
        self._w *= np.tri(size, dtype=np.int64).T
        self._was_added = arithmetic.commit_flags(state and state.live, size)

        # Features of one width form a group, the widest first: an array of features × columns.
        self._groups = [
            np.array([block for block in blocks if len(block) == width])
            for width in sorted(set(widths), reverse=True)
        ]
        self._inverse_blocks = [self._first_blocks(group) for group in self._groups]

    def _add_own(self, columns: Shared) -> None:
        arithmetic = self._arithmetic
        own = columns.shape[1]
        state = self._state
        w = state and state.add_own()
        own_v = state and owned(w) - state.own @ owned(w)
        lower = arithmetic.private_products(derived(w, lambda w: -w.T), own, columns[own:])
        lower = arithmetic.truncate(lower)
        zeros = Shared.zeros(own, own)
        self._w[:own, :own] = zeros.plus(w)
        self._w[own:, :own] = lower.transpose()
        v = Shared.concatenate([zeros.plus(own_v).transpose(), lower])
        for k in range(own):
            self._history.append(v[k])

    def _add(self, k: int, original: Shared) -> None:
        arithmetic = self._arithmetic
        state = self._state

        # 1. Rebuild the column. Its entries before k are its weights β on the earlier columns.
        column = original - self._history_times(self._w[k, :k]) if k else original
        self._weights[k, :k] = column[:k]
        pivot = column[k : k + 1]
        row = Shared.concatenate([column[:k], arithmetic.constant([-1]), column[k + 1 :], pivot])

        # 2. The column is independent if p > τ·(1 + ‖β‖²), where τ is `dependent`: rounding moves p
        # in proportion to that sum. The initiator makes the test fail for an unwanted one.
        # In this order the participant says all that it has to before it waits again.
        blinded = SmallPivots(self._session, 1)
        over_tau = arithmetic.scale(pivot, self._over_tau)
        shortfall = arithmetic.truncate(self._lengths.of_next(row[: k + 1])) - over_tau
        blinded.load(row[None])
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
        divided, root = blinded.over_roots_and_roots()
        v = divided[0]
        self._w[:, k] = v
        v[k] += root[0]
        self._history.append(v)

    def _first_blocks(self, group: Ints) -> Shared:
        """Features × width × width: their blocks of W·Wᵀ."""
        state = self._state
        own = state and state.own_w[group] @ state.own_w[group].swapaxes(1, 2)
        return self._arithmetic.grams(self._w[group, self._own :]).plus(own)

    def remove(self, columns: Private[Sequence[int]], count: int) -> None:
        """Sweep out some columns of one feature. It always seems to be `count` of them."""
        arithmetic = self._arithmetic
        ks = [columns[i] if columns and i < len(columns) else None for i in range(count)]
        in_run = [Choice(arithmetic, (k or 0) % self._widest, self._widest) for k in ks]
        in_all = [Choice(arithmetic, k or 0, self._size) for k in ks]
        first = derived(columns, lambda ks: min([*ks, self._size - self._widest]))
        rows = pick_run(arithmetic, self._w, first, self._widest)
        for k, within, choice in zip(ks, in_run, in_all, strict=True):
            self._remove(k, within.pick(rows), choice)
        v = self._removals[:, -count:].transpose()
        parts = [v[:, group].reshape(-1, group.shape[1]) for group in self._groups]
        for i, squares in enumerate(self._arithmetic.outer_squares(parts)):
            blocks = self._inverse_blocks[i]
            self._inverse_blocks[i] = blocks - squares.reshape(count, *blocks.shape).sum(0)

    def _remove(self, k: Private[int | None], of_additions: Shared, choice: Choice) -> None:
        """`of_additions` is row k of W, and `choice` picks row k."""
        arithmetic = self._arithmetic
        state = self._state
        blinded = Blinded(self._session, 1)
        is_k = state and np.arange(self._size) == k
        of_removals = choice.pick(self._removals)
        if self._marked_blocks and of_removals.shape[0]:  # some may have been undone
            of_removals = arithmetic.keep_rows(
                of_removals, state and np.array(state.removal_counts)
            )
        column = self._history_times(Shared.concatenate([of_additions, of_removals * -1]))
        column = column.plus(is_k)
        blinded.load(Shared.concatenate([column, choice.pick(column[:, None])])[None])
        is_real = state and np.array([k is not None])
        blinded.open_chosen(BLINDED_PIVOTS, is_real, least=_LEAST_BLINDED)
        v = blinded.over_roots()
        self._history.append(v[0])
        self._removals = Shared.concatenate([self._removals, v.transpose()])
        if state:
            state.live &= ~owned(is_k)
            state.removal_counts.append(True)

    def mark(self) -> None:
        """From here on removals can be undone."""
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
        count = len(self._starts)
        later, earlier, sizes = _pairs(np.bincount(self._feature_of), self._own)
        of_entry = np.add.outer(count * self._feature_of, self._feature_of).reshape(-1)
        entries = np.flatnonzero(np.isin(of_entry, count * later + earlier))
        runs = self._weights.reshape(-1)[entries[np.argsort(of_entry[entries], kind="stable")]]
        sums = Shared.zeros(count, count)
        sums[later, earlier] = self._arithmetic.truncate(
            lengths.of_runs(self._arithmetic, runs, sizes)
        )
        member = np.eye(count)[self._feature_of]
        return sums.plus(self._state and member.T @ self._state.own_squares @ member)

    def traces(self) -> Shared:
        """The trace of each feature's block of the inverse.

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
            v = open_pivots(last_columns, last_rows).over_roots()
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

    def _history_times(self, weights: Shared) -> Shared:
        return self._arithmetic.truncate(self._history.times(weights))


def _pairs(widths: Ints, own: int) -> tuple[Ints, Ints, Ints]:
    """Each feature after the own columns with each earlier one, and their columns' pairs."""
    later, earlier = np.nonzero(np.tri(len(widths), k=-1) * (np.cumsum(widths) > own)[:, None])
    return later, earlier, widths[later] * widths[earlier]


def traffic(
    widths: Sequence[int], own: int, likely_removals: int, rounds: int, removals_each: int
) -> int:
    """About the bytes in both directions, with `log_determinants` first and after each round."""
    size = sum(widths)
    removals = rounds * removals_each
    factor = 16 * TRANSFERS  # a transfer takes 16 bytes, and then one for each number it scales
    step = (2 * TRANSFERS + 64) * size + 3 * factor
    adding = step + 16 * (own + size) + 3 * 80 * _MARGINS.width
    squares = lengths.traffic(np.arange(own, size) + 1)
    if rounds:
        squares += lengths.traffic(_pairs(np.array(widths), own)[2])
    for width, count in Counter(widths).items():
        squares += exact_product.gram_traffic(count, width, size - own)
    removing = step + sum(map(square_bytes, widths)) + size * (16 * max(widths) + 8 * removals + 32)
    opening = sum(
        square_bytes(w) + 3 * TRANSFERS * w + 3 * factor for b in widths for w in range(1, b)
    )
    opening += size * (2 * TRANSFERS + 48) + len(widths) * (factor + 100 * _VIFS.width)
    triples = triple.traffic(size, size + likely_removals, size + removals, max(own, 1))
    of_own = own and exact_product.traffic(own, size - own, own)
    first = triples + of_own + (size - own) * adding + squares + opening
    return first + removals * removing + rounds * (16 * size**2 + opening)
