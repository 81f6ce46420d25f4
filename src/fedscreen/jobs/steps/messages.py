"""The messages of a `screen` job, outside the protocols that it calls, in the order of sending."""

from typing import Annotated

from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model.disclosure import Method, ScreenDisclosure
from fedscreen.model.limits import (
    MAX_COLUMNS,
    MAX_FEATURES,
    MAX_KEY_PARTS,
    MAX_NAME,
    MAX_PERIODS,
    MAX_ROWS,
)
from fedscreen.model.records import Kind, Omission
from fedscreen.model.settings import BinCount, Period, Ridge
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.tables.keys import Alphabet

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Rows = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
Position = Annotated[int, Meta(ge=0, le=MAX_FEATURES)]
Positions = Annotated[tuple[Position, ...], Meta(max_length=MAX_FEATURES)]
Width = Annotated[int, Meta(ge=0, le=MAX_COLUMNS)]


class InitiatorScreen(Message, frozen=True):
    method: Method
    ridge: Ridge
    bins: BinCount | None  # None if no bins are counted
    rows: Rows
    key_parts: Annotated[int, Meta(ge=1, le=MAX_KEY_PARTS)]
    has_label: bool
    period: Period | None
    groups: Annotated[int, Meta(ge=1, le=2 * (MAX_PERIODS + 1))]  # counted, the empty ones too
    tells_kept: bool

    def disclosure(self, names_bins: bool = False) -> ScreenDisclosure:
        return ScreenDisclosure(self.method, self.bins is not None, self.tells_kept, names_bins)


class ParticipantOffer(Message, frozen=True):
    rows: Rows
    min_rows: Rows
    features: Annotated[tuple[tuple[Name, Kind], ...], Meta(max_length=MAX_FEATURES)]
    left_out: Annotated[tuple[tuple[Name, Omission], ...], Meta(max_length=MAX_FEATURES)]
    bin_edges: bool
    allows_repeat: bool


class InitiatorStart(Message, frozen=True):
    """From here on data is used."""


class KeyShapes(Message, frozen=True):
    """Sent by both, and only when no ID matches."""

    parts: Annotated[tuple[tuple[int, Alphabet], ...], Meta(max_length=MAX_KEY_PARTS)]


class ParticipantCoverage(Message, frozen=True):
    constant: tuple[bool, ...]
    coverage: tuple[Annotated[float, Meta(ge=0, le=1)], ...]


class InitiatorColumns(Message, frozen=True):
    """What the participant's support guard must know."""

    most: Width
    keep: Positions  # among the participant's features


class ParticipantBlocks(Message, frozen=True):
    """For every offered feature; 0 if it cannot be assessed."""

    widths: tuple[Annotated[int, Meta(ge=0, le=MAX_LEVELS)], ...]


class InitiatorEntering(Message, frozen=True):
    """The participant's features that it must bring: with a label or periods, usually all."""

    features: Positions
    columns: Width  # the initiator's


class InitiatorKept(Message, frozen=True):
    features: Positions | None  # only under `--tell-kept`


class ParticipantDone(Message, frozen=True):
    pass
