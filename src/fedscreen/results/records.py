"""What a job returns. These types are the schema of `result.json`; a value not computed is null."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from fedscreen.config.limits import MAX_LEVEL
from fedscreen.config.settings import Baseline, Cuts, MatchKind, Output, Role
from fedscreen.results.notes import Input

FORMAT = 1
SHORTLIST = 0.9  # of the final χ²
Level = Annotated[str, msgspec.Meta(max_length=MAX_LEVEL)]
JobName = Literal["screen", "evaluate", "stability"]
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
]
BinKind = Literal["value", "other", "special", "missing"]
BinRule = Literal["final", "cuts", "values", "levels"]  # "final" bins are never merged
Band = Literal["stable", "watch", "shifted", "small-sample"]
Mark = Literal["keep", "coarse", "possible-leak", "exactly-collinear", "vif-over", "needs-new-job"]
Figure = Literal["vif", "vif_local", "vif_final"]
Omission = Literal["date", "identifier", "unnamed", "unsupported", "absent"]
Unassessed = Literal["support", "levels", "text", "width", "precision", "new-job"]
FeedAlarm = Literal["stale", "small", "undated", "future"]
Unanswered = Literal["absent", "other-type"]
ShiftCode = Literal[
    "blanks-rose", "blanks-fell", "unseen-levels", "unseen-values", "down", "up", "bin", "emptied"
]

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
UNANSWERED: dict[Unanswered, str] = {
    "absent": "the participant lacks this column, or does not offer it",
    "other-type": "one side holds this column as numbers and the other as text",
}
NO_PERIODS: dict[Baseline, str] = {
    "fixed": "none of the participant's periods has enough rows",
    "same-period": "the two sides have no period in common with enough rows",
}
FEED_ALARMS: dict[FeedAlarm, str] = {
    "stale": "the feed is stale, and brings no new period",
    "small": "the latest rows are too small a sample for a verdict",
    "undated": "many rows are undated",
    "future": "rows are dated in the future",
}
SHIFTS: dict[ShiftCode, str] = {
    "blanks-rose": "blanks rose from {before:.0%} to {after:.0%}",
    "blanks-fell": "blanks fell from {before:.0%} to {after:.0%}",
    "unseen-levels": "{after:.0%} are unseen levels",
    "unseen-values": "{after:.0%} are unseen values",
    "down": "values moved down",
    "up": "values moved up",
    "bin": "{bin} went from {before:.0%} to {after:.0%}",
    "emptied": "{bin} went from {before:.0%} to almost no rows",
}


class Traffic(Struct):
    sent: int = 0
    received: int = 0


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


class FineBin(Struct):
    label: str
    kind: BinKind
    definition: Extent | None
    counts: list[list[int]]  # for each period and then the undated: good, bad and any unlabelled
    totals: list[int] | None = None  # the goods and bads behind IV, or with no label all rows
    noisy: Noisy | None = None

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
    fine_rule: BinRule | None = None
    fine_bins: list[FineBin] | None = None
    chance_tests: ChanceTests | UnsetType = UNSET  # only from fitting until selection


class VifDrop(Struct):
    """One round of the VIF step: the feature that went."""

    name: str
    party: Role
    vif: float
    instead_of: str | None = None  # the worst, if this one went for its lower IV
    worst_vif: float | None = None  # that one's


class MatchRate(Struct):
    rows: int
    matched: int
    rate: float


class Cover(Struct):
    """In people. The participant learnt that the matched ones are among the covered ones."""

    participant: int
    covered: int
    initiator: int
    matched: int
    ratio: float  # covered, for each of the initiator's


class Match(Struct):
    overall: MatchRate
    participant_rows: int
    by_period: dict[str, MatchRate] | None = None
    by_label: dict[str, MatchRate] | None = None
    bad_rate_matched: float | None = None
    bad_rate_unmatched: float | None = None
    kind: MatchKind = "shared"
    cover: Cover | None = None
    rate_fall: float | None = None  # the lowest later period's over the first's, if surely by half


class Correlations(Struct):
    names: list[str]
    parties: list[Role]
    matrix: list[list[float]]


class Uplift(Struct):
    """Adjusted R² of the label on the initiator's kept features, then on all kept features."""

    initiator: float
    joint: float


class Leverage(Struct):
    """Rows, or values, that release 0.1 counted as missing. No job does that now."""

    initiator: int = 0
    participant: int = 0


class Run(Struct, kw_only=True):
    """What every result says of how it came about."""

    format: int = FORMAT
    version: str = ""
    finished: str = ""
    job_id: str = ""
    peer_fingerprint: str = ""
    peer_name: str | None = None
    is_rehearsal: bool = False
    settings: dict[str, Any] = {}
    input: Input | None = None
    disclosed: list[Output] = []
    learnt: list[str] = []
    left_out: list[LeftOut] = []
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    noise: float = 0  # the deviation on each of the participant's counts
    promise: int | None = None  # the most times in 100 that a guess between two values is right


class Screening(Run, tag_field="job", tag="screen", kw_only=True):
    matched_rows: int
    features: list[Feature]
    steps: list[VifDrop] = []
    match: Match | None = None
    base_period: str | None = None
    period_rows: dict[str, int] | None = None
    correlations: Correlations | None = None
    vif_ceiling: int | None = None
    loss_history: list[list[float]] | None = None  # one list of rounds for each fit
    unmatched_periods: list[str] = []
    reselection: "Reselection | None" = None
    people: int | None = None  # in the initiator's file
    rows_set_aside: int = 0  # further rows of those people
    # Only earlier releases wrote these.
    leverage: Leverage | UnsetType = UNSET
    adjusted_r2: Uplift | UnsetType | None = UNSET


class Reselection(Struct):
    """Of a result that `select` made."""

    holds: list[Figure]  # the job's VIFs that are still those of this selection
    job: Screening  # as it ended, less its fine bins
    cuts: Cuts | None = None


class Performance(Struct):
    """On the held-out rows."""

    auc: float
    auc_matched: float | None  # with features, only under `--exact`
    ks: float | None  # with noise, this and the next two are only for the headline's model
    roc: list[tuple[float, float]]  # the shares of goods and of bads that a cut-off refuses
    bad_rates: list[float]  # among those approved, at 5%, 10% ... 100% approval


class Rise(Struct):
    """In held-out AUC, with its 95% bounds."""

    gain: float
    low: float
    high: float

    @property
    def is_shown(self) -> bool:
        return round(self.low, 3) > 0


class Model(Performance):
    features: list[str]  # the participant's, in order of entry
    gain: float  # over the own model, as are its bounds
    low: float
    high: float
    beyond_match: Rise | None = None

    @property
    def is_shown(self) -> bool:
        return Rise(self.gain, self.low, self.high).is_shown


class Gain(Struct):
    baseline: Performance  # the initiator's own model
    models: list[Model]
    match: Model | None = None  # the own model, refitted with who matched; not in release 0.2
    training_auc: float | None = None  # the own model's
    is_overfitted: bool = False  # whether that is far above its held-out AUC
    auc_error: float = 0  # the deviation that noise gives the headline's AUC
    has_blank_rows: bool = False  # whether the models have a column for rows with no value at all


class Holdout(Struct):
    rule: str
    rows: int
    bads: int
    fingerprint: str  # of the held-out people and their labels
    matched: int = 0
    matched_bads: int = 0
    periods: list[str] = []  # of those in `period_rows`, the ones out of time


class Evaluation(Screening, tag="evaluate", kw_only=True):
    gain: Gain
    holdout: Holdout


class Shift(Struct):
    """The likely cause of a PSI, and the bin whose share says most of it."""

    code: ShiftCode
    text: str
    bin: str
    before: float
    after: float


class Drift(Struct):
    """What `stability` found of one feature of the reference sample."""

    name: str
    psi: float | None = None
    periods: dict[str, float] | None = None
    reason: str | None = None
    kind: Kind = "number"
    band: Band | None = None
    period_bands: dict[str, Band] | None = None
    marks: list[Mark] = []
    bins: list[Bin] = []  # of the reference sample
    reason_code: Unanswered | None = None
    cause: Shift | None = None  # in the latest period
    psi_error: float | None = None  # the deviation that noise gives it, as for the next
    period_errors: dict[str, float] | None = None

    @property
    def is_explained(self) -> bool:
        return any(each.psi_part is not None for each in self.bins)

    def shares(self, period: str | None) -> list[float | None] | None:
        """The participant's share of rows in each bin, if it gave them."""
        found = [(b.actual_by_period or {}).get(period) if period else b.actual for b in self.bins]
        return found if any(found) else None


class Stability(Run, tag_field="job", tag="stability", kw_only=True):
    features: list[Drift]
    periods: list[str] = []
    small_periods: list[str] = []
    small_sample: bool = False
    periods_reason: str | None = None
    periods_reason_code: Baseline | None = None
    latest_period: str | None = None  # with none, the whole sample is the latest
    alarms: list[str] = []  # the features that `--fail-on` names
    history_fault: str | None = None
    feed_alarms: list[FeedAlarm] = []
    unanswered_periods: list[str] = []  # with some rows, but too few for any PSI
    future_periods: list[str] = []

    def latest_with_a_verdict(self) -> str | None:
        """The last period with enough rows, or else the last. One in the future never leads."""
        begun = [period for period in self.periods if period not in self.future_periods]
        judged = [period for period in begun if period not in self.small_periods]
        return max(judged or begun, default=None)

    def latest_psi(self, drift: Drift) -> float | None:
        return (drift.periods or {}).get(self.latest_period) if self.latest_period else drift.psi

    def latest_psi_error(self, drift: Drift) -> float | None:
        return (drift.period_errors or {}).get(self.latest_period or "", drift.psi_error)

    def latest_band(self, drift: Drift) -> Band | None:
        """None if it is not there to compare, now or in that period."""
        if drift.band is None or self.latest_period is None:
            return drift.band
        return (drift.period_bands or {}).get(self.latest_period)


class Vendor(Struct):
    name: str
    offered: int
    leading: Model | None  # the one in its report's headline
    gain: Gain
    holdout: Holdout
    finished: str


class Comparison(Run, tag_field="job", tag="compare", kw_only=True):
    vendors: list[Vendor]


class LatestDrift(Struct):
    """One feature in a partner's latest period."""

    name: str
    psi: float | None
    psi_error: float | None
    band: Band | None  # None if it was not there to compare
    cause: Shift | None
    reason_code: Unanswered | None


class Monitored(Struct):
    name: str
    period: str | None  # the latest; None if the job was not by period
    finished: str
    feed_alarms: list[FeedAlarm]
    alarms: list[str]
    features: list[LatestDrift]


class Overview(Run, tag_field="job", tag="overview", kw_only=True):
    """What `compare` makes of results of `stability`."""

    partners: list[Monitored]


Finished = Screening | Evaluation | Stability | Comparison | Overview


class Answered(Struct):
    """The participant's view of a job."""

    job: JobName
    disclosed: list[str]
    kept: list[str] | None  # its own features that the initiator kept, if it chose to tell


def headline_size(added: Sequence[float], sizes: Sequence[int]) -> int:
    """The smallest of these model sizes with nearly all the χ² that the features added.

    The held-out rows have no say, since a model chosen on them would be flattered.
    """
    enough = (size for size in sizes if sum(added[:size]) >= SHORTLIST * sum(added) - 1e-9)
    return min(enough, default=max(sizes))


def qualified_names(features: Sequence[tuple[str, Role]]) -> list[str]:
    """Names that tell the features apart: `participant:NAME` where both sides use NAME."""
    ours = {name for name, party in features if party == "initiator"}
    return [
        f"participant:{name}" if party == "participant" and name in ours else name
        for name, party in features
    ]
