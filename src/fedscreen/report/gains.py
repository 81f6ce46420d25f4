"""Gains in AUC as rows of tables: of a model, a bundle or a segment."""

from collections.abc import Sequence

from msgspec.structs import asdict

from fedscreen.report.contents import BADS, ROWS
from fedscreen.report.table import Field, Row, Table, field
from fedscreen.report.words import Word
from fedscreen.results.gain import Model, Segment

AUC = field("auc", "AUC", "3")
GINI = field("gini", "Gini", "3")
KS = field("ks", "KS", "3")
SIZE = field("size", "Features used", "count")
RULE = field("rule", "Chosen by")
GAIN_FIELDS = [
    field("gain", "AUC gain", "3"),
    field("low", "95% from", "3"),
    field("high", "95% to", "3"),
]
MODEL_FIELDS = [
    AUC,
    GINI,
    *GAIN_FIELDS,
    field("auc_matched", "AUC where matched", "3"),
    KS,
    field("beyond_match", "Beyond the match", "3"),
    field("beyond_low", "95% from", "3"),
    field("beyond_high", "95% to", "3"),
]


def gini(auc: float) -> float:
    return round(2 * auc - 1, 6)


def bought(model: Model) -> list[str]:
    """Its features in order of entry, under their owner's names for them."""
    return [name.removeprefix("participant:") for name in model.features]


def model_row(model: Model) -> Row:
    """For `MODEL_FIELDS`. An interval that would print with no width is blank."""
    row = {key: getattr(model, key) for key in ("auc", "auc_matched", "ks", "gain")}
    row |= {
        "size": len(model.features),
        "features": ", ".join(bought(model)) or Word("none entered"),
        "gini": gini(model.auc),
    }
    if round(model.low, 3) != round(model.high, 3):
        row |= {"low": model.low, "high": model.high}
    if model.features and (beyond := model.beyond_match):
        row["beyond_match"] = beyond.gain
        if round(beyond.low, 3) != round(beyond.high, 3):
            row |= {"beyond_low": beyond.low, "beyond_high": beyond.high}
    return row


def segment_table(title: str, name: Field, segments: Sequence[Segment]) -> Table:
    fields = [
        name,
        ROWS,
        BADS,
        field("match_rate", "Match rate", "percent"),
        field("baseline_auc", "Your AUC", "3"),
        AUC,
        GINI,
        *GAIN_FIELDS,
        field("marks", "Notes"),
    ]
    return Table.of(title, fields, map(_segment_row, segments))


def _segment_row(segment: Segment) -> Row:
    row = asdict(segment) | {"match_rate": segment.matched / segment.rows if segment.rows else None}
    if segment.auc is None:
        return row | {"marks": Word("too few to measure")}
    return row | {"gini": gini(segment.auc)}
