"""The messages of a `screen` job, outside the protocols that it calls, in the order of sending."""

from typing import Annotated

from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model.limits import MAX_COLUMNS, MAX_FEATURES, MAX_KEY_PARTS, MAX_NAME, MAX_ROWS
from fedscreen.model.records import Kind, Omission
from fedscreen.model.settings import BinCount, Method, Ridge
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


class ParticipantOffer(Message, frozen=True):
    rows: Rows
    min_rows: Rows
    features: Annotated[tuple[tuple[Name, Kind], ...], Meta(max_length=MAX_FEATURES)]
    left_out: Annotated[tuple[tuple[Name, Omission], ...], Meta(max_length=MAX_FEATURES)]
    bin_edges: bool


class InitiatorStart(Message, frozen=True):
    """From here on data is used."""


class KeyShapes(Message, frozen=True):
    """Sent by both, and only when no ID matches."""

    parts: Annotated[tuple[tuple[int, Alphabet], ...], Meta(max_length=MAX_KEY_PARTS)]


class ParticipantCoverage(Message, frozen=True):
    constant: tuple[bool, ...]
    coverage: tuple[Annotated[float, Meta(ge=0, le=1)], ...]


class InitiatorEntering(Message, frozen=True):
    """The participant's features that reach the collinearity step, `--keep` ones first."""

    features: Positions
    keeps: Position
    columns: Width  # the initiator's, before the leverage guard


class ParticipantWidth(Message, frozen=True):
    """Only under `regression`."""

    columns: Width


class ParticipantBlocks(Message, frozen=True):
    widths: tuple[Annotated[int, Meta(ge=0, le=MAX_LEVELS)], ...]  # 0 if not assessed
    outliers: Annotated[int, Meta(ge=0, le=MAX_ROWS)]


class InitiatorBlocks(Message, frozen=True):
    """Only `sealed` needs the true blocks; the other methods send a 1 for each column."""

    widths: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], Meta(max_length=MAX_COLUMNS)
    ]
    keeps: Position


class InitiatorKept(Message, frozen=True):
    features: Positions


class ParticipantDone(Message, frozen=True):
    pass
