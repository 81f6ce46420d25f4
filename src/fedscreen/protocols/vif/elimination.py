"""Stepwise elimination by VIF, on a correlation matrix that stays in shares.

The exactly collinear features go first. Then the feature with the worst VIF goes, until none is
over the limit. Its companion is the feature whose VIF falls most when it has gone. With a label,
the companion goes instead if its IV is lower. That is `stats.stepwise.eliminate`, but for two
guards. VIFs over a clamp tie, and their companions go by `sweep.traces`. And `lone_rows` may put an
own VIF in place of a joint one, or count a nearly dependent own column as dependent.

`sweep` gives shares of each feature's log GVIF, the log determinant of its block of the inverse.
Its log VIF is that over df, its number of independent columns. In each round:

    1. a circuit opens to the initiator which VIF is worst, if any is over the limit;
    2. the initiator picks that feature's log VIF in private, to be rounded at the end;
    3. it sweeps the feature's columns out in private, and the log VIFs are worked out afresh;
    4. a circuit opens the companion. If that is to go instead, the removal is undone.

At the end the initiator finds each VIF's digits by bisection (`privacy.digits`).

The initiator learns the drops, their companions and the rounded VIFs, and what `sweep` and
`lone_rows` open. The participant learns only the number of rounds, which is 8, 16, 32 ... or enough
to drop everything: a round with nothing to drop looks like any other.

Both parties run `select` and `_SharedVifs`. Only the initiator has a `_Leader`, which works in the
clear and turns what has opened into the next private inputs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits as ladder
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.vif import sweep
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.protocols.vif.sweep import SharedSweep, SweepState
from fedscreen.stats.stepwise import TIE, Collinearity, Elimination, VifRules, VifStep
from fedscreen.stats.vif import COMPANION_STEP, MAX_VIF, is_collinear

LONE_ROWS = Step(
    "lone rows", "participant", "which VIFs that rest on one row are hardly raised", ("vif",)
)
WORST_FEATURE = Step("worst feature", "participant", "which VIF is furthest over", ("vif",))
COMPANIONS = Step("companions", "participant", "which VIF fell most with a drop", ("vif",))
ROUNDED_VIFS = Step("rounded VIFs", "participant", "each VIF's digits, by bisection", ("vif",))


class InitiatorGoesOn(Message, frozen=True):
    """Whether there are more rounds, sent only after 8, 16, 32 ... of them."""

    opens = ("vif", "gain")
    goes_on: bool


LEAST_ROUNDS = 8
_ROUNDS_PER_BLOCK = 4  # at most; fewer would make every round as dear as the widest text feature

# Each _FAR is beyond any honest value and inside its window, so it settles a comparison in advance.
# The windows' fractions are far finer than TIE, a third digit's bias and COMPANION_STEP.
_FAR = 64
_EXCESSES = Window(7, 22)
_LOGS = Window(7, 32)
_FAR_DETERMINANT = 1024
_DETERMINANTS = Window(11, 20)
_FAR_SCORE = 2.0**31
_SCORES = Window(32, 20)

Blocks = Mapping[int, Sequence[int]]  # each feature's columns in the matrix, in sweep order


@dataclass(frozen=True, kw_only=True)
class PublicRules:
    """What both sides know, and so all that the messages' shapes may depend on."""

    highest_ceiling: float  # the most that the private ceiling could be
    clamps: bool  # if so, VIFs over the ceiling count as equal, and nothing more opens of them
    may_undo: bool  # with a label, since a companion may then go in place of the worst
    opens_local_vifs: bool  # the participant's, where it cannot work them out itself
    tests_edges: bool  # whether those are first compared with `PrivateRules.edges`


@final
@dataclass(frozen=True, kw_only=True)
class PrivateRules:
    """What only the initiator knows."""

    selection: VifRules
    digits: dict[int, int]  # to which each feature's VIFs open
    ceiling: float  # a VIF above it opens only as over
    lone_rows: LoneRows | None
    dependent: float  # τ in the test of dependence
    columns: Bools  # of the matrix, those that belong to a feature
    edges: Mapping[int, Sequence[float]] = field(default_factory=dict)  # see `digits.edges`


def select(
    session: Session,
    matrix: Shared,
    layout: Layout,
    public: PublicRules,
    ours: Private[PrivateRules],
) -> Private[Collinearity]:
    """The drops and the rounded VIFs. The local ones are only the participant's, if any."""
    # Both passes share this copy of the digits, since a high local VIF lowers the joint one's too.
    ours = ours and replace(ours, digits=dict(ours.digits))
    local = None
    if public.opens_local_vifs:
        split = layout.width("initiator")
        of_corner = ours and replace(ours, lone_rows=None, columns=ours.columns[split:])
        corner = matrix[split:, split:]
        local = _SharedVifs(session, corner, layout.blocks("participant"), public, of_corner).vifs()

    schedule = Schedule.of([len(block) for block in layout.blocks().values()], public.may_undo)
    joint = _SharedVifs(session, matrix, layout.blocks(), public, ours, schedule.likely_removals)
    found = joint.eliminate(schedule)
    return ours and Collinearity(
        owned(found),
        local or {},
        digits=ours.digits,
        ceiling=math.floor(ours.ceiling),
        own_stood_in=frozenset(owned(joint.leader).own_stood_in),
    )


@dataclass(frozen=True)
class Schedule:
    """What is public about the rounds. It follows from the blocks' widths."""

    removals_each: int  # the columns that one round can remove
    most_rounds: int  # enough to drop everything
    likely_removals: int  # a guess, which only sizes the pieces of a Beaver triple

    @classmethod
    def of(cls, widths: Sequence[int], may_undo: bool = False) -> "Schedule":
        """With `may_undo`, each drop is also allowed the rounds of one that is taken back."""
        each = math.ceil(max(widths) / _ROUNDS_PER_BLOCK)
        rounds = [math.ceil(width / each) for width in widths]
        most = sum(rounds) + (len(rounds) * max(rounds) if may_undo else 0)
        return cls(each, most, max(min(LEAST_ROUNDS, most) * each, sum(widths) // 4))


def ends_after(session: Session, rounds: int, goes_on: Private[bool]) -> bool:
    """Whether to stop. It is asked only after 8, 16, 32 ... rounds, so their number says little."""
    if rounds < LEAST_ROUNDS or rounds.bit_count() > 1:
        return False
    if session.initiating:
        session.channel.send(InitiatorGoesOn(owned(goes_on)))
        return not goes_on
    return not session.channel.receive(InitiatorGoesOn).goes_on


class _SharedVifs:
    """The work on shares, which both parties do alike. Features go by their index in the sweep."""

    def __init__(
        self,
        session: Session,
        matrix: Shared,
        blocks: Blocks,
        public: PublicRules,
        ours: Private[PrivateRules],
        likely_removals: int = 0,
    ) -> None:
        self._session = session
        self._arithmetic = session.once(Arithmetic)
        self._comparer = comparer_of(session)
        self._public = public
        self._count = len(blocks)
        self.leader = leader = ours and _Leader(ours, blocks)
        order = np.concatenate(list(blocks.values()))
        self._sweep = SharedSweep(
            session,
            matrix[np.ix_(order, order)],
            widths=[len(block) for block in blocks.values()],
            likely_removals=likely_removals,
            clamps=public.clamps,
            state=leader and leader.state,
        )
        if leader:
            leader.note_dependencies()
        over_df = leader and 1 / np.maximum(leader.df, 1)
        self._over_df = self._arithmetic.commit("initiator", over_df, self._count)

    def vifs(self) -> Private[dict[int, float]]:
        """The rounded VIFs, with nothing dropped. One that passes an edge loses digits for good."""
        leader = self.leader
        logs = self._log_vifs(self._sweep.log_determinants(is_wanted=leader and True))
        if self._public.tests_edges:
            for digits in range(1, len(ladder.SUPPORTS) + 1):
                is_under = self._open_under(logs, leader and leader.edges_past(digits))
                if leader:
                    leader.lower_digits(~owned(is_under), digits)
        opened = self._open_digits(logs, leader and leader.digits_where(leader.is_sound))
        return leader and leader.by_feature(owned(opened), leader.is_sound, leader.is_wanted)

    def eliminate(self, schedule: Schedule) -> Private[Elimination]:
        """Drop the worst until none is over the limit."""
        arithmetic = self._arithmetic
        leader = self.leader
        weights = self._sweep.squared_weights()
        determinants = self._log_determinants(is_wanted=leader and True)
        first_logs = logs = self._log_vifs(determinants)
        logs_at_drop = []  # one for each round
        if self._public.may_undo:
            self._sweep.mark()

        for number in range(schedule.most_rounds):
            # 1. Find the worst.
            excesses = logs.minus(leader and leader.log_limits())
            with self._comparer.circuit(WORST_FEATURE):
                precedence = leader and leader.precedence
                worst = self._comparer.open_highest(excesses, _EXCESSES, TIE, precedence)
            drop = leader and leader.next_drop(worst, number)
            if ends_after(self._session, number, leader and drop is not None):
                break

            # 2. Keep its VIF for the end, and take its weights in case it is dependent.
            choice = Choice(arithmetic, leader and (drop.index if drop else 0), self._count)
            picked = choice.pick(Shared.concatenate([weights, logs.reshape(-1, 1)]))
            logs_at_drop.append(picked[-1:])

            # 3. Sweep it out. Only when its last column has gone are the VIFs worked out afresh.
            is_fresh = leader and bool(drop and 0 < len(drop.columns) <= schedule.removals_each)
            traces = self._sweep.traces()
            for _ in range(schedule.removals_each):
                self._sweep.remove(drop.columns.pop() if drop and drop.columns else None)
            falls = determinants - self._log_determinants(is_wanted=is_fresh)

            # 4. Open its companion. If that is to go instead, the removal is undone.
            companion = self._open_companion(falls, picked[:-1], traces - self._sweep.traces())
            is_final = leader and leader.end_round(owned(companion))
            is_undone = leader and leader.undone is not None
            if self._public.may_undo:
                self._sweep.settle(is_undone, is_final)
            do_falls_count = arithmetic.commit_flags(is_fresh and not is_undone, count=1)
            determinants -= arithmetic.scale(falls, do_falls_count)
            logs = self._log_vifs(determinants)
            self._session.observer.progress("Dropping in shares", number + 1, None)

        everything = Shared.concatenate([first_logs, logs, *logs_at_drop])
        opened = self._open_digits(everything, leader and leader.digits_at_end(len(logs_at_drop)))
        return leader and leader.result(owned(opened))

    def _log_determinants(self, is_wanted: Private[bool]) -> Shared:
        """The log GVIFs, with the initiator's own wherever one person could make the difference."""
        leader = self.leader
        joint = self._sweep.log_determinants(is_wanted)
        own = edges = is_joint = None
        if leader:
            own, edges = leader.own_determinants(owned(is_wanted))
        is_own = self._comparer.open_negative(LONE_ROWS, joint.minus(edges), _DETERMINANTS)
        if leader:
            is_joint = ~owned(is_own)
            own = np.where(is_joint, 0, owned(own))
            leader.own_stood_in.update(leader.features[~is_joint].tolist())
        return self._arithmetic.keep_rows(joint, is_joint).plus(own)

    def _log_vifs(self, determinants: Shared) -> Shared:
        return self._arithmetic.truncate(self._arithmetic.scale(determinants, self._over_df))

    def _open_companion(self, falls: Shared, weights: Shared, trace_falls: Shared) -> Private[int]:
        """The feature that is highest by one of three measures, which the leader chooses."""
        leader = self.leader
        measures = Shared.concatenate([falls, weights, trace_falls]).reshape(3, -1)
        scores = self._arithmetic.keep_rows(measures, leader and leader.measure()).sum(0)
        scores = scores.minus(leader and leader.handicaps()).reshape(1, -1)
        with self._comparer.circuit(COMPANIONS):
            return derived(self._comparer.open_argmax(scores, _SCORES), lambda at: int(at[0]))

    def _open_under(self, logs: Shared, edges: Private[Floats]) -> Private[Bools]:
        """Whether each VIF is under its edge. An infinite edge asks nothing."""
        log_edges = derived(edges, lambda edges: np.minimum(np.log(edges), _FAR))
        return self._comparer.open_negative(ROUNDED_VIFS, logs.minus(log_edges), _LOGS)

    def _open_digits(self, logs: Shared, digits: Private[Ints]) -> Private[Floats]:
        """Each VIF to its digits, or infinity if it is over. Nothing opens where they are 0."""
        ceilings = self.leader and np.where(owned(digits), self.leader.rules.ceiling, np.inf)
        is_under = self._open_under(logs, ceilings)
        search = derived(is_under, lambda is_under: ladder.Bisection(owned(digits), ~is_under))
        for stride in ladder.strides(self._public.highest_ceiling):
            is_under = self._open_under(logs, search and search.edges(stride))
            if search:
                search.climb(stride, ~owned(is_under))
        return search and search.vifs()


@dataclass
class _Drop:
    index: int
    first_round: int
    columns: list[int]  # yet to be removed
    is_collinear: bool
    is_clamped: bool
    instead_of: "_Drop | None"  # the drop of the worst, which was undone
    companion: int | None = None


@final
class _Leader:
    """The initiator's part in the clear. Arrays have an entry for each feature, in sweep order."""

    def __init__(self, rules: PrivateRules, blocks: Blocks) -> None:
        selection = rules.selection
        self.rules = rules
        self.features = np.array(list(blocks))
        self.is_wanted = np.isin(self.features, list(selection.passed))
        self.precedence = np.argsort(np.argsort([selection.precedence[f] for f in blocks]))
        self.own_stood_in: set[int] = set()
        self.undone: _Drop | None = None  # in the last round, so that its companion goes next
        self._is_kept = np.isin(self.features, list(selection.keep))
        self._drop: _Drop | None = None  # under way
        self._drops: list[_Drop] = []  # final

        widths = [len(block) for block in blocks.values()]
        self._order = np.concatenate(list(blocks.values()))
        self._is_real = wanted = np.repeat(self.is_wanted, widths) & rules.columns[self._order]
        if lone := rules.lone_rows:
            follows_theirs = np.logical_or.accumulate(self._order >= len(lone.gram))
            wanted = wanted & ~(follows_theirs & np.isin(self._order, lone.nearly_dependent()))
        clamps = np.array([rules.ceiling, max(rules.ceiling, selection.limit * math.exp(TIE))])
        self.state = SweepState(widths, wanted, rules.dependent, clamps)

    def note_dependencies(self) -> None:
        """Sets `df` and `is_sound`, once the columns are swept in.

        A sound feature is wanted and not exactly collinear.
        """
        self.df = self.state.count(self.state.live)
        widths = np.maximum(self.state.count(self._is_real), 1)
        self.is_sound = ~np.array(list(map(is_collinear, self.df, widths)))
        collinear = np.flatnonzero(self.is_wanted & ~self.is_sound & ~self._is_kept)
        self._collinear = sorted(collinear.tolist(), key=lambda index: self.features[index])

    def own_determinants(self, is_wanted: bool) -> tuple[Floats, Floats]:
        """The log GVIFs among our own columns, and the joint ones under which they stand in."""
        own = np.zeros(len(self.features))
        edges = np.full(len(self.features), -_FAR_DETERMINANT, float)
        if lone := self.rules.lone_rows:
            live = self.state.live[np.argsort(self._order)][: len(lone.gram)]
            for feature, (value, allowance) in lone.update_bounds(live).items():
                own[self.features == feature] = value
                if is_wanted:
                    edges[self.features == feature] = value + allowance
        return own, edges

    def log_limits(self) -> Floats:
        """What each log VIF must exceed to go. While a drop is under way or waiting, none can."""
        is_busy = bool(self._drop or self._collinear or self.undone)
        is_free = self._is_live() & ~self._is_kept & (not is_busy)
        return np.where(is_free, math.log(self.rules.selection.limit) + TIE, _FAR)

    def next_drop(self, worst: int | None, number: int) -> _Drop | None:
        """The one under way, or else of a collinear feature, a waiting companion or the worst."""
        if self._drop:
            return self._drop
        is_collinear = bool(self._collinear)
        index = self.undone.companion if self.undone else worst
        if is_collinear:
            index = self._collinear.pop(0)
        if index is not None:
            self._drop = _Drop(
                index,
                first_round=number,
                columns=[k for k in self.state.blocks[index] if self.state.live[k]],
                is_collinear=is_collinear,
                is_clamped=bool(self.state.is_over[index]),
                instead_of=self.undone,
            )
        return self._drop

    def measure(self) -> Bools:
        """Flags for falls, weights or traces. Falls are unknown for a collinear or clamped VIF."""
        drop = self._ending_drop()
        by_weights = bool(drop and drop.is_collinear)
        by_traces = bool(drop and drop.is_clamped) and not by_weights
        return np.array([not (by_weights or by_traces), by_weights, by_traces])

    def handicaps(self) -> Floats:
        """They shut out all but the rivals, and break ties. With no rival they fix the answer."""
        rivals = self._rivals()
        handicaps = np.where(rivals, COMPANION_STEP * np.cumsum(rivals), _FAR_SCORE)
        if not rivals.any():
            handicaps[0] = 0
        return handicaps

    def end_round(self, companion: int) -> bool:
        """Whether a drop became final. One whose companion is to go instead becomes `undone`."""
        self.undone = None
        if not (drop := self._ending_drop()):
            return False
        if self._rivals().any():
            drop.companion = companion
            is_of_worst = not drop.is_collinear and not drop.instead_of
            pair = self.features[[companion, drop.index]].tolist()
            if is_of_worst and self.rules.selection.is_weaker(*pair):
                self.undone = drop
        if not self.undone:
            self._drops.append(drop)
        self._drop = None
        return not self.undone

    def edges_past(self, digits: int) -> Floats:
        """The local VIFs past which features that now have more may have only so many digits."""
        edges = [self.rules.edges.get(f, (1, 1))[digits - 1] for f in self.features]
        return np.where(self.digits_where(self.is_sound) > digits, edges, np.inf)

    def lower_digits(self, is_past: Bools, digits: int) -> None:
        """For the joint VIFs as well as the local ones."""
        self.rules.digits.update(dict.fromkeys(self.features[is_past].tolist(), digits))

    def digits_where(self, is_asked: Bools) -> Ints:
        """Each feature's digits, or 0 if it is not asked."""
        return np.where(is_asked, [self.rules.digits.get(f, 1) for f in self.features], 0)

    def digits_at_end(self, rounds: int) -> Ints:
        """For the first VIFs, the final ones, and the one that was picked in each round."""
        first = self.digits_where(self.is_sound)
        at_drop = np.zeros(rounds, np.int64)
        for made in self._drops:
            for drop in filter(None, (made, made.instead_of)):
                if not drop.is_collinear:
                    at_drop[drop.first_round] = self.rules.digits.get(self.features[drop.index], 1)
        return np.concatenate([first, np.where(self._is_live(), first, 0), at_drop])

    def result(self, opened: Floats) -> Elimination:
        """From the VIFs that opened to `digits_at_end`."""
        features = self.features.tolist()
        first, last, at_drop = np.split(opened, [len(features), 2 * len(features)])
        steps = []
        for drop in self._drops:
            vif = MAX_VIF if drop.is_collinear else float(at_drop[drop.first_round])
            companion = None if drop.companion is None else features[drop.companion]
            worst = drop.instead_of
            instead = (features[worst.index], float(at_drop[worst.first_round])) if worst else ()
            steps.append(VifStep(features[drop.index], vif, companion, *instead))
        is_final = self.is_sound & self._is_live()
        return Elimination(
            self.by_feature(first, self.is_sound, self.is_wanted),
            steps,
            self.by_feature(last, is_final, is_final | self.is_wanted & self._is_kept),
            dict(zip(features, self.df.tolist(), strict=True)),
        )

    def by_feature(self, vifs: Floats, is_opened: Bools, is_listed: Bools) -> dict[int, float]:
        """The listed features' VIFs. One that did not open is exactly collinear."""
        listed = np.where(is_opened, vifs, MAX_VIF)[is_listed]
        return dict(zip(self.features[is_listed].tolist(), listed.tolist(), strict=True))

    def _is_live(self) -> Bools:
        return self.state.count(self.state.live) > 0

    def _ending_drop(self) -> _Drop | None:
        return self._drop if self._drop and not self._drop.columns else None

    def _rivals(self) -> Bools:
        """The features that could be the companion, in a round that ends a drop."""
        if not (drop := self._ending_drop()):
            return np.zeros(len(self.features), bool)
        if drop.is_collinear:  # it has weights only on the features before it
            return np.asarray(self.is_sound & (np.arange(len(self.features)) < drop.index))
        return self._is_live()


def traffic(widths: Sequence[int], rounds: int, may_undo: bool = False) -> int:
    """About the bytes in both directions, with this many rounds. With none, only the first VIFs."""
    schedule = Schedule.of(widths, may_undo)
    count = len(widths)
    rounds = min(rounds, schedule.most_rounds)
    likely_removals = schedule.likely_removals if rounds else 0
    swept = sweep.traffic(widths, likely_removals, rounds * schedule.removals_each, rounds + 1)
    # For each feature, in gates of 32 bytes. A bisection asks about 13 times, of one VIF or two.
    choosing = 7 * _EXCESSES.width + 5 * count.bit_length() + 4 * _SCORES.width
    choosing += 3 * _DETERMINANTS.width
    rounding = 13 * 2 * _LOGS.width * (2 if rounds else 1)
    return swept + count * (32 * (rounds * choosing + rounding) + rounds * 16 * count + 2048)
