"""What a job returns. These types are the schema of `result.json`; a value not computed is null."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from fedscreen.config.settings import Baseline, Cuts, MatchKind, Output, Role
from fedscreen.results.drift import Band, Drift, FeedAlarm, Monitored
from fedscreen.results.features import Feature, LeftOut
from fedscreen.results.gain import Gain, Holdout, Model, Value
from fedscreen.results.notes import Input

FORMAT = 1
JobName = Literal["screen", "evaluate", "stability"]
Figure = Literal["vif", "vif_local", "vif_final"]


class Traffic(Struct):
    sent: int = 0
    received: int = 0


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


class Evaluation(Screening, tag="evaluate", kw_only=True):
    gain: Gain
    holdout: Holdout
    value: Value | None = None  # of the headline's model, under `--approval`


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
    value: Value | None = None
    possible_leaks: list[str] = []  # among the features chosen
    match_rate_fall: float | None = None


class Comparison(Run, tag_field="job", tag="compare", kw_only=True):
    vendors: list[Vendor]


class Overview(Run, tag_field="job", tag="overview", kw_only=True):
    """What `compare` makes of results of `stability`."""

    partners: list[Monitored]


Finished = Screening | Evaluation | Stability | Comparison | Overview


class Answered(Struct):
    """The participant's view of a job."""

    job: JobName
    disclosed: list[str]
    kept: list[str] | None  # its own features that the initiator kept, if it chose to tell
