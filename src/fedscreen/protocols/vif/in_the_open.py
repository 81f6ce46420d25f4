"""The `open` method: the initiator gets every correlation, and selects in the clear.

It is exact, and gives rows away: see the security model.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.errors import ProtocolError
from fedscreen.link.steps import Step
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.protocols.matrix.layout import Columns, Layout, ranges
from fedscreen.protocols.vif.entry import Entered
from fedscreen.stats import stepwise, vif
from fedscreen.stats.stepwise import Collinearity, VifRules

_STAGE = "Encrypted product"
_OPENS = ("correlation",)
CROSS = Step(
    "rounded correlations", "participant", "Its share of every correlation across the sides", _OPENS
)
OWN = Step("own correlations", "participant", "Every correlation of its own columns", _OPENS)


def initiate(session: Session, entered: Entered, texts: Collection[int]) -> Collinearity:
    """Learns every correlation."""
    layout = entered.layout
    rules = entered.rules
    joint = _receive_correlations(session, entered.columns, layout.width("participant"))
    blocks = layout.blocks()
    column_of = {f: blocks[f][0] for f in sorted(rules.passed) if f not in texts}
    correlated = stepwise.decorrelate(joint, column_of, rules)
    found = in_the_clear(joint, layout, replace(rules, passed=rules.passed - correlated.keys()))
    columns = list(column_of.values())
    shown = joint[np.ix_(columns, columns)].clip(-1, 1).round(9).tolist()
    correlations = dict(zip(column_of, shown, strict=True))
    return replace(found, correlated=correlated, correlations=correlations)


def participate(session: Session, layout: Layout, ours: Columns) -> None:
    """Gives up every correlation of our columns, and learns nothing."""
    if layout.initiator and layout.participant:
        their_width = layout.width("initiator")
        share = product.multiply(session, ours.matrix, their_width, product.CORRELATIONS, _STAGE)
        share.give(session, CROSS)
    session.channel.send_array(OWN, ours.gram)


def traffic(offered: Layout, rows: int) -> tuple[int, int]:
    """The least and the most bytes, which are the same: one product, and its own correlations."""
    theirs = offered.width("participant")
    narrower, wider = sorted([offered.width("initiator"), theirs])
    total = product.traffic(narrower, wider, rows) + 8 * theirs**2
    return total, total


def in_the_clear(joint: Floats, layout: Layout, rules: VifRules) -> Collinearity:
    """The same selection on a correlation matrix that one party has. It sends nothing."""
    blocks = {f: block for f, block in layout.blocks().items() if f in rules.passed}
    columns = [column for block in blocks.values() for column in block]
    joint = joint[np.ix_(columns, columns)]
    blocks = dict(zip(blocks, ranges(map(len, blocks.values())), strict=True))
    local: dict[int, float] = {}
    for side in (layout.initiator, layout.participant):
        local |= vif.plain_vifs(joint, {f: block for f, block in blocks.items() if f in side})
    return Collinearity(stepwise.eliminate(vif.PlainVifs(joint, blocks), rules), local)


def _receive_correlations(session: Session, ours: Columns, their_width: int) -> Floats:
    """The joint correlation matrix, our columns first."""
    cross = np.zeros((len(ours.gram), their_width))
    if cross.size:
        share = product.multiply(session, ours.matrix, their_width, product.CORRELATIONS, _STAGE)
        cross = share.take(session, CROSS)
    theirs = session.channel.receive_array(OWN, (their_width,) * 2, np.float64)
    joint = np.block([[ours.gram, cross], [cross.T, theirs]])
    if (
        np.any(np.abs(joint) > 1.001)
        or not np.allclose(joint, joint.T)
        or np.any(theirs.diagonal() < 0.999)
    ):
        raise ProtocolError("the correlations are impossible")
    return joint
