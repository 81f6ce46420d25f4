"""Fills in the keys that a result stored by an earlier release lacks. Nothing stored is changed."""

from collections.abc import Mapping
from typing import TypeVar

from fedscreen.results.records import (
    NO_PERIODS,
    UNANSWERED,
    UNASSESSED,
    Comparison,
    Evaluation,
    Finished,
    Screening,
    Stability,
)

Code = TypeVar("Code")


def upgrade(record: Finished) -> None:
    if isinstance(record, Stability) and not record.job_id:
        record.latest_period = record.latest_with_a_verdict()
    if isinstance(record, Evaluation):
        entries = [feature.entry for feature in record.features if feature.entry]
        for entry in entries:
            entry.share = round(entry.chi2 / sum(other.chi2 for other in entries), 2)
    if record.learnt or isinstance(record, Comparison):
        return
    if isinstance(record, Screening):
        record.learnt = ["matched-ids", *record.disclosed, "screen-0.1"]
        for feature in record.features:
            feature.not_assessed_code = _code(UNASSESSED, feature.not_assessed)
    else:
        record.learnt = [*record.disclosed, "stability-0.1"]
        record.periods_reason_code = _code(NO_PERIODS, record.periods_reason)
        for drift in record.features:
            drift.reason_code = _code(UNANSWERED, drift.reason)


def _code(sentences: Mapping[Code, str], stored: str | None) -> Code | None:
    return next((code for code, sentence in sentences.items() if sentence == stored), None)
