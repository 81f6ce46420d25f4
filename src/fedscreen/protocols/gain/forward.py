"""Forward selection of the participant's features, on a matrix that stays in shares.

With X the initiator's orthonormal columns and Z the participant's, the matrix is

    S = ZᵀZ - (ZᵀX)(ZᵀX)ᵀ

and g is the slope of the log-likelihood along each column of Z. Column j has the pivot S[j, j], and
t = g[j] / √pivot, whose square is the χ² that it would add to the model. In each round:

    1. of the columns within the VIF limit, a circuit finds the t that is furthest above its bar;
    2. that column is picked in private and swept in, by the delayed sweep of `vif.sweep`:
       with v = (column - e_j) / √pivot, each pivot falls by v², and g by v·t.

To choose, the variance of the noise on g is added to each pivot, so that noise passes no bar. The
χ² that opens has the plain pivot. At the end, the entries of g for the columns that are in are the
model's coefficients.

S has no noise, so two figures from one noisy g would give it away: a χ² over its squared
coefficient is the pivot, which for a rare flag counts its carriers. So every figure opens with
fresh noise of its own, as if from g. Through S, one row moves a figure as κ people would through g,
where κ grows with the coefficients, so that noise is √(1 + κ²) times as large. The figures after
the headline's take the root of their number times more, so that their average is no better.

The changes in X's coefficients are sums over ZᵀX, coarsely rounded. Each model would round them at
other bounds, so all but the headline take them from one noisy copy of ZᵀX.

The initiator learns the order of entry, which columns are too collinear or too rare, the pivots
under a blind, and each noisy χ² and coefficient to two digits. The participant learns only the
number of rounds, which is 8, 16, 32 ... or one for each column: a round in which nothing enters
looks alike. Only pivots within the VIF limit open, and over many rounds their blinds thin out as in
`vif.sweep`.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.steps import Step
from fedscreen.mpc import exact_product, rounding, triple
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared, impossible
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.vif.elimination import ends_after
from fedscreen.protocols.vif.pivots import BLINDED_PIVOTS, Roots

VIF_LIMIT = Step("VIF limit", "participant", "which are too collinear or rare to enter", ("gain",))
BEST_FEATURE = Step("best feature", "participant", "which feature enters next", ("gain",))
STATISTICS = Step("rounded statistics", "participant", "each χ², to two digits", ("gain",))
COEFFICIENTS = Step(
    "rounded coefficients", "participant", "a model's coefficients, to two digits", ("gain",)
)

FINEST_COEFFICIENT = 0.01
_FINEST_CHI2 = 0.1
_TIE = 1e-3  # of t: ten times its error, so that the error decides nothing
_PIVOTS = Window(3, 26)  # a pivot is at most 1
_T_VALUES = Window(14, 14)  # t is at most the root of the row count
_WIDE = 128  # columns, past which a Beaver triple pays for itself
_TRIPLE_ROUNDS = 64  # that each piece of it serves


@final
@dataclass(frozen=True, kw_only=True)
class EntryRules:
    """The initiator's rules. Arrays have an entry for each of the participant's columns."""

    wanted: Bools
    bars: Floats  # the χ² that each must add
    tie_priority: Ints  # in a tie, the higher enters
    max_vif: float
    least_variance: float
    noise_variances: Floats  # of each slope; it is added to the pivot, so that noise passes no bar
    row_reaches: Floats  # its κ for a coefficient of 1


@final
class Selection:
    """What the initiator learns as the rounds go."""

    added: Floats  # the χ² of each in `order`, to two digits

    def __init__(self, wanted: Bools, is_varied: Bools) -> None:
        self.order: list[int] = []
        self.is_too_rare = wanted & ~is_varied
        self.is_collinear = np.zeros(len(wanted), bool)
        self.is_free = is_varied  # to enter in the next round

    def narrow(self, is_within_limit: Bools) -> None:
        """A column that is once over the VIF limit stays over it."""
        self.is_collinear |= self.is_free & ~is_within_limit
        self.is_free = is_within_limit

    def enter(self, best: int | None) -> Bools:
        """Returns e_j. If nothing enters that is all zeros, and nothing more can."""
        is_best = np.arange(len(self.is_free)) == best
        self.is_free = self.is_free & ~is_best & is_best.any()
        if best is not None:
            self.order.append(best)
        return np.asarray(is_best)


@dataclass(kw_only=True)
class Sweep:
    """One selection, as far as it has come."""

    rules: Private[EntryRules]
    found: Private[Selection]
    least_pivots: Shared
    pivots: Shared
    slopes: list[Shared]  # g, before the first round and after each
    entering_ts: list[Shared]
    t_deviations: list[Shared]  # that the noise on its g gives each of those
    coefficient_deviations: Shared  # the same for each column's coefficient, once it has entered
    history: Shared  # a column v for each round
    growing: triple.GrowingMatrix | None  # the same, if it is wide


class Forward:
    """Both parties `select`, as often as they like, and open the coefficients of each model."""

    def __init__(
        self,
        session: Session,
        corner: Shared,
        cross: Shared,
        slope: Shared,
        participants_noise: Private[Noise],
        spans: Private[Floats],
        peaks: Private[Floats],
        further_models: int,
    ) -> None:
        """`corner` is ZᵀZ and `cross` is ZᵀX, where the first column of X is the constant.

        One value moves a column of Z by at most its span, and no entry of X passes its peak.
        """
        self._session = session
        self._arithmetic = arithmetic = session.once(Arithmetic)
        self._count = corner.shape[0]
        self._slope = slope
        self._noise = participants_noise
        # The first two draws are for the headline's χ² and coefficients.
        growths = itertools.chain([1.0, 1.0], itertools.repeat(math.sqrt(further_models)))
        self._draws = enumerate(growths)
        noisy_cross = cross + self._cross_noise(cross, spans, peaks)
        self._crosses = itertools.chain([cross], itertools.repeat(noisy_cross))
        self.rounds = 0  # of all selections, which both parties know. No more columns have entered.
        self._variances = corner.diagonal() - self._squares(cross[:, 0])
        self._matrix = corner - arithmetic.truncate(arithmetic.gram(cross))

    def select(self, rules: Sequence[Private[EntryRules]]) -> list[Sweep]:
        """Under each of the rules, let columns enter one by one, until none passes its bar.

        They go in step and end together, so that the rounds say nothing of any one of them.
        """
        if not rules:
            return []
        session = self._session
        sweeps = list(map(self._start, rules))
        for number in range(self._count):
            bests = list(map(self._find_best, sweeps))
            if ends_after(session, number, any(best is not None for best in bests)):
                break
            for sweep, best in zip(sweeps, bests, strict=True):
                self._sweep_in(sweep, sweep.found and sweep.found.enter(best))
            self.rounds += len(sweeps)
            session.observer.progress("Selecting in shares", number + 1, None)
        for sweep in sweeps:
            self._open_chi2s(sweep)
        return sweeps

    def coefficients(
        self, sweep: Sweep, size: Private[int], scales: Private[Floats]
    ) -> Private[Floats]:
        """The coefficients of Z in the model of the first `size` columns that entered."""
        table = Shared.concatenate(sweep.slopes).reshape(len(sweep.slopes), -1)
        picked = Choice(self._arithmetic, size, table.shape[0]).pick(table)
        return self._open_rounded(self._blurred(picked, sweep.coefficient_deviations), scales)

    def own_changes(
        self, coefficients: Private[Floats], scales: Private[Floats]
    ) -> Private[Floats]:
        """The changes that those make in the coefficients of X, which are -XᵀZ·coefficients."""
        arithmetic = self._arithmetic
        negated = arithmetic.commit("initiator", derived(coefficients, np.negative), self._count)
        changes = arithmetic.truncate(arithmetic.scale(next(self._crosses), negated).sum(0))
        return self._open_rounded(changes, scales)

    def _start(self, rules: Private[EntryRules]) -> Sweep:
        arithmetic = self._arithmetic
        spare_variances = self._variances.minus(rules and rules.least_variance)
        is_varied = self._open_positive(spare_variances, rules and rules.wanted)
        # A column's VIF is its variance over its pivot, so the limit sets a least pivot.
        over_limit = arithmetic.commit("initiator", rules and 1 / rules.max_vif, count=1)
        growing = None
        if self._count > _WIDE:
            growing = triple.GrowingMatrix(arithmetic, self._count, _TRIPLE_ROUNDS)
        return Sweep(
            rules=rules,
            found=rules and Selection(rules.wanted, owned(is_varied)),
            least_pivots=arithmetic.truncate(arithmetic.scale(self._variances, over_limit)),
            pivots=self._matrix.diagonal(),
            slopes=[self._slope],
            entering_ts=[],
            t_deviations=[],
            coefficient_deviations=Shared.zeros(self._count),
            history=Shared.zeros(self._count, 0),
            growing=growing,
        )

    def _find_best(self, sweep: Sweep) -> Private[int]:
        """None for the initiator too, if no column passes its bar."""
        rules = sweep.rules
        found = sweep.found
        is_within = self._open_positive(sweep.pivots - sweep.least_pivots, found and found.is_free)
        if found:
            found.narrow(owned(is_within))
        spreads = sweep.pivots.plus(rules and rules.noise_variances)
        ts = Roots(self._session, BLINDED_PIVOTS, spreads, is_within).divide(sweep.slopes[-1])
        excesses = ts.minus(rules and np.sqrt(rules.bars))
        comparer = comparer_of(self._session)
        with comparer.circuit(BEST_FEATURE):
            return comparer.open_highest(excesses, _T_VALUES, _TIE, rules and rules.tie_priority)

    def _sweep_in(self, sweep: Sweep, is_best: Private[Bools]) -> None:
        """If no column is flagged, v and t are zero."""
        arithmetic = self._arithmetic
        slope = sweep.slopes[-1]
        choice = Choice(
            arithmetic, derived(is_best, lambda flags: int(flags.argmax())), self._count
        )
        table = [self._matrix, sweep.history, sweep.pivots.reshape(-1, 1), slope.reshape(-1, 1)]
        row = choice.pick(Shared.concatenate(table))
        column = row[: self._count].minus(is_best)
        if sweep.history.shape[1]:
            column -= self._swept(sweep, row[self._count : -2])
        is_real = derived(is_best, lambda flags: np.array([flags.any()]))
        root = Roots(self._session, BLINDED_PIVOTS, row[-2:-1], is_real)
        rules = sweep.rules
        deviation = Shared.zeros(1).plus(
            rules and math.sqrt(rules.noise_variances @ owned(is_best))
        )
        divided = root.divide(Shared.concatenate([column, row[-1:], deviation]).reshape(1, -1))
        v = divided[:, :-2]
        t = divided[:, -2]
        sweep.t_deviations.append(divided[:, -1])
        over_pivot = root.divide(divided[:, -1])[np.zeros(self._count, int)]
        sweep.coefficient_deviations += arithmetic.keep_rows(over_pivot, is_best)
        sweep.slopes.append(slope - arithmetic.times(v, t)[0])
        sweep.history = Shared.concatenate([sweep.history, v.transpose()])
        sweep.pivots -= self._squares(v[0])
        sweep.entering_ts.append(t)

    def _swept(self, sweep: Sweep, entries: Shared) -> Shared:
        """What the rounds so far took from a column: Σ v·entry, over its entry in each v."""
        if sweep.growing is None:
            return self._arithmetic.times(sweep.history.transpose(), entries).sum(0)
        sweep.growing.append(sweep.history[:, -1])
        return self._arithmetic.truncate(sweep.growing.times(entries))

    def _open_chi2s(self, sweep: Sweep) -> None:
        found = sweep.found
        has_entered = found and np.arange(len(sweep.entering_ts)) < len(found.order)
        ts = Shared.concatenate(sweep.entering_ts)
        deviations = Shared.concatenate([sweep.coefficient_deviations, *sweep.t_deviations])
        deviations = self._arithmetic.times(deviations.reshape(1, -1), self._growth(sweep))[0]
        sweep.coefficient_deviations = deviations[: self._count]
        chi2s = self._squares(self._blurred(ts, deviations[self._count :]))
        added = rounding.two_digits(self._session, STATISTICS, chi2s, _FINEST_CHI2, has_entered)
        if found:
            if (owned(added) < 0).any():
                raise impossible()
            found.added = owned(added)[: len(found.order)].clip(_FINEST_CHI2)

    def _growth(self, sweep: Sweep) -> Shared:
        """√(1 + κ²), over all the columns that entered."""
        found = sweep.found
        has_entered = found and np.isin(range(self._count), found.order)
        reaches = sweep.rules and sweep.rules.row_reaches * owned(has_entered)
        kappas = self._arithmetic.times_private(sweep.slopes[-1], reaches)
        square = self._squares(kappas).sum(0).reshape(1) + self._arithmetic.constant([1])
        return Roots(self._session, BLINDED_PIVOTS, square, found and np.ones(1, bool)).divide(
            square
        )

    def _cross_noise(self, cross: Shared, spans: Private[Floats], peaks: Private[Floats]) -> Shared:
        """That of a count, in units of what one person can move each entry by."""
        drawn = Shared.zeros(*cross.shape)
        if noise := self._noise:
            drawn = drawn.plus(noise.of("cross").normal(*cross.shape) * noise.deviation)
        by_column = self._arithmetic.times_private(drawn, spans).transpose()
        return self._arithmetic.times_private(by_column, peaks).transpose()

    def _blurred(self, x: Shared, deviations: Shared) -> Shared:
        """With a fresh draw of the participant's for each number."""
        number, growth = next(self._draws)
        noise = self._noise
        drawn = growth * noise.of("figures", number).normal(*x.shape) if noise else None
        return x + self._arithmetic.times_private(deviations, drawn, owner="participant")

    def _open_rounded(self, x: Shared, scales: Private[Floats]) -> Private[Floats]:
        """Each x·scale opens to two digits, or `FINEST_COEFFICIENT`. A scale of 0 opens nothing."""
        asked = derived(scales, lambda scales: scales > 0)
        scaled = self._arithmetic.times_private(x, scales)
        opened = rounding.two_digits(self._session, COEFFICIENTS, scaled, FINEST_COEFFICIENT, asked)
        return derived(opened, lambda opened: opened / np.where(owned(asked), owned(scales), 1))

    def _open_positive(self, x: Shared, asked: Private[Bools]) -> Private[Bools]:
        """One that is not asked is replaced by -1."""
        masked = self._arithmetic.keep_rows(x, asked).minus(derived(asked, np.logical_not))
        is_negative = comparer_of(self._session).open_negative(VIF_LIMIT, masked, _PIVOTS)
        return derived(is_negative, lambda is_negative: ~is_negative & owned(asked))

    def _squares(self, x: Shared) -> Shared:
        return self._arithmetic.truncate(self._arithmetic.squares(x))


def traffic(columns: int, own_columns: int, selections: int, models: int, rounds: int) -> int:
    """About the bytes of so many selections of so many rounds, and of opening the models."""
    rounds = min(rounds, columns)
    # A column's circuits and products take about 15 kB a round, and a rounded number 66 kB.
    each_round = columns * (15_000 + 16 * (columns + rounds))
    rounded = (selections * rounds + models * (columns + own_columns)) * 66_000
    if columns > _WIDE:
        swept = triple.traffic(columns, _TRIPLE_ROUNDS, rounds)
    else:
        swept = rounds * rounds // 2 * TRANSFERS * (2 * columns + 32)
    matrix = exact_product.traffic(columns, columns, own_columns)
    matrix += 2 * TRANSFERS * columns * own_columns  # its noise
    return matrix + selections * (rounds * each_round + swept) + rounded
