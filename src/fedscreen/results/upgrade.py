"""Fills in the keys that a result stored by an earlier release lacks. Nothing stored is changed."""

import re
from collections.abc import Mapping
from typing import TypeVar

from fedscreen.results.drift import NO_PERIODS, UNANSWERED
from fedscreen.results.features import UNASSESSED
from fedscreen.results.notes import NOTES, Input, Note
from fedscreen.results.records import (
    Comparison,
    Evaluation,
    Finished,
    Overview,
    Screening,
    Stability,
)

Code = TypeVar("Code")


def upgrade(record: Finished) -> None:
    if record.input:
        upgrade_notes(record.input)
    if isinstance(record, Stability) and not record.job_id:
        record.latest_period = record.latest_with_a_verdict()
    if isinstance(record, Evaluation):
        entries = [feature.entry for feature in record.features if feature.entry]
        for entry in entries:
            entry.share = round(entry.chi2 / sum(other.chi2 for other in entries), 2)
    if record.learnt or isinstance(record, Comparison | Overview):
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


def upgrade_notes(summary: Input) -> None:
    """Earlier releases stored the notes on a file only in English."""
    if not summary.coded_notes:
        summary.coded_notes = [_coded_note(sentence) for sentence in summary.notes]


def _coded_note(sentence: str) -> Note:
    for code, form in NOTES.items():
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.*)", re.escape(form))
        if found := re.fullmatch(pattern, sentence):
            return Note(code, found.groupdict())
    return Note("verbatim", {"text": sentence})


def _code(sentences: Mapping[Code, str], stored: str | None) -> Code | None:
    return next((code for code, sentence in sentences.items() if sentence == stored), None)
