"""Base oblivious transfers on Ed25519 (Chou and Orlandi, LATINCRYPT 2015).

    sender    A = a·G
    chooser   B_i = b_i·G + c_i·A           its key is H(i, A, B_i, b_i·A)
    sender    keys H(i, A, B_i, a·B_i) and H(i, A, B_i, a·B_i - a·A)

The chooser ends with key c_i of each pair, and the sender does not learn which.
"""

import numpy as np
from nacl import bindings as sodium

from fedscreen.arrays import Bytes
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.errors import ProtocolError

POINT_BYTES = 32


class Sender:
    """One side of a batch of transfers. It sends `offer`, and must serve only that batch."""

    def __init__(self) -> None:
        self._scalar = _fresh_scalar()
        self._point = sodium.crypto_scalarmult_ed25519_base_noclamp(self._scalar)
        self.offer = np.frombuffer(self._point, np.uint8)

    def keys(self, seed: bytes, replies: Bytes) -> tuple[list[bytes], list[bytes]]:
        """The key for 0 and the key for 1 of each transfer. A bad point is a ProtocolError."""
        shift = sodium.crypto_scalarmult_ed25519_noclamp(self._scalar, self._point)
        zeros = []
        ones = []
        for index, reply in enumerate(map(_validated, replies)):
            shared = sodium.crypto_scalarmult_ed25519_noclamp(self._scalar, reply)
            other = sodium.crypto_core_ed25519_sub(shared, shift)
            zeros.append(derive(seed, "base transfer", index, self._point, reply, shared))
            ones.append(derive(seed, "base transfer", index, self._point, reply, other))
        return zeros, ones


def choose(seed: bytes, offer: Bytes, choices: Bytes) -> tuple[Bytes, list[bytes]]:
    """The points to send back, and the chosen key of each pair."""
    theirs = _validated(offer)
    replies = []
    keys = []
    for index, choice in enumerate(choices):
        scalar = _fresh_scalar()
        ours = sodium.crypto_scalarmult_ed25519_base_noclamp(scalar)
        reply = (ours, sodium.crypto_core_ed25519_add(ours, theirs))[choice]  # same work either way
        shared = sodium.crypto_scalarmult_ed25519_noclamp(scalar, theirs)
        replies.append(reply)
        keys.append(derive(seed, "base transfer", index, theirs, reply, shared))
    return np.frombuffer(b"".join(replies), np.uint8).reshape(-1, POINT_BYTES), keys


def _fresh_scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(fresh_key() + fresh_key())


def _validated(encoded: Bytes) -> bytes:
    point = encoded.tobytes()
    if not sodium.crypto_core_ed25519_is_valid_point(point):
        raise ProtocolError("a point is not in the curve's main subgroup")
    return point
