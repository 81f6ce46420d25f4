"""What a result says of one feature: its bins, its statistics and the verdict on it."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from fedscreen.config.limits import MAX_LEVEL
from fedscreen.config.settings import Role

Level = Annotated[str, msgspec.Meta(max_length=MAX_LEVEL)]
Kind = Literal["number", "text"]
Reason = Literal[
    "constant",
    "iv",
    "noise",
    "psi",
    "coverage",
    "reversed",
    "width",
    "correlation",
    "vif",
    "support",
    "no-gain",
    "little-gain",
]
BinKind = Literal["value", "other", "special", "missing"]
BinRule = Literal["final", "cuts", "values", "levels"]  # "final" bins are never merged
Mark = Literal["keep", "coarse", "possible-leak", "exactly-collinear", "vif-over", "needs-new-job"]
Omission = Literal["date", "identifier", "unnamed", "unsupported", "absent"]
Unassessed = Literal["support", "levels", "text", "width", "precision", "new-job"]
OMISSIONS: dict[Omission, str] = {
    "date": "dates",
    "identifier": "looks like an identifier",
    "unnamed": "has no name",
    "unsupported": "neither numbers nor text",
    "absent": "listed, but no longer in the file",
}
UNASSESSED: dict[Unassessed, str] = {
    "support": "too few rows differ from its commonest value (support guard)",
    "levels": "fewer than two of its levels have enough rows (support guard)",
    "width": "the VIF step has no room for it",
    "precision": "the matched rows hold too little of its variation for fixed point to measure",
    "new-job": "it did not enter the VIF step of the job",
    "text": "the regression method does not assess text",
}


class LeftOut(Struct):
    name: str
    party: Role
    reason: Omission


class Extent(Struct):
    """What a bin holds: the numbers in (low, high], one number or code, or some levels."""

    low: float | None = None
    high: float | None = None
    value: float | None = None
    level: Level | None = None
    levels: list[Level] | None = None

    @property
    def named_levels(self) -> list[str]:
        return self.levels or ([] if self.level is None else [self.level])

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest number that it holds."""
        if self.value is not None:
            return self.value, self.value
        lowest = -math.inf if self.low is None else math.nextafter(self.low, math.inf)
        return lowest, math.inf if self.high is None else self.high


class Bin(Struct):
    label: str
    kind: BinKind
    rows: int
    bads: int | None = None
    goods: int | None = None
    bad_rate: float | None = None
    woe: float | None = None
    iv: float | None = None
    lift: float | None = None
    definition: Extent | None = None
    rows_by_period: list[int] | None = None  # in the order of `period_rows`
    fine: list[int] | None = None  # its parts, by their positions among the feature's fine bins
    bads_holdout: int | None = None
    goods_holdout: int | None = None
    # Under `drift-bins`. A share is null where the bin has only a few rows.
    actual: float | None = None  # in a job with no periods
    actual_by_period: dict[str, float | None] | None = None
    expected: float | None = None  # in the latest period, as is the next
    psi_part: float | None = None


class Noisy(Struct):
    """A fine bin's counts before any was raised to zero. `select` works from these."""

    totals: list[int]
    by_period: list[list[int]]
    variances: tuple[float, float]  # of the noise on each of the former, and of the latter


class Stray(Struct):
    """One of its owner's bins that was too small to stand, and is counted in another."""

    kind: BinKind
    definition: Extent | None
    has_rows: bool  # false for a code that had none, or whose count is only noise


class FineBin(Struct):
    label: str
    kind: BinKind
    definition: Extent | None
    counts: list[list[int]]  # for each period and then the undated: good, bad and any unlabelled
    totals: list[int] | None = None  # the goods and bads behind IV, or with no label all rows
    noisy: Noisy | None = None
    strays: list[Stray] = []

    @property
    def counted_once(self) -> list[int]:
        """Release 0.2 stored no totals, which were then the sum of the counts."""
        return self.totals or [sum(rows) for rows in zip(*self.counts, strict=True)][:2]


class Entered(Struct):
    """How one of the participant's features entered the model."""

    rank: int
    chi2: float  # to two digits
    share: float | None = None  # of the χ² of all that entered
    coefficient: float | UnsetType | None = UNSET  # only release 0.2 wrote it


class ChanceTests(Struct):
    """What selection needs of a feature, and `select` works out again from its fine bins."""

    psi: float = 0  # the highest that is beyond chance and noise
    reversal: float | None = None  # the lowest IV of a period, if it is surely negative
    freedom: float = 1  # the χ² that its bins would give a random column, on average


class Feature(Struct):
    """The one record of a feature. Fitting and the VIF step fill it in, and selection judges it."""

    name: str
    party: Role
    kind: Kind = "number"

    # The verdict.
    kept: bool = True
    reason: Reason | None = None
    value: float | None = None  # what it was dropped for
    limit: float | None = None  # and the limit that this broke
    correlated_with: str | None = None
    collinear_with: str | None = None
    not_assessed: str | None = None  # why it was kept with no VIF
    not_assessed_code: Unassessed | None = None
    marks: list[Mark] = []

    # Beside the other features.
    vif: float | None = None
    vif_local: float | None = None
    vif_final: float | None = None
    vif_digits: int | None = None
    df: int | None = None
    own_vif_stood_in: bool = False
    entry: Entered | None = None

    # Alone. An error is the deviation that noise gives the figure.
    is_constant: bool = False
    coverage: float | None = None
    iv: float | None = None
    iv_error: float | None = None
    iv_noise: float | None = None  # the IV that a random column would show
    noise_p: float | None = None
    ks: float | None = None
    auc: float | None = None
    lift: float | None = None

    # Over time, and on the held-out rows.
    psi: float | None = None  # the worst
    psi_error: float | None = None
    periods: dict[str, float] | None = None  # the PSI of each, against the first
    iv_by_period: dict[str, float] | None = None
    coverage_by_period: dict[str, float] | None = None  # among the matched rows
    filled_by_period: dict[str, float] | None = None  # among all the initiator's rows
    coverage_fall: float | None = None  # the lowest of those over the first, if surely by half
    iv_holdout: float | None = None
    psi_holdout: float | None = None
    coverage_holdout: float | None = None

    bins: list[Bin] | None = None
    missing_words: tuple[str, ...] | None = None  # that its owner declared, if that is known
    fine_rule: BinRule | None = None
    fine_bins: list[FineBin] | None = None
    chance_tests: ChanceTests | UnsetType = UNSET  # only from fitting until selection


def qualified_names(features: Sequence[tuple[str, Role]]) -> list[str]:
    """Names that tell the features apart: `participant:NAME` where both sides use NAME."""
    ours = {name for name, party in features if party == "initiator"}
    return [
        f"participant:{name}" if party == "participant" and name in ours else name
        for name, party in features
    ]
