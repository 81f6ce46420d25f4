"""One row of a shared table, which the initiator chooses in private.

The participant adds one fresh mask to every row of its share, and sends each row under a pad of its
own. An oblivious transfer for each row gives the initiator the pad of the chosen row, and no other.
The masked row and minus the mask are then fresh shares. Neither party learns anything.
"""

import numpy as np

from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI
from fedscreen.link.steps import Step
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic, Shared

PADDED_ROWS = Step("padded rows", "participant", "masked shares of a table, each row under a pad")

_WORDS_IN_A_VALUE = len(MODULI) // 8  # a byte for each residue


class Choice:
    """The choice of one among so many rows. It can pick that row from several tables."""

    def __init__(self, arithmetic: Arithmetic, row: Private[int], rows: int) -> None:
        self._channel = arithmetic.session.channel
        self._row = row if arithmetic.session.initiating else None
        self._transfers = arithmetic.transfers("initiator")
        bits = None if self._row is None else np.arange(rows) == self._row
        self._keys = self._transfers.transfer(bits, rows)

    def pick(self, table: Shared) -> Shared:
        """Fresh shares of the chosen row, of a table with as many rows as the choice."""
        rows, length = table.shape
        shape = (rows, length, len(MODULI))
        pads = self._transfers.pads(_WORDS_IN_A_VALUE * length)
        if self._row is None:
            mask = Shared.random(length, bits=table.bits)
            pad = pads.for_one(self._keys, 0).view(np.uint8).reshape(shape)
            self._channel.send_array(PADDED_ROWS, table.plus_as_bytes(mask) ^ pad)
            return mask * -1
        padded = self._channel.receive_array(PADDED_ROWS, shape, np.uint8)[self._row]
        pad = pads.chosen(self._keys[self._row][None], self._row).view(np.uint8)
        theirs = padded ^ pad.reshape(padded.shape)
        return table[self._row] + Shared(residues.reduce(theirs.T), table.bits)


def pick_run(arithmetic: Arithmetic, table: Shared, first: Private[int], length: int) -> Shared:
    """So many consecutive rows, for the price of one. Row k lands at k modulo `length`.

    No two are congruent, so each is picked from its own part of the table. The run must fit in it.
    """
    parts = [table[at::length] for at in range(length)]
    choices = [
        Choice(arithmetic, first and (first - at + length - 1) // length, part.shape[0])
        for at, part in enumerate(parts)
    ]
    rows = [choice.pick(part) for choice, part in zip(choices, parts, strict=True)]
    return Shared.concatenate(rows).reshape(length, -1)
