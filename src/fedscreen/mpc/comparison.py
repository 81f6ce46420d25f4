"""Comparisons of shared numbers, whose answers only the initiator learns.

Each party cuts the same window of bits from its own share, so the two words add up to the number.
The participant garbles a circuit that adds and compares them (`crypto.garbling`), and the initiator
evaluates it, with the labels of its own bits from oblivious transfers. That is one round trip,
whatever the circuit. The participant receives only masked choices.

The initiator learns what the methods named `open...` return, and the participant only what
`tell_participant` returns. The caller declares the step under which a circuit travels.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Bools, Floats, Ints, Words
from fedscreen.crypto import circuits, residues
from fedscreen.crypto.garbling import Evaluator, Garbler, Wires
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import PIECE_BYTES
from fedscreen.link.steps import Step
from fedscreen.mpc import transfers
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared, impossible
from fedscreen.mpc.words import WordShares


@dataclass(frozen=True)
class Window:
    """Holds numbers within ±2^whole. A comparison errs by at most 2^(1 - fraction)."""

    whole: int
    fraction: int

    @property
    def width(self) -> int:
        return self.whole + self.fraction + 1


Comparable = Shared | WordShares


class Comparer:
    """Both parties make the same calls, inside `circuit` unless a method takes a step."""

    _step: Step  # of the circuit under way

    def __init__(self, session: Session) -> None:
        session.once(Arithmetic)  # its transfers are set up first, at a point that both know
        self._channel = session.channel
        self._initiating = session.initiating
        self._transfers = transfers.initiators(session, is_odd=True)
        self._unsent = bytearray()
        self._unread = np.empty(0, np.uint64)
        key = session.next_seed("garbling")
        self._gates: Evaluator | Garbler = (
            Evaluator(key, self._take)
            if session.initiating
            else Garbler(key, self._transfers.secret, self._emit)
        )

    @contextmanager
    def circuit(self, step: Step) -> Iterator[None]:
        """The gates and outputs of one circuit travel as one stream, named for what it opens."""
        self._step = step
        yield
        self._flush()
        if len(self._unread):
            raise ProtocolError(f"'{step.name}' is too long")

    def input(self, bits: Private[Bools], *shape: int) -> Wires:
        """Wires for the initiator's bits. After any gate, that takes another round trip."""
        self._flush()
        choices = derived(bits, lambda bits: bits.reshape(-1).astype(np.int64))
        return self._transfers.transfer(choices, math.prod(shape)).reshape(*shape, 2)

    def negative(self, x: Comparable, window: Window) -> Wires:
        """A wire for each number, set if it is below zero. Outside the window it is meaningless."""
        return circuits.sum_is_negative(self._gates, *self._addends(_cut(x, window)))

    def and_(self, a: Wires, b: Wires) -> Wires:
        """The AND of wires in the same circuit."""
        return self._gates.and_(a, b)

    def not_(self, wires: Wires) -> Wires:
        """The NOT of wires, which costs nothing."""
        return self._gates.not_(wires)

    def open(self, wires: Wires) -> Private[Bools]:
        """The wires' bits. A damaged circuit gives an error, never a bit."""
        if isinstance(self._gates, Garbler):
            self._emit(self._gates.pads(wires)[..., 0])
            return None
        either = self._take(wires.size).reshape(2, *wires.shape[:-1])
        is_zero, is_one = either == self._gates.pad(wires)[..., 0]
        if np.any(is_zero == is_one):
            raise impossible()
        return np.asarray(is_one)

    def open_negative(self, step: Step, x: Comparable, window: Window) -> Private[Bools]:
        """Whether each number is below zero, in a circuit of its own."""
        with self.circuit(step):
            return self.open(self.negative(x, window))

    def open_any(
        self, wires: Wires, asked: Private[Bools], owners: Ints, count: int
    ) -> Private[Bools]:
        """For each of `count` owners, only whether any of its wires is both asked and set."""
        gates = self._gates
        order = np.argsort(owners, kind="stable")
        clear = gates.not_(gates.and_(wires, self.input(asked, *wires.shape[:-1])))[order]
        owners = owners[order]
        while len(pairs := np.flatnonzero(_begins_pair(owners))):  # a tree for each owner
            clear[pairs] = gates.and_(clear[pairs], clear[pairs + 1])
            clear = np.delete(clear, pairs + 1, axis=0)
            owners = np.delete(owners, pairs + 1)
        if (opened := self.open(gates.not_(clear))) is None:
            return None
        found = np.zeros((count, *opened.shape[1:]), bool)
        found[owners] = opened
        return found

    def open_floors(self, x: Comparable, window: Window) -> Private[Ints]:
        """Each number's whole part, and nothing finer."""
        total = circuits.add(self._gates, *self._addends(_cut(x, window)))
        if (whole := self.open(total[window.fraction :])) is None:
            return None
        return np.asarray(_number(whole[:-1]) - whole[-1] * (1 << window.whole))

    def open_argmax(self, x: Comparable, window: Window) -> Private[Ints]:
        """For each row, the index of its greatest number."""
        gates = self._gates
        rows, count = x.shape
        numbers = circuits.add(gates, *self._addends(_cut(x, window).swapaxes(1, 2)))
        index_bits = count.bit_length()
        indices = gates.garblers(_bits(np.arange(count)[:, None].repeat(rows, 1), index_bits))
        tagged = np.concatenate([indices, circuits.unsigned(gates, numbers)])
        winners = circuits.greatest(gates, tagged, tag_bits=index_bits)
        return derived(self.open(winners[:index_bits]), _number)

    def open_highest(
        self, x: Shared, window: Window, margin: float, precedence: Private[Ints]
    ) -> Private[int | None]:
        """The index of the greatest positive number, or None if none is positive.

        Those within `margin` of it tie, and the one of highest `precedence` wins. That is a
        permutation of the indices.
        """
        gates = self._gates
        count = x.shape[0]
        rank_bits = count.bit_length()  # ranks count from 1, so that 0 can stand for no winner
        cut = _cut(x, window)
        ours = derived(precedence, lambda p: np.concatenate([_bits(p + 1, rank_bits), cut]))
        inputs = self.input(ours, rank_bits + window.width, count)
        signed = circuits.add(gates, inputs[rank_bits:], gates.garblers(cut))
        numbers = circuits.unsigned(gates, signed)
        less_margin = _bits(np.array([-round(margin * 2**window.fraction)]), window.width)
        greatest = circuits.greatest(gates, numbers)[:, None]
        floor = circuits.add(gates, greatest, gates.garblers(less_margin))
        is_tied = gates.and_(circuits.is_greater(gates, numbers, floor), gates.not_(signed[-1]))
        winner = self.open(circuits.greatest(gates, gates.and_(inputs[:rank_bits], is_tied)))
        if winner is None or not winner.any():
            return None
        return int(np.argsort(owned(precedence))[_number(winner) - 1])

    def open_where(
        self, wires: Wires, are_set: Private[Bools], x: Shared, bits: int
    ) -> Private[Floats]:
        """A vector, to 2^-bits, but only where the wire is set; elsewhere NaN.

        The participant's share travels under a pad that only the label of a 1 gives, and it
        cannot tell which were opened. `are_set` is what the initiator knows of the wires.
        """
        if isinstance(self._gates, Garbler):
            share = np.ascontiguousarray(x.rounded_share(bits).T).view(np.uint64)
            self._emit(share ^ self._gates.pads(wires)[1])
            return None
        padded = self._take(wires.size).reshape(wires.shape)
        theirs = (padded ^ self._gates.pad(wires)).view(np.uint8)
        are_set = owned(are_set)
        opened = np.full(x.shape, np.nan)
        opened[are_set] = x[are_set].opened_with(residues.reduce(theirs[are_set].T))
        return opened

    def tell_participant(self, step: Step, wire: Wires) -> Private[bool]:
        """One wire of a finished circuit, private to the participant, by a pad of its label."""
        if isinstance(self._gates, Evaluator):
            self._channel.send_array(step, self._gates.pad(wire[None])[0])
            return None
        pad = self._channel.receive_array(step, (2,), np.uint64)
        is_zero, is_one = (self._gates.pads(wire[None])[:, 0] == pad).all(axis=1)
        if is_zero == is_one:
            raise impossible()
        return bool(is_one)

    def _addends(self, bits: Bools) -> tuple[Wires, Wires]:
        """Wires for the initiator's bits and for the participant's. Each passes its own."""
        initiators = self.input(bits if self._initiating else None, *bits.shape)
        return initiators, self._gates.garblers(bits)

    def _emit(self, table: Words) -> None:
        self._unsent += table.tobytes()
        while len(self._unsent) >= PIECE_BYTES:
            self._send(PIECE_BYTES)

    def _flush(self) -> None:
        if self._unsent:
            self._send(len(self._unsent))

    def _send(self, size: int) -> None:
        self._channel.send_array(self._step, np.frombuffer(self._unsent[:size], np.uint64))
        del self._unsent[:size]

    def _take(self, count: int) -> Words:
        while len(self._unread) < count:
            self._unread = np.concatenate([self._unread, self._channel.receive_words(self._step)])
        taken = self._unread[:count]
        self._unread = self._unread[count:]
        return taken


def comparer_of(session: Session) -> Comparer:
    """The job's one comparer. Both parties must first ask at the same point."""
    return session.once(Comparer)


def _begins_pair(owners: Ints) -> Bools:
    """Every other index in a run of equal owners, unless it is the run's last."""
    within = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return np.asarray((within % 2 == 0) & (owners == np.append(owners[1:], -1)))


def _cut(x: Comparable, window: Window) -> Bools:
    """The bits of our share that lie in the window."""
    return _bits(x.words(window.fraction), window.width)


def _bits(numbers: Array, width: int) -> Bools:
    """Along a new first axis, lowest first."""
    shifts = np.arange(width, dtype=np.uint64).reshape(-1, *[1] * numbers.ndim)
    return (numbers.astype(np.uint64) >> shifts & np.uint64(1)).astype(bool)


def _number(bits: Bools) -> Ints:
    return np.tensordot(1 << np.arange(len(bits)), bits, 1)
