"""One row of a shared table, which the initiator chooses in private.

The participant adds one fresh mask to every row of its share, and sends each row under a pad of its
own. An oblivious transfer for each row gives the initiator the pad of the chosen row, and no other.
The masked row and minus the mask are then fresh shares.
"""

import numpy as np

from fedscreen.arrays import Bytes, Ints, Words
from fedscreen.crypto import residues
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.residues import MODULI
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic, Shared


class Choice:
    """It can pick the same row from several tables. The participant's `row` is void."""

    def __init__(self, arithmetic: Arithmetic, row: Private[int], rows: int) -> None:
        self._session, self._row, self._blocks_used = arithmetic.session, row or 0, 0
        transfers = arithmetic.transfers("initiator")
        if self._session.initiating:
            chosen = (np.arange(rows) == row).astype(np.int64)
            self._keys = transfers.transfer(chosen, rows)[self._row : self._row + 1]
        else:
            self._keys = transfers.transfer(None, rows) ^ transfers.secret
        self._permutation = Permutation(self._session.next_seed("picking"))

    def pick(self, table: Shared) -> Shared:
        """Fresh shares of the chosen row.

        The table has as many rows as the choice was made among.
        """
        channel, (rows, length) = self._session.channel, table.shape
        if self._session.initiating:
            padded = channel.receive_array("padded rows", (rows, length, len(MODULI)), np.uint8)
            theirs = padded[self._row] ^ self._pads(np.array([self._row]), rows, length)[0]
            return table[self._row] + Shared(residues.reduce(theirs.T), table.bits)
        mask = Shared.random(length, bits=table.bits)
        masked = table.plus_as_bytes(mask)
        channel.send_array("padded rows", masked ^ self._pads(np.arange(rows), rows, length))
        return mask * -1

    def _pads(self, wanted: Ints, rows: int, length: int) -> Bytes:
        """One block for each value, whose 16 residues fill it."""
        tweaks: Words = (self._blocks_used + wanted[:, None] * length + np.arange(length)).view(
            "u8"
        )
        self._blocks_used += rows * length
        return self._permutation.hash(self._keys, tweaks).view(np.uint8)
