"""The elimination of `stats.selection`, on a matrix in shares, with VIFs opened only as digits.

The VIFs exist only as shares of their logarithms. In each round the initiator alone learns which
is worst, and that feature's columns are swept out in private. A round with nothing to drop looks
the same, and the participant learns only the number of rounds, a power of two. The companion shows
only once the worst has gone, so where that is to go instead, the removal is undone. At the end the
initiator finds each VIF's digits by bisection: every answer on the way follows from the digits.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.channel import Message
from fedscreen.mpc.comparison import Comparer, Window
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits as ladder
from fedscreen.protocols.vif import sweep
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.protocols.vif.sweep import SharedSweep
from fedscreen.results.measurements import Elimination, VifStep
from fedscreen.stats.selection import TIE, VifRules
from fedscreen.stats.vif import COMPANION_STEP, DEPENDENT, MAX_VIF, is_collinear

LEAST_ROUNDS = 8
_ROUNDS_PER_BLOCK = 4  # at most; fewer would make every round as dear as the widest text feature
_EXCESS, _LOGS, _SHARES = Window(7, 22), Window(7, 32), Window(32, 20)
_DETERMINANTS = Window(11, 20)
_FAR = 64  # beyond any log VIF, so that adding it settles a comparison in advance


class InitiatorGoesOn(Message, frozen=True):
    """Sent only after 8, 16, 32 ... rounds."""

    goes_on: bool


@dataclass(frozen=True)
class Schedule:
    """What is public about the rounds. It follows from the blocks' widths."""

    slots: int  # columns that one round removes
    most: int  # rounds that would drop everything
    likely_removals: int

    @classmethod
    def of(cls, widths: Sequence[int], may_undo: bool = False) -> "Schedule":
        """With `may_undo`, each drop is allowed the rounds to be taken back."""
        slots = -(-max(widths) // _ROUNDS_PER_BLOCK)
        most = sum(-(-width // slots) + may_undo * -(-max(widths) // slots) for width in widths)
        return cls(slots, most, max(min(LEAST_ROUNDS, most) * slots, sum(widths) // 4))


def may_end_after(rounds: int) -> bool:
    """Only at 8, 16, 32 ... rounds, so that their number says little."""
    return rounds >= LEAST_ROUNDS and rounds.bit_count() == 1


def agree(session: Session, goes_on: bool) -> bool:
    """Tell the participant whether there are more rounds. Both get the initiator's answer."""
    if session.initiating:
        session.channel.send(InitiatorGoesOn(goes_on))
        return goes_on
    return session.channel.receive(InitiatorGoesOn).goes_on


@dataclass(frozen=True)
class Limits:
    """All but `highest`, `clamps` and whether there are edges, are the initiator's own."""

    ceiling: float  # a VIF above it opens only as over
    highest: float  # that the ceiling could be
    clamps: bool  # if so, VIFs over the ceiling count as equal, and nothing more opens of them
    dependent: float = DEPENDENT
    columns: Bools | None = None  # of the matrix, those that belong to a feature; by default all
    edges: Mapping[int, Sequence[float]] | None = (
        None  # of a local VIF, for two digits and for three
    )


@dataclass
class _Drop:
    place: int
    is_collinear: bool
    columns: list[int]  # yet to be removed
    first_round: int
    instead_of: "_Drop | None" = None  # that of the worst, which was undone
    companion: int | None = None


class SealedVifs:
    """Both parties make the same calls. The participant's private inputs and results are void."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        comparer: Comparer,
        matrix: Shared,
        blocks: Mapping[int, Sequence[int]],
        limits: Limits,
        lone: LoneRows | None = None,
    ) -> None:
        """`blocks` are in sweep order. In `matrix`, the initiator's columns come first."""
        self._arithmetic, self._comparer, self._limits = arithmetic, comparer, limits
        self._features, self._widths = list(blocks), [len(block) for block in blocks.values()]
        self._order = np.array([column for block in blocks.values() for column in block])
        self.own_stood_in: set[int] = set()
        self._matrix, self._lone = matrix[np.ix_(self._order, self._order)], lone

    def first_vifs(self, rules: VifRules, digits: dict[int, int]) -> dict[int, float]:
        """The rounded VIFs, with nothing dropped. One that passes an edge loses digits for good."""
        self._start(rules, 0)
        logs = self._per_column(self._sweep.log_determinants())
        places = np.where(self._is_sound, np.arange(len(self._features)), -1)
        for fewer in range(1, len(ladder.SUPPORTS) + 1) if self._limits.edges is not None else ():
            edges = np.array(
                [(self._limits.edges or {}).get(f, (1, 1))[fewer - 1] for f in self._features]
            )
            is_asked = self._is_sound & [digits.get(f, 0) > fewer for f in self._features]
            for place in np.flatnonzero(is_asked & ~self._is_under(logs, edges, is_asked)):
                digits[self._features[place]] = fewer
        return self._by_feature(self._round(logs, places, digits), self._is_sound, self._is_wanted)

    def eliminate(self, rules: VifRules, digits: Mapping[int, int]) -> Elimination:
        """Drop the worst until none is over the limit. Each VIF opens to its feature's `digits`."""
        arithmetic, schedule = self._arithmetic, Schedule.of(self._widths, rules.weighs_iv)
        self._start(rules, schedule.likely_removals)
        everyone, weights = np.arange(len(self._features)), self._sweep.squared_weights()
        is_kept = np.isin(self._features, list(rules.keep))
        precedence = np.argsort(np.argsort([rules.precedence[f] for f in self._features]))
        collinear = np.flatnonzero(self._is_wanted & ~self._is_sound & ~is_kept).tolist()
        collinear.sort(key=self._features.__getitem__)
        determinants = self._log_determinants(True)
        first = logs = self._per_column(determinants)
        drops: list[_Drop] = []
        worst_logs, undone = [], None
        if rules.weighs_iv:
            self._sweep.mark()
        for number in range(schedule.most):
            # 1. Find the worst. While a drop is under way or waiting, none is a candidate.
            is_busy = bool(drops and drops[-1].columns)
            is_free = self._is_live() & ~is_kept & (not is_busy and not collinear and not undone)
            excess = logs - arithmetic.private(np.where(is_free, math.log(rules.limit) + TIE, _FAR))
            with self._comparer.circuit("worst feature"):
                worst = self._comparer.highest(excess, _EXCESS, TIE, precedence)
            if collinear and not is_busy:
                drops.append(self._begin(collinear.pop(0), True, number))
            elif undone and undone.companion is not None:
                companion = self._begin(undone.companion, False, number)
                drops.append(replace(companion, instead_of=undone))
            elif worst is not None:
                drops.append(self._begin(worst, False, number))
            drop = drops[-1] if is_busy or (drops and drops[-1].first_round == number) else None
            if may_end_after(number) and not agree(self._arithmetic.session, drop is not None):
                break

            # 2. Keep its VIF for the end, and if it is dependent take its weights.
            choice = Choice(arithmetic, drop.place if drop else 0, len(everyone))
            picked = choice.pick(Shared.concatenate([weights, logs.reshape(-1, 1)]))
            worst_logs.append(picked[-1:])

            # 3. Sweep it out. When its last column has gone, the VIFs are worked out afresh.
            has_columns, traces = bool(drop and drop.columns), self._sweep.traces()
            was_over = self._sweep.is_over.copy()
            for _ in range(schedule.slots):
                self._sweep.remove(drop.columns.pop() if drop and drop.columns else None)
            done = drop if drop and not drop.columns else None
            is_fresh = bool(done) and has_columns
            falls = determinants - self._log_determinants(is_fresh)

            # 4. Open its companion. If that is to go instead, the removal is undone.
            shares = [falls, picked[:-1], traces - self._sweep.traces()]
            self._find_companion(done, bool(done and was_over[done.place]), shares)
            undone = self._gives_way(done, rules)
            if rules.weighs_iv:
                self._sweep.settle(bool(undone), bool(done) and not undone)
            if undone:
                drops.pop()
                self._sweep.is_over = was_over
            determinants -= arithmetic.scale(falls, arithmetic.flags(is_fresh and not undone))
            logs = self._per_column(determinants)
            arithmetic.session.observer.progress("Dropping in shares", number + 1, None)

        # 5. Open the digits of the first, final and worst VIFs.
        is_final = self._is_sound & self._is_live()
        worst_places = np.full(len(worst_logs), -1)
        for drop in (*drops, *(drop.instead_of for drop in drops if drop.instead_of)):
            worst_places[drop.first_round] = -1 if drop.is_collinear else drop.place
        places = [np.where(self._is_sound, everyone, -1), np.where(is_final, everyone, -1)]
        all_logs = Shared.concatenate([first, logs, *worst_logs])
        opened = self._round(all_logs, np.concatenate([*places, worst_places]), digits)
        firsts, finals, worsts = np.split(opened, [len(everyone), 2 * len(everyone)])
        steps = [
            VifStep(
                self._features[drop.place],
                MAX_VIF if drop.is_collinear else float(worsts[drop.first_round]),
                None if drop.companion is None else self._features[drop.companion],
                self._features[drop.instead_of.place] if drop.instead_of else None,
                float(worsts[drop.instead_of.first_round]) if drop.instead_of else None,
            )
            for drop in drops
        ]
        return Elimination(
            self._by_feature(firsts, self._is_sound, self._is_wanted),
            steps,
            self._by_feature(finals, is_final, is_final | self._is_wanted & is_kept),
            dict(zip(self._features, self._df.tolist(), strict=True)),
        )

    def _start(self, rules: VifRules, likely_removals: int) -> None:
        self._is_wanted = np.isin(self._features, list(rules.passed))
        ceiling = self._limits.ceiling
        self._sweep = SharedSweep(
            self._arithmetic,
            self._comparer,
            self._matrix,
            self._widths,
            likely_removals,
            self._limits.dependent,
            (ceiling, max(ceiling, rules.limit * math.exp(TIE))) if self._limits.clamps else (),
        )
        wanted = np.repeat(self._is_wanted, self._widths)
        if self._limits.columns is not None:
            wanted &= self._limits.columns[self._order]
        widths = [max(wanted[block].sum(), 1) for block in self._sweep.blocks]
        if self._lone:
            follows_theirs = np.logical_or.accumulate(self._order >= len(self._lone.gram))
            wanted &= ~(follows_theirs & np.isin(self._order, self._lone.nearly_dependent()))
        self._sweep.add_all(wanted)
        self._df = np.array([self._sweep.live[block].sum() for block in self._sweep.blocks])
        self._is_sound = ~np.array(list(map(is_collinear, self._df, widths)))
        self._roots = self._arithmetic.factor("initiator", 1 / np.maximum(self._df, 1))

    def _log_determinants(self, is_wanted: bool) -> Shared:
        """With the initiator's own value wherever one person could make up the difference."""
        arithmetic, joint = self._arithmetic, self._sweep.log_determinants(is_wanted)
        own, edges = np.zeros(len(self._features)), np.full(len(self._features), -_FAR * 16.0)
        if self._lone:
            live = self._sweep.live[np.argsort(self._order)][: len(self._lone.gram)]
            for feature, (value, allowance) in self._lone.bounds(live).items():
                place = self._features.index(feature)
                own[place] = value
                edges[place] = value + allowance if is_wanted else edges[place]
        with self._comparer.circuit("lone rows"):
            is_own = self._comparer.reveal(
                self._comparer.negative(joint - arithmetic.private(edges), _DETERMINANTS)
            )
        self.own_stood_in.update(np.array(self._features)[is_own].tolist())
        return arithmetic.scale(joint, arithmetic.flags(~is_own)) + arithmetic.private(own * is_own)

    def _is_live(self) -> Bools:
        return np.array([self._sweep.live[block].any() for block in self._sweep.blocks])

    def _per_column(self, determinants: Shared) -> Shared:
        """log GVIF^(1/df)."""
        return self._arithmetic.truncate(self._arithmetic.scale(determinants, self._roots))

    def _begin(self, place: int, is_collinear: bool, number: int) -> _Drop:
        columns = [k for k in self._sweep.blocks[place] if self._sweep.live[k]]
        return _Drop(place, is_collinear, columns, number)

    def _find_companion(self, drop: _Drop | None, is_over: bool, shares: list[Shared]) -> None:
        """By the fall in log VIF, or where that is unknown by a dependent or clamped one's weights.

        A handicap shuts out the others, and in a round that ends no drop fixes the answer.
        """
        arithmetic, rivals = self._arithmetic, self._is_live() & bool(drop)
        by_weight = bool(drop and drop.is_collinear)
        if drop and by_weight:
            rivals = self._is_sound & (np.arange(len(rivals)) < drop.place)
        handicaps = np.where(rivals, COMPANION_STEP * np.cumsum(rivals), 2.0**31)
        handicaps[0] *= rivals.any()
        source = np.arange(3) == (1 if by_weight else 2 if is_over else 0)
        scores = arithmetic.scale(Shared.concatenate(shares), arithmetic.flags(source))
        scores = scores.reshape(3, -1).sum(0)
        with self._comparer.circuit("companions"):
            (place,) = self._comparer.argmax(
                (scores - arithmetic.private(handicaps)).reshape(1, -1), _SHARES
            )
        if drop and rivals.any():
            drop.companion = int(place)

    def _gives_way(self, drop: _Drop | None, rules: VifRules) -> _Drop | None:
        """The drop, if it was of the worst, and its companion has the lower IV."""
        if not drop or drop.companion is None or drop.is_collinear or drop.instead_of:
            return None
        companion, worst = self._features[drop.companion], self._features[drop.place]
        return drop if rules.is_weaker(companion, worst) else None

    def _is_under(self, logs: Shared, edges: Floats, is_asked: Bools) -> Bools:
        shifted = logs - self._arithmetic.private(np.where(is_asked, np.log(edges), _FAR))
        with self._comparer.circuit("rounded VIFs"):
            return self._comparer.reveal(self._comparer.negative(shifted, _LOGS))

    def _round(self, logs: Shared, places: Ints, digits: Mapping[int, int]) -> Floats:
        """Each VIF rounded to its feature's digits, or infinity. Where a place is -1, nothing."""
        allowed = np.array([digits.get(feature, 1) for feature in self._features])[places]
        is_over = ~self._is_under(logs, np.full(len(places), self._limits.ceiling), places >= 0)
        rung = np.zeros(len(places), np.int64)
        for bit in reversed(range(ladder.rungs(self._limits.highest).bit_length())):
            higher = rung + (1 << bit)
            is_below = self._is_under(
                logs, ladder.lower_edge(higher, allowed), (places >= 0) & ~is_over
            )
            rung = np.where(is_below, rung, higher)
        return np.where(is_over, np.inf, ladder.value(rung, allowed))

    def _by_feature(self, vifs: Floats, is_known: Bools, is_listed: Bools) -> dict[int, float]:
        values = np.where(is_known, vifs, MAX_VIF).tolist()
        return {self._features[place]: values[place] for place in np.flatnonzero(is_listed)}


def traffic(widths: Sequence[int], rounds: int) -> int:
    """Bytes in both directions, about, with this many rounds. Without any, only the first VIFs."""
    schedule, count, gate = Schedule.of(widths), len(widths), 32
    rounds = min(rounds, schedule.most)
    swept = sweep.traffic(
        widths, schedule.likely_removals * bool(rounds), rounds * schedule.slots, rounds + 1
    )
    choosing = (
        7 * _EXCESS.width + 5 * count.bit_length() + 4 * _SHARES.width + 3 * _DETERMINANTS.width
    )
    rounding = 13 * 2 * _LOGS.width * (1 + bool(rounds))
    return swept + count * (gate * (rounds * choosing + rounding) + rounds * 16 * count + 2048)
