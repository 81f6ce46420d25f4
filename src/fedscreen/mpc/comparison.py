"""Comparisons of shared numbers, whose answers only the initiator learns.

Each party cuts the same window of bits from its own share, so the two words add up to the number.
The participant garbles a circuit that adds and compares them (`crypto.garbling`), and the initiator
evaluates it, with the labels of its own bits from oblivious transfers. That is one round trip,
whatever the circuit. The participant receives only masked choices.
"""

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
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared, impossible


@dataclass(frozen=True)
class Window:
    """Holds numbers within ±2^whole. A comparison errs by at most 2^(1 - fraction)."""

    whole: int
    fraction: int

    @property
    def width(self) -> int:
        return self.whole + self.fraction + 1


@dataclass(frozen=True)
class InWords:
    """A share modulo 2^64 of some numbers, at a scale of 2^bits."""

    _words: Words
    bits: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self._words.shape

    def words(self, bits: int) -> Words:
        """At a coarser scale, as far as a window reaches."""
        return self._words >> np.uint64(self.bits - bits)


Comparable = Shared | InWords


class Comparer:
    """Both parties make the same calls. The participant's private inputs and answers are void."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        session = arithmetic.session
        self._arithmetic, self._channel = arithmetic, session.channel
        self._transfers = transfers.initiators(session, is_odd=True)
        self._step: Step | str = ""
        self._unsent, self._unread = bytearray(), np.empty(0, np.uint64)
        key = session.next_seed("garbling")
        self._gates: Evaluator | Garbler = (
            Evaluator(key, self._take)
            if session.initiating
            else Garbler(key, self._transfers.secret, self._emit)
        )

    @contextmanager
    def circuit(self, step: Step | str) -> Iterator[None]:
        """The gates and outputs of one circuit travel as one stream, named for what it opens."""
        self._step = step
        yield
        if self._unsent:
            self._send(len(self._unsent))
        if len(self._unread):
            raise ProtocolError(f"'{step}' is too long")

    def highest(self, x: Shared, window: Window, margin: float, precedence: Ints) -> int | None:
        """Of the positive numbers within `margin` of the greatest, the one of highest precedence.

        `precedence` is the initiator's private order, a permutation of the positions.
        """
        gates, count = self._gates, x.shape[0]
        rank_bits = _bits(precedence + 1, count.bit_length())
        words = _bits(x.words(window.fraction), window.width)
        ranks, ours = np.split(self.private(np.concatenate([rank_bits, words])), [len(rank_bits)])
        signed = circuits.add(gates, ours, gates.garblers(words))
        numbers = circuits.unsigned(gates, signed)
        less_margin = _bits(np.array([-round(margin * 2**window.fraction)]), window.width)
        greatest = circuits.greatest(gates, numbers)[:, None]
        floor = circuits.add(gates, greatest, gates.garblers(less_margin))
        is_tied = gates.and_(circuits.is_greater(gates, numbers, floor), gates.not_(signed[-1]))
        winner = circuits.greatest(gates, gates.and_(ranks, is_tied))
        rank = int(_number(self.reveal(winner)))
        return int(np.argsort(precedence)[rank - 1]) if rank else None

    def argmax(self, x: Comparable, window: Window) -> Ints:
        """For each row, the place of its greatest number."""
        gates, (rows, count) = self._gates, x.shape
        words = _bits(x.words(window.fraction).T, window.width)
        numbers = circuits.add(gates, self.private(words), gates.garblers(words))
        places = _bits(np.arange(count)[:, None].repeat(rows, 1), count.bit_length())
        both = np.concatenate([gates.garblers(places), circuits.unsigned(gates, numbers)])
        return _number(self.reveal(circuits.greatest(gates, both, len(places))[: len(places)]))

    def floors(self, x: Comparable, window: Window) -> Ints:
        """Opens each number's whole part, and nothing finer."""
        gates, words = self._gates, _bits(x.words(window.fraction), window.width)
        whole = self.reveal(
            circuits.add(gates, self.private(words), gates.garblers(words))[window.fraction :]
        )
        return np.asarray(_number(whole[:-1]) - whole[-1] * (1 << window.whole))

    def private(self, bits: Bools) -> Wires:
        """Wires for the initiator's bits. After any gate, that takes another round trip."""
        if self._unsent:
            self._send(len(self._unsent))
        ours = bits.reshape(-1).astype(np.int64) if self._arithmetic.session.initiating else None
        return self._transfers.transfer(ours, bits.size).reshape(*bits.shape, 2)

    def negative(self, x: Comparable, window: Window) -> Wires:
        """A wire for each number, set if it is below zero. Outside the window it is meaningless."""
        words = _bits(x.words(window.fraction), window.width)
        return circuits.sum_is_negative(
            self._gates, self.private(words), self._gates.garblers(words)
        )

    def and_(self, a: Wires, b: Wires) -> Wires:
        """Of wires in the same circuit. Nothing opens."""
        return self._gates.and_(a, b)

    def not_(self, wires: Wires) -> Wires:
        """Free, and nothing opens."""
        return self._gates.not_(wires)

    def any(self, wires: Wires, asked: Bools, owners: Ints, count: int) -> Bools:
        """Opens, for each owner, only whether any of its wires that the initiator asks is set."""
        gates, order = self._gates, np.argsort(owners, kind="stable")
        clear = gates.not_(gates.and_(wires, self.private(asked)))[order]
        owners = owners[order]
        while len(pairs := np.flatnonzero(_begin_pairs(owners))):
            clear[pairs] = gates.and_(clear[pairs], clear[pairs + 1])
            clear, owners = np.delete(clear, pairs + 1, 0), np.delete(owners, pairs + 1)
        found = np.zeros((count, *asked.shape[1:]), bool)
        found[owners] = self.reveal(gates.not_(clear))
        return found

    def tell_participant(self, step: Step | str, wire: Wires) -> bool:
        """Open one wire of a finished circuit to the participant, by a pad of its label."""
        if isinstance(self._gates, Evaluator):
            self._channel.send_array(step, self._gates.pad(wire[None])[0])
            return False
        pad = self._channel.receive_array(step, (2,), np.uint64)
        is_zero, is_one = (self._gates.pads(wire[None])[:, 0] == pad).all(axis=1)
        if is_zero == is_one:
            raise impossible()
        return bool(is_one)

    def reveal(self, wires: Wires) -> Bools:
        """Open wires to the initiator. A damaged circuit gives an error, never a bit."""
        if isinstance(self._gates, Garbler):
            self._emit(self._gates.pads(wires)[..., 0])
            return np.zeros(wires.shape[:-1], bool)
        either = self._take(wires.size).reshape(2, *wires.shape[:-1])
        is_zero, is_one = either == self._gates.pad(wires)[..., 0]
        if np.any(is_zero == is_one):
            raise impossible()
        return np.asarray(is_one)

    def open_where(self, wires: Wires, are_set: Bools, x: Shared, bits: int) -> Floats:
        """Open a vector to the initiator at 2^-bits, but only where the wire is set; else NaN.

        The participant's share travels under a pad that only the label of a 1 gives, and it
        cannot tell which were opened. `are_set` is what the initiator knows of the wires.
        """
        opened = np.full(x.shape, np.nan)
        if isinstance(self._gates, Garbler):
            share = np.ascontiguousarray(x.rounded_share(bits).T).view(np.uint64)
            self._emit(share ^ self._gates.pads(wires)[1])
            return opened
        sealed = self._take(wires.size).reshape(wires.shape)
        theirs = (sealed ^ self._gates.pad(wires)).view(np.uint8)
        opened[are_set] = x[are_set].opened_with(residues.reduce(theirs[are_set].T))
        return opened

    def _emit(self, table: Words) -> None:
        self._unsent += table.tobytes()
        while len(self._unsent) >= PIECE_BYTES:
            self._send(PIECE_BYTES)

    def _send(self, size: int) -> None:
        self._channel.send_array(self._step, np.frombuffer(self._unsent[:size], np.uint64))
        del self._unsent[:size]

    def _take(self, count: int) -> Words:
        while len(self._unread) < count:
            self._unread = np.concatenate([self._unread, self._channel.receive_words(self._step)])
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken


def comparer_of(session: Session) -> Comparer:
    """The job's one comparer. Both parties must first ask at the same point."""
    return session.once(_new_comparer)


def _new_comparer(session: Session) -> Comparer:
    return Comparer(session.once(Arithmetic))


def _begin_pairs(owners: Ints) -> Bools:
    """Every other place in a run of equal owners, unless it is the run's last."""
    within = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return np.asarray((within % 2 == 0) & (owners == np.append(owners[1:], -1)))


def _bits(numbers: Array, width: int) -> Bools:
    shifts = np.arange(width, dtype=np.uint64).reshape(-1, *[1] * numbers.ndim)
    return (numbers.astype(np.uint64) >> shifts & np.uint64(1)).astype(bool)


def _number(bits: Bools) -> Ints:
    return np.tensordot(1 << np.arange(len(bits)), bits, 1)
