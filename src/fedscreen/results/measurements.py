"""What a job measures, and the rules that judge it. Features go by their place in the job's list.

All of it is immutable, so that selection can be a pure function of the two.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.config.settings import Role
from fedscreen.results.records import Bin, BinKind, BinRule, Extent, Kind, Reason


@dataclass(frozen=True)
class Power:
    """What a feature's bins say of the label."""

    iv: float
    iv_noise: float
    ks: float
    auc: float
    lift: float
    iv_error: float = 0


class Psi(NamedTuple):
    value: float
    error: float = 0  # the deviation that noise gives it
    bar: float = 0  # which it must pass to be more than noise


@dataclass(frozen=True, eq=False)
class Fine:
    """A feature's counts, before any bins are merged. With noise, some may be negative."""

    rule: BinRule
    kinds: tuple[BinKind, ...]
    extents: tuple[Extent | None, ...]
    totals: Ints  # good and bad, or with no label all × bins
    by_period: Ints  # periods × those and any unlabelled × bins
    periods: Sequence[str]
    training_periods: int  # the rest are out of time
    is_coarse: bool
    variances: Floats  # of the noise on one count: in the totals, and by period × bins
    held: Ints | None = None  # the held-out goods and bads × bins

    @property
    def has_label(self) -> bool:
        return len(self.totals) > 1

    @property
    def is_value(self) -> Bools:
        return np.isin(self.kinds, ("value", "other"))


@dataclass(frozen=True)
class Measured:
    """One feature, looked at alone."""

    name: str
    party: Role
    kind: Kind = "number"
    is_constant: bool = False
    coverage: float = 1.0
    bins: tuple[Bin, ...] = ()
    is_coarse: bool = False
    power: Power | None = None
    psi_by_period: Mapping[str, float] | None = None
    coverage_by_period: Mapping[str, float] | None = None
    fine: Fine | None = None
    merged_bin_of: Ints | None = None  # each fine bin's place among the bins
    noise_p: float | None = None
    iv_by_period: Mapping[str, float] | None = None
    reversal: float | None = None  # the lowest of those, if it is surely negative
    filled_by_period: Mapping[str, float] | None = None
    coverage_fall: float | None = None  # of those, as a ratio, if it is surely by half
    iv_holdout: float | None = None
    psi_holdout: float | None = None
    coverage_holdout: float | None = None
    psis: tuple[Psi, ...] = ()  # of each period, and of the held-out rows
    freedom: float = 1  # the χ² that its bins would give a random column, on average

    @property
    def iv(self) -> float | None:
        return self.power.iv if self.power else None


@dataclass(frozen=True)
class Rules:
    min_iv: float
    max_psi: float
    max_vif: float
    max_correlation: float | None
    keep: frozenset[int]


@dataclass(frozen=True)
class Drop:
    reason: Reason
    value: float | None = None
    limit: float | None = None
    partner: int | None = None


@dataclass(frozen=True)
class VifStep:
    feature: int
    vif: float
    companion: int | None  # the feature that explains most of it
    instead_of: int | None = None  # the worst, if this one went for its lower IV
    worst_vif: float | None = None  # that one's


@dataclass(frozen=True)
class Elimination:
    """An infinite VIF is one that opened only as over the ceiling."""

    first: Mapping[int, float] = field(default_factory=dict)
    steps: Sequence[VifStep] = ()
    final: Mapping[int, float] = field(default_factory=dict)
    df: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Collinearity:
    """What a VIF method gives the initiator."""

    elimination: Elimination
    local: Mapping[int, float]
    digits: Mapping[int, int] = field(default_factory=dict)  # none where a VIF is exact
    ceiling: int | None = None
    own_stood_in: frozenset[int] = frozenset()  # features whose own VIF stood for a joint one
    correlated: Mapping[int, Drop] = field(default_factory=dict)
    correlations: Mapping[int, list[float]] | None = None  # a row for each number feature
    loss_history: list[list[float]] | None = None
