"""The `sealed` method: the sweep of `stats.vif.PlainSweep`, on a matrix that stays in shares.

The sweep is delayed. A step on column k, with pivot p, only records

    v = (column - e_k) / √p     to add k           v = column / √-p     to remove it

and the matrix is P - Σ ±v·vᵀ, less 2 on the diagonal of each added column. That leaves -1/p on the
diagonal without anyone knowing p: the initiator sees only ρ²·p, for the participant's fresh ρ.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fedscreen.crypto.randomness import Stream
from fedscreen.model.arrays import Floats
from fedscreen.model.records import Feature
from fedscreen.mpc import product, triple
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Factor, Shared, impossible
from fedscreen.protocols import elimination
from fedscreen.protocols.elimination import OPENED_BITS, Columns, Layout, Outcome
from fedscreen.stats.vif import DEPENDENT, SweptVifs

PIVOT_BITS = 30
BLIND_BITS = 8  # ρ is uniform in [1, 1 + 2^-8)
_SCALE_BITS = FRACTION_BITS + 12
_WATCH_CELLS = 1 << 18  # updated at a time


class SharedSweep:
    """Both parties make the same calls. Only the initiator's `inverse` holds real values."""

    def __init__(self, arithmetic: Arithmetic, matrix: Shared) -> None:
        self._arithmetic, self._session, self._matrix = arithmetic, arithmetic.session, matrix
        size = matrix.shape[0]
        self._history = triple.GrowingMatrix(arithmetic, size, 2 * size)
        self._signs: list[int] = []
        self._one = Shared.of(float(self._session.initiating))
        self._watched: dict[tuple[int, ...], Shared] = {}  # Σ ±v·vᵀ on each block
        self._steps_watched = 0
        self._pivots: dict[int, tuple[int, Shared]] = {}  # each added column's step and pivot

    def add(self, columns: Sequence[int]) -> list[bool]:
        dependent = []
        for k in columns:
            dependent.append(self._step(k, forward=True))
            self._session.observer.progress("Sweeping in shares", len(dependent), len(columns))
        channel = self._session.channel
        if self._session.initiating:
            channel.send_array("dependent columns", np.array(dependent, np.uint8))
            return dependent
        return [bool(d) for d in channel.receive_array("dependent columns", (len(columns),), "u1")]

    def remove(self, columns: Sequence[int]) -> None:
        for k in columns:
            self._step(k, forward=False)

    def inverse(self, blocks: Sequence[Sequence[int]]) -> list[Floats]:
        """The first call chooses the blocks to keep current; later ones may leave some out."""
        if not blocks:
            return []
        self._update_watched([tuple(block) for block in blocks])
        sums = Shared.concatenate([self._watched[tuple(block)].reshape(-1) for block in blocks])
        start = Shared.concatenate([self._origin(b)[1] for b in blocks])
        upper = np.concatenate([np.tri(len(b), dtype=bool).T.reshape(-1) for b in blocks])
        entries = self._arithmetic.truncate(sums[upper]) - start[upper]
        opened = self._arithmetic.open_rounded(entries, OPENED_BITS, "rounded inverse")
        if opened is None:
            return [np.eye(len(block)) for block in blocks]
        inverses = []
        for block, at in zip(
            blocks, elimination.ranges([_cells(len(b)) for b in blocks]), strict=True
        ):
            inverse, (i, j) = np.empty((len(block),) * 2), np.triu_indices(len(block))
            inverse[i, j] = inverse[j, i] = opened[at]
            if inverse.diagonal().min() < 0.9:
                raise impossible()
            inverses.append(inverse)
        return inverses

    def _step(self, k: int, forward: bool) -> bool:
        arithmetic, history = self._arithmetic, self._history
        blind = arithmetic.factor("participant", _fresh_blind())

        # 1. Rebuild the column.
        update = history.times(history.columns[k] * np.array(self._signs, np.int64))
        column = self._matrix[k] - arithmetic.truncate(update)
        column = Shared.concatenate([column, column[k : k + 1]])  # the pivot rides along
        if forward:
            self._pivots[k] = (len(self._signs), column[-1:])
            column[k] -= self._one
            self._matrix[k, k] -= self._one * 2

        # 2. Open ρ²·pivot to the initiator. An exact pivot would be a subset sum over rows.
        column = self._blinded(column, blind)
        opened = arithmetic.open_rounded(
            self._blinded(column[-1:], blind), PIVOT_BITS, "blinded pivot"
        )
        pivot = (1.0 if forward else -1.0) if opened is None else float(opened[0])
        if pivot > (1.1 if forward else -0.9):
            raise impossible()
        dependent = forward and pivot < DEPENDENT

        # 3. Scale ρ·column by the initiator's private 1/√|ρ²·pivot|, or by zero if it is dependent.
        scales = _as_factors(0.0 if dependent else abs(pivot) ** -0.5, 1 if forward else 2)
        v = column[:-1]
        for factor in [arithmetic.factor("initiator", scale, _SCALE_BITS) for scale in scales]:
            v = arithmetic.truncate(arithmetic.scale(v, factor))
        history.append(v)
        self._signs.append(1 if forward else -1)
        return dependent

    def _blinded(self, x: Shared, blind: Factor) -> Shared:
        """x·ρ, as x + x·(ρ - 1): the smaller product is the less likely to truncate wrongly."""
        return x + self._arithmetic.truncate(self._arithmetic.scale(x, blind))

    def _origin(self, block: Sequence[int]) -> tuple[int, Shared]:
        """A step, and the block's entries before it. A lone column starts from its pivot."""
        if len(block) > 1:
            return 0, self._matrix[np.ix_(block, block)].reshape(-1)
        step, pivot = self._pivots[block[0]]
        return step, pivot - self._one.reshape(1) * 2

    def _update_watched(self, blocks: list[tuple[int, ...]]) -> None:
        """4. Bring the watched blocks up to date, for all the steps since the last opening."""
        by_size = defaultdict(list)
        for block in blocks:
            by_size[len(block)].append(block)
            if not self._steps_watched:
                self._watched[block] = Shared.zeros(len(block), len(block), bits=2 * FRACTION_BITS)
        stride = max(_WATCH_CELLS // sum(len(block) ** 2 for block in blocks), 1)
        for start in range(self._steps_watched, len(self._signs), stride):
            steps = self._history.columns[:, start : start + stride].transpose()
            signs = np.array(self._signs[start : start + stride]).reshape(-1, 1, 1, 1)
            numbers = np.arange(start, start + len(signs))[:, None]
            due = [
                numbers >= [self._origin(block)[0] for block in same] for same in by_size.values()
            ]
            vectors = [
                steps[:, np.array(same)][mask]
                for same, mask in zip(by_size.values(), due, strict=True)
            ]
            squares = self._arithmetic.outer_squares(vectors)
            for (size, same), mask, square in zip(by_size.items(), due, squares, strict=True):
                terms = Shared.zeros(*mask.shape, size, size, bits=square.bits)
                terms[mask] = square
                totals = (terms * signs).sum(0)
                for index, block in enumerate(same):
                    self._watched[block] += totals[index]
        self._steps_watched = len(self._signs)


def initiate(
    session: Session, ours: Columns, layout: Layout, features: Sequence[Feature], limit: float
) -> Outcome:
    local = elimination.both_local_vifs(session.channel, ours, layout)
    swept = _sweep(session, ours, layout)
    return Outcome(elimination.lead(session.channel, swept, features, limit), local, swept.df)


def participate(session: Session, ours: Columns, layout: Layout) -> None:
    elimination.send_vifs(session.channel, "local VIFs", ours.local_vifs())
    elimination.follow(session.channel, _sweep(session, ours, layout))


def expected_traffic(layout: Layout, rows: int, drops: int) -> int:
    """Bytes in both directions, if `drops` columns are dropped."""
    narrow, wide = sorted((layout.width("initiator"), layout.width("participant")))
    size = narrow + wide
    blocks = sum(w * (16 + w) for w in layout.initiator + layout.participant if w > 1)
    # A lone column is watched only from its own step on, so for about half of the steps.
    watched = TRANSFERS * (blocks + 17 * (layout.initiator + layout.participant).count(1) // 2)
    step = watched + (2 * TRANSFERS + 64) * size + 3 * 16 * TRANSFERS
    return (
        product.traffic(narrow, wide, rows)
        + narrow * wide * 17 * TRANSFERS // 8
        + triple.traffic(size, 2 * size, size + drops)
        + (size + drops) * step
    )


def _sweep(session: Session, ours: Columns, layout: Layout) -> SweptVifs:
    split, width = layout.width("initiator"), len(ours.gram)
    size, rows = split + layout.width("participant"), ours.matrix.shape[1]
    least, most = (expected_traffic(layout, rows, drops) / 1e6 for drops in (0, size - 1))
    session.observer.note(
        f"Sealed VIF on {size} columns: expect about {least:,.0f} MB of traffic, "
        f"or up to {most:,.0f} MB if most are dropped."
    )
    arithmetic = Arithmetic(session)
    share = product.multiply(
        session, ours.matrix, size - width, product.CORRELATIONS, "Encrypted product"
    )
    cross = arithmetic.lift(share)
    matrix, own = (
        Shared.zeros(size, size),
        slice(split) if session.initiating else slice(split, size),
    )
    matrix[own, own] = Shared.of(ours.gram)
    matrix[:split, split:], matrix[split:, :split] = cross, cross.transpose()
    return SweptVifs(SharedSweep(arithmetic, matrix), layout.blocks())


def _fresh_blind() -> float:
    """ρ - 1."""
    units = int(Stream.fresh().words(1)[0]) >> 64 - (FRACTION_BITS - BLIND_BITS)
    return units * 2.0**-FRACTION_BITS


def _as_factors(scale: float, count: int) -> list[float]:
    """A removed pivot can be 1e10; a second factor makes up the digits that the first one lacks."""
    first = round(scale * 2**_SCALE_BITS) / 2**_SCALE_BITS
    return [first] if count == 1 else [first, scale / first]


def _cells(size: int) -> int:
    return size * (size + 1) // 2
