"""What a result of `stability` says of one feature, and of the feed."""

from typing import Literal

from msgspec import Struct

from fedscreen.config.settings import Baseline
from fedscreen.results.features import Bin, Kind, Mark

Band = Literal["stable", "watch", "shifted", "small-sample"]
FeedAlarm = Literal["stale", "small", "undated", "future"]
Unanswered = Literal["absent", "other-type"]
ShiftCode = Literal[
    "blanks-rose", "blanks-fell", "unseen-levels", "unseen-values", "down", "up", "bin", "emptied"
]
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
