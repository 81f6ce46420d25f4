"""Gains in AUC as rows of tables: of a model, a bundle or a segment."""

import math
from collections.abc import Sequence
from itertools import permutations
from statistics import NormalDist

from msgspec.structs import asdict

from fedscreen.report.contents import BADS, HELD_OUT_IV, ROWS
from fedscreen.report.table import Field, Row, Style, Table, field
from fedscreen.report.words import Word
from fedscreen.results.gain import Model, Segment
from fedscreen.stats import roc

_CHANCE = 0.05  # of naming a difference where there is none


def interval(style: Style, prefix: str = "") -> list[Field]:
    return [field(f"{prefix}low", "95% from", style), field(f"{prefix}high", "95% to", style)]


AUC = field("auc", "AUC", "3")
GINI = field("gini", "Gini", "3")
KS = field("ks", "KS", "3")
SIZE = field("size", "Features used", "count")
RULE = field("rule", "Chosen by")
MATCH_RATE = field("match_rate", "Match rate", "percent")
IVS = [field("iv", "Training IV", "3"), HELD_OUT_IV]
GAIN_FIELDS = [field("gain", "AUC gain", "3"), *interval("3")]
MODEL_FIELDS = [
    AUC,
    GINI,
    *GAIN_FIELDS,
    field("auc_matched", "AUC where matched", "3"),
    KS,
    field("beyond_match", "Beyond the match", "3"),
    *interval("3", prefix="beyond_"),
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


def clearest_difference(segments: Sequence[Segment]) -> tuple[Segment, Segment] | None:
    """The higher and the lower, if they differ by more than the luckiest of all the pairs would."""

    def deviations_apart(pair: tuple[Segment, Segment]) -> float:
        errors = (((each.high or 0) - (each.low or 0)) / (2 * roc.Z) for each in pair)
        return ((pair[0].gain or 0) - (pair[1].gain or 0)) / (math.hypot(*errors) or math.inf)

    pairs = list(permutations(segments, 2))
    clearest = max(pairs, key=deviations_apart)
    bar = NormalDist().inv_cdf(1 - _CHANCE / len(pairs))
    return clearest if deviations_apart(clearest) > bar else None


def segment_table(title: str, name: Field, segments: Sequence[Segment]) -> Table:
    fields = [
        name,
        ROWS,
        BADS,
        MATCH_RATE,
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
