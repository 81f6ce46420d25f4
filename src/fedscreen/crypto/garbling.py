"""Garbled gates: half gates with free XOR (Zahur, Rosulek and Evans, EUROCRYPT 2015).

The garbler holds each wire's label for 0, W, and a secret Δ whose lowest bit is 1. The evaluator
holds W ⊕ bit·Δ, and so cannot tell the bit. A label's lowest bit is its colour, c. XOR of wires is
XOR of labels. An AND of A and B costs two blocks, under the tweakable hash H:

    garbler     G = H(A) ⊕ H(A ⊕ Δ) ⊕ c(B)·Δ          E = H(B) ⊕ H(B ⊕ Δ) ⊕ A
    both        output = H(A) ⊕ c(A)·G ⊕ H(B) ⊕ c(B)·(E ⊕ A), each with the labels that it holds

Wires are arrays whose last axis is one 128-bit label, so a call garbles a whole layer of gates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedscreen.arrays import Bools, Words
from fedscreen.crypto.extension import Permutation

Wires = Words
_ONE = np.uint64(1)


class Gates(ABC):
    """Both parties make the same calls, so that their tweaks agree and none is used twice."""

    def __init__(self, key: bytes) -> None:
        self._permutation = Permutation(key)
        self._tweaks_used = 0

    @abstractmethod
    def and_(self, a: Wires, b: Wires) -> Wires:
        """One gate for each wire of `a`, at 32 bytes each. `b` may be broadcast."""

    @abstractmethod
    def not_(self, a: Wires) -> Wires:
        """Free, as XOR is."""

    @abstractmethod
    def garblers(self, bits: Bools) -> Wires:
        """Wires for the garbler's bits. They cost nothing, as the evaluator's labels are zero."""

    def _hash(self, labels: Wires) -> Words:
        """H of each wire's labels, which lie along the first axis. Each wire has a fresh tweak."""
        count = labels[0].size // 2
        tweaks = np.empty((len(labels), count), np.uint64)
        tweaks[:] = np.arange(self._tweaks_used, self._tweaks_used + count, dtype=np.uint64)
        self._tweaks_used += count
        hashed = self._permutation.hash(labels.reshape(-1, 2), tweaks.reshape(-1, 1))
        return hashed.reshape(labels.shape)


class Garbler(Gates):
    """Passes each layer's tables to `emit`, and learns nothing. `delta` must be odd."""

    def __init__(self, key: bytes, delta: Words, emit: Callable[[Words], None]) -> None:
        super().__init__(key)
        self._delta = delta
        self._emit = emit

    def and_(self, a: Wires, b: Wires) -> Wires:
        """The outputs' labels for 0. The tables go to `emit`."""
        inputs = _pair(a, b)
        zeros, ones = self.pads(inputs)
        colours = _colours(inputs)
        table = zeros ^ ones  # becomes G and E
        table[0] ^= colours[1] & self._delta
        table[1] ^= inputs[0]
        self._emit(table)
        return _output(inputs, colours, zeros, table)

    def not_(self, a: Wires) -> Wires:
        """Swaps the labels' meanings."""
        return a ^ self._delta

    def garblers(self, bits: Bools) -> Wires:
        """Labels for 0 that make a label of zeros stand for each bit."""
        return bits[..., None] * self._delta

    def pads(self, wires: Wires) -> Words:
        """A pad for each wire's 0, and one for its 1. The evaluator can compute only one."""
        labels = np.empty((2, *wires.shape), np.uint64)
        labels[:] = wires
        labels[1, ..., 0] ^= self._delta[0]  # by halves, as numpy is slow along a short axis
        labels[1, ..., 1] ^= self._delta[1]
        return self._hash(labels)


class Evaluator(Gates):
    """Reads the tables from `take`, in the order in which they were made."""

    def __init__(self, key: bytes, take: Callable[[int], Words]) -> None:
        super().__init__(key)
        self._take = take

    def and_(self, a: Wires, b: Wires) -> Wires:
        """The one label of each output that its inputs give."""
        inputs = _pair(a, b)
        table = self._take(inputs.size).reshape(inputs.shape)
        return _output(inputs, _colours(inputs), self.pad(inputs), table)

    def not_(self, a: Wires) -> Wires:
        """The same labels, whose meanings the garbler has swapped."""
        return a

    def garblers(self, bits: Bools) -> Wires:
        """Labels of zeros. Only the shape of `bits` counts."""
        return np.zeros((*bits.shape, 2), np.uint64)

    def pad(self, wires: Wires) -> Words:
        """Of the garbler's two `pads` for each wire, the one for its real bit."""
        pads: Words = self._hash(wires[None])[0]
        return pads


def _pair(a: Wires, b: Wires) -> Wires:
    """Both inputs along a new first axis. `b` may be broadcast to the shape of `a`."""
    inputs = np.empty((2, *a.shape), np.uint64)
    inputs[0] = a
    inputs[1] = b
    return inputs


def _colours(wires: Wires) -> Words:
    """All ones where the colour is 1."""
    masks = -(wires & _ONE)
    masks[..., 1] = masks[..., 0]
    return masks


def _output(inputs: Wires, colours: Words, hashes: Words, table: Words) -> Wires:
    output: Wires = hashes[0] ^ hashes[1]
    output ^= colours[0] & table[0]
    output ^= colours[1] & (table[1] ^ inputs[0])
    return output
