"""Shares dealt out by the test, so that a protocol can run with nothing before it."""

import numpy as np
from hypothesis import strategies as st
from parties import protocol

from fedscreen.crypto import residues
from fedscreen.crypto.residues import M
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared


def integers(bits, size=None):
    return st.lists(st.integers(-(2**bits), 2**bits), min_size=size or 1, max_size=size or 9)


def deal(units):
    """Each role's share of whole numbers, which stand for themselves over 2^34."""
    units = np.array(units, object)
    first = residues.uniform(*units.shape)
    second = residues.reduce(residues.split(units) - first)
    return {"initiator": Shared(first), "participant": Shared(second)}


def deal_reals(reals):
    return deal(np.rint(np.multiply(reals, 2.0**FRACTION_BITS)).astype(np.int64).tolist())


def value(shares):
    """The whole numbers that both sides' shares add up to."""
    total = sum(residues.join(share._residues) for share in shares)
    return ((total + M // 2) % M - M // 2).tolist()


def on_shares(function, *dealt, transcript=None):
    """Both sides' results of a function of the session and their own shares."""

    def party(session):
        return function(session, *(shares[session.role] for shares in dealt))

    return protocol(party, transcript=transcript)


def compute(operation, *dealt, transcript=None):
    """The same for a function of an `Arithmetic`."""
    return on_shares(
        lambda session, *shares: operation(session.once(Arithmetic), *shares),
        *dealt,
        transcript=transcript,
    )


def opened(function, *dealt, transcript=None):
    """The initiator's result, where the participant must get none."""
    ours, theirs = on_shares(function, *dealt, transcript=transcript)
    assert theirs is None
    return ours


def private(session, value, owner="initiator"):
    return value if session.role == owner else None
