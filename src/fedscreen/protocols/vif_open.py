"""The `open` method: the initiator gets every correlation, and eliminates in the clear."""

import numpy as np

from fedscreen.model.arrays import Floats
from fedscreen.model.errors import ProtocolError
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.protocols.elimination import Columns

_STAGE = "Encrypted product"


def initiate(session: Session, ours: Columns, their_width: int) -> Floats:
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


def participate(session: Session, ours: Columns, their_width: int) -> None:
    if their_width and ours.widths:
        share = product.multiply(session, ours.matrix, their_width, product.CORRELATIONS, _STAGE)
        share.give(session, "rounded correlations")
    session.channel.send_array("own correlations", ours.gram)
