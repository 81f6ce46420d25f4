"""The messages of `screen` and `evaluate`, outside their protocols, in the order of sending."""

from typing import Annotated

from msgspec import Meta

from fedscreen.config.limits import (
    MAX_BINS,
    MAX_COLUMNS,
    MAX_FEATURES,
    MAX_KEY_PARTS,
    MAX_MODEL_COLUMNS,
    MAX_MODELS,
    MAX_NAME,
    MAX_NOISE,
    MAX_PERIODS,
    MAX_ROWS,
)
from fedscreen.config.settings import BinCount, CoverRatio, MatchKind, Method, Period, Ridge
from fedscreen.link.channel import Message
from fedscreen.privacy.disclosure import ScreenDisclosure
from fedscreen.privacy.promise import Promise
from fedscreen.protocols.match import cover
from fedscreen.results.records import Kind, Omission
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.tables.shapes import Alphabet

KeyPart = Annotated[int, Meta(ge=0, lt=MAX_KEY_PARTS)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Rows = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
Position = Annotated[int, Meta(ge=0, le=MAX_FEATURES)]
Positions = Annotated[tuple[Position, ...], Meta(max_length=MAX_FEATURES)]
MostBins = Annotated[int, Meta(ge=2, le=MAX_BINS)]
Noisiness = Annotated[float, Meta(ge=0, le=MAX_NOISE)]  # the deviation of a count
Width = Annotated[int, Meta(ge=0, le=MAX_COLUMNS)]
Widths = Annotated[
    tuple[Annotated[int, Meta(ge=0, le=MAX_LEVELS)], ...], Meta(max_length=MAX_FEATURES)
]
Shapes = Annotated[
    tuple[tuple[Annotated[int, Meta(ge=0)], Alphabet], ...], Meta(max_length=MAX_KEY_PARTS)
]


class Covering(Message, frozen=True):
    ratio: CoverRatio
    part: KeyPart  # of the key, that names the person
    people: Rows


class InitiatorScreen(Message, frozen=True):
    method: Method
    match: MatchKind
    cover: Covering | None
    ridge: Ridge
    bins: BinCount | None  # None if no bins are counted
    has_fine_bins: bool
    is_on_woe: bool
    rows: Rows
    widths: Widths  # about the columns that each feature would have
    key_parts: Annotated[int, Meta(ge=1, le=MAX_KEY_PARTS)]
    has_label: bool
    period: Period | None
    slots: Annotated[int, Meta(ge=0, le=MAX_PERIODS)]  # for runs of periods
    groups: Annotated[int, Meta(ge=1, le=3 * (MAX_PERIODS + 2))]  # counted, the empty ones too
    tells_kept: bool
    is_exact: bool
    models: Annotated[int, Meta(ge=0, le=MAX_MODELS)] = 0  # that `evaluate` measures

    def disclosure(self, names_bins: bool = False) -> ScreenDisclosure:
        counts_bins = self.bins is not None
        return ScreenDisclosure(
            self.method,
            self.match,
            counts_bins,
            self.tells_kept,
            names_bins,
            bool(self.models),
            self.is_exact,
        )

    def promise(self, offer: "ParticipantOffer") -> Promise:
        """A person is in the totals, in the periods, and on raw values in the tests of support."""
        tables = bool(self.bins) + bool(self.slots) + (not self.is_on_woe)
        return Promise(offer.noise, tables, self.models)

    @property
    def totals(self) -> int:
        """The first groups. The others are by period."""
        return (4 if self.models else 2) if self.has_label else 1

    @property
    def shape(self) -> dict[str, object]:
        """For the audit log."""
        named = {
            key: getattr(self, key)
            for key in ("match", "method", "rows", "groups", "bins", "period", "models")
        }
        return named | {"columns": len(self.widths)}

    @property
    def bins_each(self) -> int:
        """About how many a number feature has."""
        return max(self.bins or 0, 29 * (self.has_fine_bins or not self.is_exact)) + 1

    @property
    def tells_chosen(self) -> bool:
        """A participant that works out raw VIFs itself must know the rows that count for them."""
        return bool(self.slots) and self.match == "shared" and not self.is_on_woe

    @property
    def own_columns(self) -> int:
        """Of the baseline, with its constant, that a model can adjust."""
        return min(sum(self.widths) + 1, MAX_MODEL_COLUMNS)

    def bucket_bits(self, offer: "ParticipantOffer") -> int:
        return (
            cover.bucket_bits(self.cover.people, offer.people, self.cover.ratio)
            if self.cover
            else 0
        )


class ParticipantOffer(Message, frozen=True):
    rows: Rows
    people: Rows  # counted only under `cover`; otherwise the rows
    key_shapes: Shapes
    person: Annotated[tuple[KeyPart, ...], Meta(min_length=1, max_length=MAX_KEY_PARTS)]
    min_rows: Rows
    features: Annotated[tuple[tuple[Name, Kind], ...], Meta(max_length=MAX_FEATURES)]
    widths: Widths
    left_out: Annotated[tuple[tuple[Name, Omission], ...], Meta(max_length=MAX_FEATURES)]
    bin_edges: bool
    max_bins: MostBins
    noise: Noisiness
    periods_each: Annotated[int, Meta(ge=1, le=MAX_PERIODS)]  # the most that a person can be in
    tells_blank_rows: Position | None  # in `evaluate`, a feature that is blank only where all are


class InitiatorStart(Message, frozen=True):
    """From here on data is used."""


class InitiatorKeys(Message, frozen=True):
    """Sent only when too few IDs match."""

    shapes: Shapes


class ParticipantCoverage(Message, frozen=True):
    constant: tuple[bool, ...]
    coverage: tuple[Annotated[float, Meta(ge=0, le=1)], ...]


class InitiatorColumns(Message, frozen=True):
    """What the participant's support guard must know."""

    most: Width
    keep: Positions  # among the participant's features


class ParticipantBlocks(Message, frozen=True):
    """For every offered feature; 0 if it cannot be assessed."""

    widths: Widths


class InitiatorEntering(Message, frozen=True):
    """The participant's features that it must bring: with a label or periods, usually all."""

    features: Positions
    keep: Positions
    columns: Width  # the initiator's


class InitiatorKept(Message, frozen=True):
    features: Positions | None  # only under `--tell-kept`


class ParticipantDone(Message, frozen=True):
    pass
