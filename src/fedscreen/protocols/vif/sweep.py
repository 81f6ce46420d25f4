"""The sweep of `stats.vif`, on any correlation matrix that stays in shares.

The sweep is delayed. A step on column k, with pivot p, only records

    v = (column - e_k) / √p     to add k           v = column / √-p     to remove it

and the matrix is P - Σ ±v·vᵀ, less 2 on the diagonal of each added column. That leaves -1/p on the
diagonal without anyone knowing p (`pivots`). A step with v = 0 changes nothing, and the initiator
holds one factor of v. So it can skip a column, or remove none, and every step looks alike.
"""

from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.mpc import triple
from fedscreen.mpc.comparison import Comparer, Window
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared, impossible
from fedscreen.protocols.vif import pivots
from fedscreen.protocols.vif.method import ranges
from fedscreen.stats.vif import DEPENDENT

_MARGINS, _VIFS = Window(51, 12), Window(37, 14)
_JUST_OVER = 1.01
_LARGEST_MARGIN = 2.0**36  # a damaged one is uniform in the window, so it lands far outside this
_LARGEST_PIVOT = 1.1 * 4**pivots.BLIND_BITS
_WATCH_CELLS = 1 << 18  # updated at a time


class SharedSweep:
    """Both parties make the same calls. Only the initiator's arguments and `live` mean anything.

    The matrix holds a block of columns for each feature, and is swept in that order.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        comparer: Comparer,
        matrix: Shared,
        widths: Sequence[int],
        likely_removals: int = 0,
        dependent: float = DEPENDENT,
        clamps: Sequence[float] = (),
    ) -> None:
        """A VIF opens in every round, and its blinds would average out. So some are clamped."""
        self._clamps, self.is_over = clamps, np.zeros(len(widths), bool)
        self._arithmetic, self._comparer, size = arithmetic, comparer, matrix.shape[0]
        self._matrix = matrix - Shared.zeros(size, size)  # a copy
        self.blocks = ranges(widths)
        self.live = np.zeros(size, bool)
        self._history = triple.GrowingMatrix(arithmetic, size, size + likely_removals)
        self._signs: list[int] = []
        self._owners = np.repeat(np.arange(len(widths)), widths)
        self._starts = [block.start for block in self.blocks]
        self._squared_weights = Shared.zeros(len(widths), size, bits=2 * FRACTION_BITS)
        self._pivots = Shared.zeros(size)
        # The inverse's diagonal blocks are kept current, those of one width together.
        self._columns = [
            np.array([block for block in self.blocks if len(block) == width])
            for width in sorted(set(widths), reverse=True)
        ]
        self._steps_watched = 0
        self._is_undone: list[bool] | None = None  # for each removal, once `mark` has been called
        self._strictness = arithmetic.factor("initiator", round(1 / dependent), bits=0)

    def add_all(self, wanted: Bools) -> None:
        """Sweep in the wanted columns, but for the dependent ones."""
        observer = self._arithmetic.session.observer
        for k, is_wanted in enumerate(wanted.tolist()):
            self.live[k] = self._add(k, is_wanted)
            observer.progress("Sweeping in shares", k + 1, len(self.live))
        self._added = self._arithmetic.flags(self.live)
        self._watched = [self._origin(columns) for columns in self._columns]

    def squared_weights(self) -> Shared:
        """Row f has the squared weights of f's columns on each earlier feature's."""
        weights = self._squared_weights.transpose().sum_runs(self._starts).transpose()
        return self._arithmetic.truncate(weights)

    def remove(self, k: int | None) -> None:
        """Sweep a column out, or with None seem to."""
        arithmetic, history, size = self._arithmetic, self._history, len(self.live)
        blinded = pivots.Blinded(arithmetic, 1)
        choice = Choice(arithmetic, k or 0, size)
        row = choice.pick(Shared.concatenate([self._matrix, history.columns]))
        column = self._rebuilt(row[:size], row[size:])
        pivot = choice.pick(column.reshape(-1, 1))
        blinded.load(Shared.concatenate([column, pivot]).reshape(1, -1))
        blinded.open_of_inverse(self._comparer, np.array([k is not None]), -1)
        self._record(blinded.unit_columns(are_large=True)[0], -1)
        self.live &= np.arange(size) != k
        if self._is_undone is not None:
            self._is_undone.append(False)

    def mark(self) -> None:
        """From here on removals can be undone. Like `settle`, it follows `log_determinants`."""
        self._is_undone, self._marked = [], (list(self._watched), self.live.copy(), 0)

    def settle(self, is_undone: bool, is_final: bool) -> None:
        """Go back to the last mark, or move the mark here, or neither, in private."""
        watched, live, removals = self._marked
        flags = self._arithmetic.flags(np.array([not is_undone, is_final]))
        for i, before in enumerate(watched):
            change = (self._watched[i] - before).reshape(-1)
            kept = self._arithmetic.scale(Shared.concatenate([change, change]), flags)
            kept = kept.reshape(2, *before.shape)
            self._watched[i], watched[i] = before + kept[0], before + kept[1]
        undone = self._is_undone or []
        if is_undone:
            self.live, undone[removals:] = live.copy(), [True] * (len(undone) - removals)
        if is_final:
            self._marked = watched, self.live.copy(), len(undone)

    def traces(self) -> Shared:
        """Of each block of the inverse. A removal lowers one by its squared weight on that."""
        diagonal = Shared.zeros(len(self.live), bits=2 * FRACTION_BITS)
        for columns, watched in zip(self._columns, self._watched, strict=True):
            each = np.arange(columns.shape[1])
            diagonal[columns] = watched[:, each, each]
        return self._arithmetic.truncate(diagonal.sum_runs(self._starts))

    def log_determinants(self, is_wanted: bool = True) -> Shared:
        """Shares of each live feature's log GVIF: the sum of its inverse block's log pivots."""
        arithmetic, logs = self._arithmetic, Shared.zeros(len(self.live))
        self._update_watched()
        blocks = [arithmetic.truncate(watched) for watched in self._watched]

        def open_pivots(columns: list[int], vectors: Shared) -> pivots.Blinded:
            blinded = pivots.Blinded(arithmetic, len(columns))
            blinded.load(vectors)
            blinded.open_of_inverse(self._comparer, self.live[columns] & is_wanted, 1)
            logs[columns] = blinded.logarithms()
            return blinded

        # Eliminate each block's last column, all blocks at once, until one entry of each is left.
        while wide := [block for block in blocks if block.shape[1] > 1]:
            spans = ranges(block.shape[0] for block in wide)
            vectors, columns = Shared.zeros(spans[-1].stop, wide[0].shape[1]), []
            for block, span, members in zip(wide, spans, self._columns, strict=False):
                vectors[span.start : span.stop, -block.shape[1] :] = block[:, -1]
                columns += members[:, block.shape[1] - 1].tolist()
            v = open_pivots(columns, vectors).unit_columns(are_large=True)
            parts = [
                v[s.start : s.stop, 1 - b.shape[1] :] for b, s in zip(wide, spans, strict=True)
            ]
            for i, square in enumerate(arithmetic.outer_squares(parts)):
                blocks[i] = blocks[i][:, :-1, :-1] - arithmetic.truncate(square)
        last = Shared.concatenate([block.reshape(-1) for block in blocks]).reshape(-1, 1)
        firsts = [k for members in self._columns for k in members[:, 0]]
        open_pivots(firsts, self._clamped(last, firsts, is_wanted) if self._clamps else last)
        return arithmetic.scale(logs, self._added).sum_runs(self._starts)

    def _clamped(self, vifs: Shared, columns: list[int], is_wanted: bool) -> Shared:
        """A single column's VIF that is over a clamp becomes just over the highest such."""
        arithmetic, comparer, clamps = self._arithmetic, self._comparer, np.sort(self._clamps)
        is_single = np.bincount(self._owners)[self._owners] == 1
        asked = (self.live & is_single)[columns, None] & is_wanted
        excess = Shared.concatenate([vifs] * len(clamps))
        excess -= arithmetic.private(np.where(asked, clamps, _LARGEST_MARGIN))
        with comparer.circuit("VIFs over"):
            are_over = ~comparer.reveal(comparer.negative(excess, _VIFS)) & asked
        stand_ins = _JUST_OVER * np.max(are_over * clamps, axis=1, keepdims=True)
        if is_wanted:
            self.is_over[self._owners[columns]] = are_over.any(axis=1)
        return arithmetic.scale(vifs, arithmetic.flags(stand_ins == 0)) + arithmetic.private(
            stand_ins
        )

    def _add(self, k: int, is_wanted: bool) -> bool:
        arithmetic, comparer = self._arithmetic, self._comparer
        blinded, one = pivots.Blinded(arithmetic, 1), arithmetic.private(1)

        # 1. Rebuild the column. Its entries before k are its weights β on the earlier columns.
        column = self._rebuilt(self._matrix[k], self._history.columns[k])
        pivot = self._pivots[k] = column[k]
        riding = Shared.concatenate([column, pivot.reshape(1)])
        riding[k] -= one
        self._matrix[k, k] -= one * 2
        blinded.load(riding.reshape(1, -1))

        # 2. Test p/τ > 1 + ‖β‖². A skipped column's entry is too small to tip that.
        squares = arithmetic.outer_squares([column[:k].reshape(k, 1)])[0].reshape(k)
        self._squared_weights[self._owners[k], :k] += squares
        shortfall = arithmetic.truncate(squares.sum(0).reshape(1)) + one.reshape(1)
        shortfall -= arithmetic.scale(pivot.reshape(1), self._strictness)
        offsets = [0 if is_wanted else _LARGEST_MARGIN, _LARGEST_MARGIN, -_LARGEST_MARGIN]
        tests = shortfall + arithmetic.private(offsets)
        with comparer.circuit("dependence and blinded pivot"):
            wires = comparer.negative(tests, _MARGINS)
            is_added, is_far_below, is_in_range = comparer.reveal(wires)

            # 3. Only if it passed does the blinded pivot open, and v differ from zero.
            is_too_large = (
                blinded.open(comparer, wires[:1], np.array([is_added]))[0] > _LARGEST_PIVOT
            )
        if arithmetic.session.initiating and (is_far_below or not is_in_range or is_too_large):
            raise impossible()
        self._record(blinded.unit_columns(are_large=False)[0], 1)
        return bool(is_added)

    def _rebuilt(self, original: Shared, entries: Shared) -> Shared:
        """A column as it now stands, from its start and its entry in each v."""
        if self._is_undone:
            added, counts = len(self.live), self._arithmetic.flags(~np.array(self._is_undone))
            entries = Shared.concatenate(
                [entries[:added], self._arithmetic.scale(entries[added:], counts)]
            )
        update = self._history.times(entries * np.array(self._signs, np.int64))
        return original - self._arithmetic.truncate(update)

    def _record(self, v: Shared, sign: int) -> None:
        self._history.append(v)
        self._signs.append(sign)

    def _origin(self, columns: Ints) -> Shared:
        """Minus the blocks before any step. A lone column starts at its own step and pivot."""
        start = self._matrix[columns[:, :, None], columns[:, None, :]]
        if columns.shape[1] == 1:
            start = self._pivots[columns[..., None]] - self._arithmetic.private([[[2]]])
        return (start * -1).finer(2 * FRACTION_BITS)

    def _update_watched(self) -> None:
        """Add ±v·vᵀ to the watched blocks, for all the steps since the last time."""
        stride = max(_WATCH_CELLS // sum(len(block) ** 2 for block in self.blocks), 1)
        for start in range(self._steps_watched, len(self._signs), stride):
            steps = self._history.columns[:, start : start + stride].transpose()
            signs = np.array(self._signs[start : start + stride]).reshape(-1, 1, 1, 1)
            numbers = np.arange(start, start + len(signs))[:, None]
            due = [numbers >= same[:, 0] * (same.shape[1] == 1) for same in self._columns]
            vectors = [steps[:, same][mask] for same, mask in zip(self._columns, due, strict=True)]
            for i, square in enumerate(self._arithmetic.outer_squares(vectors)):
                terms = Shared.zeros(*due[i].shape, *square.shape[1:], bits=square.bits)
                terms[due[i]] = square
                self._watched[i] += (terms * signs).sum(0)
        self._steps_watched = len(self._signs)


def traffic(widths: Sequence[int], likely_removals: int, removals: int, openings: int) -> int:
    """Bytes in both directions, about."""

    def square(width: int) -> int:
        return TRANSFERS * width * (16 + width)

    size, lone, factor = sum(widths), list(widths).count(1), 16 * TRANSFERS
    text = sum(square(width) for width in widths if width > 1)
    step = (2 * TRANSFERS + 64) * size + 2 * factor + text
    adding = step + (size + lone) * square(1) // 2 + 3 * 80 * _MARGINS.width
    removing = step + lone * square(1) + size * (32 * size + 8 * removals + 32) + factor
    blocks = sum(square(w) + 3 * TRANSFERS * w + 2 * factor for b in widths for w in range(1, b))
    return (
        triple.traffic(size, size + likely_removals, size + removals)
        + size * adding
        + removals * removing
        + openings
        * (blocks + size * (factor + 2 * TRANSFERS + 48) + len(widths) * 100 * _VIFS.width)
    )
