"""Stepwise elimination by VIF, on a correlation matrix that stays in shares.

The exactly collinear features go first. Then the feature with the worst VIF goes, until none is
over the limit. Its companion is the feature whose VIF falls most when it has gone. With a label,
the companion goes instead if its IV is lower. That is `stats.stepwise.eliminate`, but for two
guards. VIFs over a clamp tie, and their companions go by `sweep.traces`. And `lone_rows` may put an
own VIF in place of a joint one, or count a nearly dependent own column as dependent.

`sweep` gives shares of each feature's log GVIF, the log determinant of its block of the inverse.
Its log VIF is that over df, its number of independent columns. In each round:

    1. a circuit opens to the initiator which VIF is worst, if any is over the limit;
    2. the initiator sweeps its columns out in private, and the log VIFs are worked out afresh;
    3. it picks the log VIF that the feature had, also in private, to be rounded at the end;
    4. a circuit opens the companion. If that is to go instead, the removal is undone.

At the end the initiator finds each VIF's digits by bisection (`privacy.digits`).

The initiator learns the drops, their companions and the rounded VIFs, and what `sweep` and
`lone_rows` open. The participant learns only the number of rounds, which is 8, 16, 32 ... or enough
to drop everything: a round with nothing to drop looks like any other.

Both parties run `select` and `_SharedVifs`. Only the initiator has a `Leader`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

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
from fedscreen.protocols.vif.leader import FAR_LOG, Leader, PrivateRules
from fedscreen.protocols.vif.sweep import SharedSweep
from fedscreen.stats.stepwise import TIE, Collinearity, Elimination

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

# The windows' fractions are far finer than TIE, a third digit's bias and COMPANION_STEP.
_EXCESSES = Window(7, 22)
_LOGS = Window(7, 32)
_DETERMINANTS = Window(11, 20)
_SCORES = Window(32, 20)


@dataclass(frozen=True, kw_only=True)
class PublicRules:
    """What both sides know, and so all that the messages' shapes may depend on."""

    highest_ceiling: float  # the most that the private ceiling could be
    clamps: bool  # if so, VIFs over the ceiling count as equal, and nothing more opens of them
    may_undo: bool  # with a label, since a companion may then go in place of the worst
    opens_local_vifs: bool  # the participant's, where it cannot work them out itself
    tests_edges: bool  # whether those are first compared with `PrivateRules.edges`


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
        local = _SharedVifs(
            session, corner, replace(layout, initiator={}), public, of_corner
        ).vifs()

    schedule = Schedule.of([len(block) for block in layout.blocks().values()], public.may_undo)
    joint = _SharedVifs(session, matrix, layout, public, ours, schedule.likely_removals)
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


def _leading_own(layout: Layout) -> int:
    """The initiator's columns that are swept before any of the participant's."""
    return layout.width(
        "initiator", list(takewhile(layout.initiator.__contains__, layout.blocks()))
    )


class _SharedVifs:
    """The work on shares, which both parties do alike. Features go by their index in the sweep."""

    def __init__(
        self,
        session: Session,
        matrix: Shared,
        layout: Layout,
        public: PublicRules,
        ours: Private[PrivateRules],
        likely_removals: int = 0,
    ) -> None:
        self._session = session
        self._arithmetic = session.once(Arithmetic)
        self._comparer = comparer_of(session)
        self._public = public
        blocks = layout.blocks()
        own = _leading_own(layout)
        self._count = len(blocks)
        self.leader = leader = ours and Leader(ours, blocks, own)
        order = np.concatenate(list(blocks.values()))
        self._sweep = SharedSweep(
            session,
            matrix[np.ix_(order, order)],
            widths=[len(block) for block in blocks.values()],
            own=own,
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

            # Make the choices that are known by now, so that they take no round trips.
            is_fresh = leader and bool(drop and 0 < len(drop.columns) <= schedule.removals_each)
            columns = leader and (drop.take(schedule.removals_each) if drop else [])
            choice = Choice(arithmetic, leader and (drop.index if drop else 0), self._count)
            measure = arithmetic.commit_flags(leader and leader.measure(), count=3)
            do_falls_count = arithmetic.commit_flags(is_fresh, count=1)

            # 2. Sweep it out. Only when its last column has gone are the VIFs worked out afresh.
            traces = self._sweep.traces()
            self._sweep.remove(columns, schedule.removals_each)
            falls = determinants - self._log_determinants(is_wanted=is_fresh)

            # 3. Keep its VIF for the end, and take its weights in case it is dependent.
            picked = choice.pick(Shared.concatenate([weights, logs.reshape(-1, 1)]))
            logs_at_drop.append(picked[-1:])

            # 4. Open its companion. If that is to go instead, the removal is undone.
            measures = Shared.concatenate([falls, picked[:-1], traces - self._sweep.traces()])
            companion = self._open_companion(arithmetic.scale(measures, measure))
            is_final = leader and leader.end_round(owned(companion))
            if self._public.may_undo:
                is_undone = leader and leader.undone is not None
                do_falls_count = arithmetic.commit_flags(is_fresh and not is_undone, count=1)
                self._sweep.settle(is_undone, is_final)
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

    def _open_companion(self, measures: Shared) -> Private[int]:
        """The highest feature by three measures, of which all but the leader's choice are zero."""
        leader = self.leader
        scores = measures.reshape(3, 1, -1).sum(0).minus(leader and leader.handicaps())
        with self._comparer.circuit(COMPANIONS):
            return derived(self._comparer.open_argmax(scores, _SCORES), lambda at: int(at[0]))

    def _open_under(self, logs: Shared, edges: Private[Floats]) -> Private[Bools]:
        """Whether each VIF is under its edge. An infinite edge asks nothing."""
        log_edges = derived(edges, lambda edges: np.minimum(np.log(edges), FAR_LOG))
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


def traffic(layout: Layout, rounds: int, may_undo: bool = False) -> int:
    """About the bytes in both directions, with this many rounds. With none, only the first VIFs."""
    widths = [len(block) for block in layout.blocks().values()]
    schedule = Schedule.of(widths, may_undo)
    count = len(widths)
    rounds = min(rounds, schedule.most_rounds)
    likely_removals = schedule.likely_removals if rounds else 0
    swept = sweep.traffic(
        widths, _leading_own(layout), likely_removals, rounds, schedule.removals_each
    )
    # For each feature, in gates of 32 bytes. A bisection asks about 13 times, of one VIF or two.
    choosing = 7 * _EXCESSES.width + 5 * count.bit_length() + 4 * _SCORES.width
    choosing += 3 * _DETERMINANTS.width
    rounding = 13 * 2 * _LOGS.width * (2 if rounds else 1)
    return swept + count * (32 * (rounds * choosing + rounding) + rounds * 16 * count + 2048)
