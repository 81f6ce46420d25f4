"""What the VIF methods share: each side's columns, and the initiator leading the elimination."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from fedscreen.link.channel import Channel, Message
from fedscreen.model.arrays import Floats
from fedscreen.model.errors import ProtocolError
from fedscreen.model.records import Feature
from fedscreen.model.settings import Role
from fedscreen.mpc.product import Matrix
from fedscreen.stats.selection import Elimination, Method, eliminate
from fedscreen.stats.vif import MAX_VIF, plain_vifs

OPENED_BITS = 10  # VIFs that the `vif` output discloses are rounded to 2^-10


@dataclass(frozen=True)
class Columns:
    """One party's centred unit-length columns, and their correlations."""

    matrix: Matrix
    gram: Floats
    widths: list[int]  # of each feature's block of columns

    def local_vifs(self) -> list[float]:
        blocks = dict(enumerate(ranges(self.widths)))
        return list(plain_vifs(self.gram, blocks).values())


@dataclass(frozen=True)
class Layout:
    """The width of each feature's block. Each side lists its `--keep` features first."""

    initiator: list[int]
    participant: list[int]
    initiator_keeps: int = 0
    participant_keeps: int = 0

    def order(self) -> list[int]:
        """The features, numbered across both lists, in sweep order."""
        ours, count = len(self.initiator), len(self.initiator) + len(self.participant)
        keeps = [*range(self.initiator_keeps), *range(ours, ours + self.participant_keeps)]
        return keeps + sorted(set(range(count)) - set(keeps))

    def blocks(self) -> dict[int, range]:
        """Each feature's columns in the joint matrix, in sweep order."""
        columns = ranges(self.initiator + self.participant)
        return {feature: columns[feature] for feature in self.order()}

    def width(self, role: Role) -> int:
        return sum(self.initiator if role == "initiator" else self.participant)


@dataclass(frozen=True)
class Outcome:
    """What a method gives the initiator, by the features' numbers in the layout."""

    elimination: Elimination
    local: dict[int, float]
    df: dict[int, int] = field(default_factory=dict)


class InitiatorDrop(Message, frozen=True):
    feature: int | None  # None ends the elimination


def ranges(widths: Sequence[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


@dataclass(frozen=True)
class _Announced:
    channel: Channel
    method: Method

    @property
    def collinear(self) -> list[int]:
        return self.method.collinear

    def vifs(self) -> dict[int, float]:
        return self.method.vifs()

    def drop(self, feature: int) -> None:
        self.channel.send(InitiatorDrop(feature))
        self.method.drop(feature)


def lead(
    channel: Channel, method: Method, features: Sequence[Feature], limit: float
) -> Elimination:
    elimination = eliminate(_Announced(channel, method), features, limit)
    channel.send(InitiatorDrop(None))
    return elimination


def follow(channel: Channel, method: Method) -> None:
    while True:
        live = method.vifs()
        feature = channel.receive(InitiatorDrop).feature
        if feature is None:
            return
        if feature not in live:
            raise ProtocolError("the feature to drop is not in the matrix")
        method.drop(feature)


def send_vifs(channel: Channel, step: str, vifs: Sequence[float], bits: int = OPENED_BITS) -> None:
    channel.send_array(step, np.rint(np.array(vifs) * 2.0**bits) / 2.0**bits)


def receive_vifs(channel: Channel, step: str, count: int) -> list[float]:
    vifs = channel.receive_array(step, (count,), np.float64)
    if np.any((vifs < 1) | (vifs > MAX_VIF)):
        raise ProtocolError(f"'{step}' are out of range")
    return [float(vif) for vif in vifs]


def both_local_vifs(channel: Channel, ours: Columns, layout: Layout) -> dict[int, float]:
    theirs = receive_vifs(channel, "local VIFs", len(layout.participant))
    return dict(enumerate(ours.local_vifs() + theirs))
