"""The initiator's part of `elimination` in the clear: from what has opened, the next inputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.protocols.vif.sweep import SweepState
from fedscreen.stats.stepwise import TIE, Elimination, VifRules, VifStep
from fedscreen.stats.vif import COMPANION_STEP, MAX_VIF, is_collinear

# Each is beyond any honest value and inside its window, so it settles a comparison in advance.
FAR_LOG = 64
_FAR_DETERMINANT = 1024
_FAR_SCORE = 2.0**31

Blocks = Mapping[int, Sequence[int]]  # each feature's columns in the matrix, in sweep order


@final
@dataclass(frozen=True, kw_only=True)
class PrivateRules:
    """What only the initiator knows."""

    selection: VifRules
    digits: dict[int, int]  # to which each feature's VIFs open
    ceiling: float  # a VIF above it opens only as over
    lone_rows: LoneRows | None
    dependent: float  # τ in the test of dependence
    own_corner: Floats  # the matrix of the initiator's columns
    columns: Bools  # of the matrix, those that belong to a feature
    edges: Mapping[int, Sequence[float]] = field(default_factory=dict)  # see `digits.edges`


@dataclass
class _Drop:
    index: int
    first_round: int
    columns: list[int]  # yet to be removed
    is_collinear: bool
    is_clamped: bool
    instead_of: "_Drop | None"  # the drop of the worst, which was undone
    companion: int | None = None

    def take(self, count: int) -> list[int]:
        """The next columns to remove, from the last."""
        return [self.columns.pop() for _ in self.columns[:count]]


@final
class Leader:
    """Arrays have an entry for each feature, in sweep order."""

    def __init__(self, rules: PrivateRules, blocks: Blocks, own: int) -> None:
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
        leading = rules.own_corner[np.ix_(self._order[:own], self._order[:own])]
        self.state = SweepState(widths, wanted, rules.dependent, clamps, leading)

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
        return np.where(is_free, math.log(self.rules.selection.limit) + TIE, FAR_LOG)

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
