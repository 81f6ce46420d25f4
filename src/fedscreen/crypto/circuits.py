"""Circuits on garbled numbers. Bits lie along the first axis, lowest first.

A layer of gates costs about as much time as a few hundred gates, so depth matters as well as size.
"""

import numpy as np

from fedscreen.crypto.garbling import Gates, Wires

_MANY = 200  # numbers side by side, from which a chain of carries beats a tree of twice the gates


def add(gates: Gates, a: Wires, b: Wires) -> Wires:
    """The sum, with the last carry lost."""
    return a ^ b ^ _carries(gates, a[:-1], b[:-1])


def sum_is_negative(gates: Gates, a: Wires, b: Wires) -> Wires:
    """The top bit of the sum."""
    top: Wires = a[-1] ^ b[-1] ^ _last_carry(gates, a[:-1], b[:-1])
    return top


def is_greater(gates: Gates, a: Wires, b: Wires) -> Wires:
    """Whether a > b, for unsigned numbers: a + (NOT b) then carries out."""
    return _last_carry(gates, a, np.broadcast_to(gates.not_(b), a.shape))


def unsigned(gates: Gates, signed: Wires) -> Wires:
    """Unsigned numbers in the same order as these signed ones: the top bit is flipped."""
    return np.concatenate([signed[:-1], gates.not_(signed[-1:])])


def greatest(gates: Gates, numbers: Wires, tag_bits: int = 0) -> Wires:
    """The greatest along the second axis. The lowest `tag_bits` travel with it, uncompared."""
    while (count := numbers.shape[1]) > 1:
        half = count // 2
        a = numbers[:, :half]
        b = numbers[:, half : 2 * half]
        winners = b ^ gates.and_(a ^ b, is_greater(gates, a[tag_bits:], b[tag_bits:]))
        numbers = np.concatenate([winners, numbers[:, 2 * half :]], axis=1)
    return numbers[:, 0]


def _carries(gates: Gates, a: Wires, b: Wires) -> Wires:
    """The carry into each bit, and the one out of the last."""
    carries = np.zeros((len(a) + 1, *a.shape[1:]), np.uint64)
    for i, carry in enumerate(carries[:-1]):
        carries[i + 1] = carry ^ gates.and_(a[i] ^ carry, b[i] ^ carry)
    return carries


def _last_carry(gates: Gates, a: Wires, b: Wires) -> Wires:
    """The carry out of a + b. It is their common bit at the highest bit where they agree."""
    if a[0].size >= 2 * _MANY:
        last: Wires = _carries(gates, a, b)[-1]
        return last
    runs = np.stack([a ^ b, a])  # whether a run of bits differs throughout; else its carry
    while (count := runs.shape[1]) > 1:
        paired = count // 2 * 2
        low = runs[:, 0:paired:2].copy()
        high = runs[:, 1:paired:2]
        # Two neighbouring runs merge: if the high one differs throughout, the low one decides.
        low[1] ^= high[1]
        merged = gates.and_(low, high[0])
        merged[1] ^= high[1]
        runs = np.concatenate([merged, runs[:, paired:]], axis=1)
    return gates.and_(runs[1, 0], gates.not_(runs[0, 0]))
