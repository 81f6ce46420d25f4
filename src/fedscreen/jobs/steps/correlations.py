"""What the initiator does with a correlation matrix that it holds in the clear."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedscreen.model.arrays import Floats
from fedscreen.model.records import Correlations, Feature, Screening, Uplift
from fedscreen.model.settings import Job
from fedscreen.protocols.elimination import Layout, Outcome
from fedscreen.stats import selection, vif


def select(
    joint: Floats, layout: Layout, members: list[Feature], job: Job, result: Screening
) -> Outcome:
    """`joint` may hold the label, between the initiator's columns and the participant's."""
    split = layout.width("initiator")
    has_label = len(joint) > split + layout.width("participant")
    if has_label:
        order = [*range(split), *range(split + 1, len(joint)), split]
        joint = joint[np.ix_(order, order)]
    blocks = layout.blocks()
    numbers = {f: blocks[f][0] for f in sorted(blocks) if members[f].kind == "number"}
    places = list(numbers.values())
    result.correlations = Correlations(
        [members[f].name for f in numbers],
        [members[f].party for f in numbers],
        joint[np.ix_(places, places)].clip(-1, 1).round(9).tolist(),
    )
    if job.max_correlation is not None:
        dropped = selection.decorrelate(joint, numbers, members, job.max_correlation)
        for loser, (partner, strength) in dropped.items():
            members[loser].drop("correlation", strength, job.max_correlation)
            members[loser].correlated_with = members[partner].name
            del blocks[loser]
    outcome = eliminate(joint, blocks, members, job.max_vif)
    if has_label:
        kept = [column for f in outcome.elimination.final for column in blocks[f]]
        result.adjusted_r2 = Uplift(
            *(
                vif.adjusted_r2(joint, len(joint) - 1, columns, result.matched_rows)
                for columns in ([column for column in kept if column < split], kept)
            )
        )
    return outcome


def eliminate(
    matrix: Floats, blocks: Mapping[int, Sequence[int]], members: list[Feature], limit: float
) -> Outcome:
    local: dict[int, float] = {}
    for party in ("initiator", "participant"):
        local |= vif.plain_vifs(
            matrix, {f: b for f, b in blocks.items() if members[f].party == party}
        )
    swept = vif.SweptVifs(vif.PlainSweep(matrix), blocks)
    return Outcome(selection.eliminate(swept, members, limit), local, swept.df)
