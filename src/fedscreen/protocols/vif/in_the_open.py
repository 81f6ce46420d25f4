"""The `open` method: the initiator gets every correlation, and selects in the clear."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.errors import ProtocolError
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.protocols.vif.method import Columns, Layout, VifMethod, ranges
from fedscreen.results.measurements import Collinearity
from fedscreen.stats import selection, vif
from fedscreen.stats.selection import VifRules

_STAGE = "Encrypted product"


class Open(VifMethod):
    """Exact, and gives rows away: see the security model."""

    def traffic(self, offered: Layout, rows: int) -> tuple[int, int]:
        """One product, and the participant's own correlations."""
        ours, theirs = offered.width("initiator"), offered.width("participant")
        total = product.traffic(min(ours, theirs), max(ours, theirs), rows) + 8 * theirs**2
        return total, total

    def initiate(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        texts: Collection[int],
    ) -> Collinearity:
        """Learns every correlation."""
        joint = _receive_correlations(session, ours, layout.width("participant"))
        blocks = {f: block for f, block in layout.blocks().items() if f in rules.passed}
        numbers = {f: blocks[f][0] for f in sorted(blocks) if f not in texts}
        places = list(numbers.values())
        shown = joint[np.ix_(places, places)].clip(-1, 1).round(9).tolist()
        correlated = selection.decorrelate(joint, numbers, rules)
        found = in_the_clear(joint, layout, replace(rules, passed=rules.passed - correlated.keys()))
        correlations = dict(zip(numbers, shown, strict=True))
        return replace(found, correlated=correlated, correlations=correlations)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        """Gives up every correlation of our columns, and learns nothing."""
        if layout.initiator and layout.participant:
            their_width = layout.width("initiator")
            share = product.multiply(
                session, ours.matrix, their_width, product.CORRELATIONS, _STAGE
            )
            share.give(session, "rounded correlations")
        session.channel.send_array("own correlations", ours.gram)


def in_the_clear(joint: Floats, layout: Layout, rules: VifRules) -> Collinearity:
    """The same selection on a correlation matrix that one party has. It sends nothing."""
    blocks = {f: block for f, block in layout.blocks().items() if f in rules.passed}
    columns = [column for block in blocks.values() for column in block]
    joint = joint[np.ix_(columns, columns)]
    blocks = dict(zip(blocks, ranges(map(len, blocks.values())), strict=True))
    local: dict[int, float] = {}
    for side in (layout.initiator, layout.participant):
        local |= vif.plain_vifs(joint, {f: block for f, block in blocks.items() if f in side})
    return Collinearity(selection.eliminate(vif.PlainVifs(joint, blocks), rules), local)


def _receive_correlations(session: Session, ours: Columns, their_width: int) -> Floats:
    """The joint correlation matrix, our columns first."""
    cross = np.zeros((len(ours.gram), their_width))
    if cross.size:
        share = product.multiply(session, ours.matrix, their_width, product.CORRELATIONS, _STAGE)
        cross = share.take(session, "rounded correlations")
    theirs = session.channel.receive_array("own correlations", (their_width,) * 2, np.float64)
    joint = np.block([[ours.gram, cross], [cross.T, theirs]])
    if (
        np.any(np.abs(joint) > 1.001)
        or not np.allclose(joint, joint.T)
        or np.any(theirs.diagonal() < 0.999)
    ):
        raise ProtocolError("the correlations are impossible")
    return joint
