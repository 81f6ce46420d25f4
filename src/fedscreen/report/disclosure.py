"""What each side learns from each output, in the words of the reports."""

from fedscreen.model.records import Screening, Stability

_NOTHING = "Nothing more."
# Output: what the initiator learns, and what the participant learns.
LEARNT = {
    "matched-ids": (
        "Which IDs matched. The participant's row count, column names and types, coverage, "
        "and why a column was left out.",
        "Which IDs matched. The initiator's row and column counts. Which of its own features "
        "entered each step and were kept.",
    ),
    "vif": (
        "The VIFs after each step, and text features' blocks of the inverse, to 0.001. Each "
        "pivot, to 1%. The participant's local VIFs and dummy counts.",
        "The sweep order and block sizes. Which positions were dependent or dropped, in order.",
    ),
    "correlation": ("Every correlation between the columns that were assessed.", _NOTHING),
    "regression": ("Every correlation and VIF.", "Every correlation and VIF."),
    "bin-counts": (
        "Rows per bin of each participant feature, by label and by period.",
        "The number of groups counted. No label, date or WOE.",
    ),
    "bin-edges": ("The participant's cut points, special codes and level names.", _NOTHING),
    "stability": (
        "One PSI per feature and period. Which periods were answered, and which are small.",
        "Feature names, cut points and level names; with the same-period baseline, the "
        "initiator's periods. No count and no result.",
    ),
}


def outputs(record: Screening | Stability) -> list[str]:
    return [*(["matched-ids"] if isinstance(record, Screening) else []), *record.disclosed]
