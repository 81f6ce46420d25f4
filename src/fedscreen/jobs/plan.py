"""The request and the offer of `screen` and `evaluate`, and the one plan that they resolve into.

Both sides build the same plan, so everything in it is public.
"""

import math
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Literal

from msgspec import Meta

from fedscreen.config.limits import (
    MAX_BINS,
    MAX_BUNDLES,
    MAX_FEATURES,
    MAX_HELD_PERIODS,
    MAX_KEY_PARTS,
    MAX_MODEL_COLUMNS,
    MAX_MODELS,
    MAX_NAME,
    MAX_NOISE,
    MAX_PERIODS,
    MAX_ROWS,
    MAX_SEALED_COLUMNS,
    MAX_SEGMENT_COLUMNS,
    MAX_SEGMENTS,
)
from fedscreen.config.settings import (
    BinCount,
    CoverRatio,
    MatchKind,
    Method,
    Period,
    Ridge,
    ValueKind,
)
from fedscreen.errors import ProtocolError
from fedscreen.features.gain import PublicSizes
from fedscreen.link.channel import Message
from fedscreen.mpc.join import JoinSizes
from fedscreen.privacy.disclosure import REQUEST, ScreenDisclosure
from fedscreen.privacy.promise import STRANGERS, Promise
from fedscreen.protocols.bin_counts import Packing
from fedscreen.protocols.match import cover
from fedscreen.protocols.matrix.woe_builders import WoeBuilder
from fedscreen.protocols.vif import sealed
from fedscreen.protocols.vif.entry import Admission, Index, Indices, Widths
from fedscreen.results.features import Kind, Omission
from fedscreen.stats.period_runs import most_runs
from fedscreen.tables.shapes import Alphabet

KeyPart = Annotated[int, Meta(ge=0, lt=MAX_KEY_PARTS)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Rows = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
MostBins = Annotated[int, Meta(ge=2, le=MAX_BINS)]
Deviation = Annotated[float, Meta(ge=0, le=MAX_NOISE)]  # of the noise on a count; 0 if it is exact
KeyShapes = Annotated[
    tuple[tuple[Annotated[int, Meta(ge=0)], Alphabet], ...], Meta(max_length=MAX_KEY_PARTS)
]
Levels = Annotated[
    tuple[Annotated[int, Meta(ge=2, le=MAX_SEGMENTS)], ...], Meta(max_length=MAX_SEGMENT_COLUMNS)
]
_FINE_BINS = 29  # about how many a number has


class Variant(Enum):
    """The legal combinations of job, method, values and match."""

    GAIN = auto()  # `evaluate`, which is always sealed and on WOE
    SEALED_ON_WOE = auto()
    SEALED_HIDDEN_RAW = auto()  # raw values, under a hidden or covered match
    SEALED_SHARED_RAW = auto()
    OPEN = auto()  # this and the next take raw values, a shared match and exact counts
    REGRESSION = auto()

    @property
    def is_on_woe(self) -> bool:
        return self in (Variant.GAIN, Variant.SEALED_ON_WOE)

    @property
    def is_on_known_columns(self) -> bool:
        """Whether the participant has its columns in the clear: the values, and the rows."""
        return self in (Variant.SEALED_SHARED_RAW, Variant.OPEN, Variant.REGRESSION)


class Covering(Message, frozen=True):
    ratio: CoverRatio
    part: KeyPart  # of the key, that names the person
    people: Rows


class InitiatorScreen(Message, frozen=True, kw_only=True):
    """The request, of `evaluate` too: the settings, and the shape of its file"""

    opens = (REQUEST,)
    job: Literal["screen", "evaluate"]
    method: Method
    values: ValueKind
    match: MatchKind
    cover: Covering | None
    ridge: Ridge
    bins: BinCount | None  # None if there is no label or time, so that no bins are counted
    has_fine_bins: bool
    rows: Rows
    widths: Widths  # about the columns that each feature would have
    key_parts: Annotated[int, Meta(ge=1, le=MAX_KEY_PARTS)]
    has_label: bool
    period: Period | None
    period_runs: Annotated[int, Meta(ge=0, le=MAX_PERIODS)]  # the most that there can be
    groups: Annotated[int, Meta(ge=1, le=3 * (MAX_PERIODS + 2))]  # counted, the empty ones too
    tells_kept: bool
    is_exact: bool
    models: Annotated[int, Meta(ge=0, le=MAX_MODELS)]  # that `evaluate` measures
    bundles: Annotated[int, Meta(ge=0, le=MAX_BUNDLES)] = 0  # the initiator's own
    segment_levels: Levels = ()  # of each column of `--segment`

    @property
    def variant(self) -> Variant:
        """What no initiator of this release asks for is a ProtocolError."""
        match self.job, self.method, self.values, self.match:
            case "evaluate", "sealed", "woe", _ if self.has_label and self.bins:
                return Variant.GAIN
            case "screen", "sealed", "woe", _ if self.has_label and self.bins:
                return Variant.SEALED_ON_WOE
            case "screen", "sealed", "raw", "hidden" | "cover":
                return Variant.SEALED_HIDDEN_RAW
            case "screen", "sealed", "raw", "shared":
                return Variant.SEALED_SHARED_RAW
            case "screen", "open", "raw", "shared" if self.is_exact:
                return Variant.OPEN
            case "screen", "regression", "raw", "shared" if self.is_exact:
                return Variant.REGRESSION
        raise ProtocolError("the method does not fit the values, the match or the counts")

    @property
    def total_groups(self) -> int:
        """The first groups: good and bad, in training and held out. The others are by period."""
        if self.variant is Variant.GAIN:
            return 4
        return 2 if self.has_label else 1

    @property
    def held_periods(self) -> int:
        """The most runs of periods that get a gain. No label or hold-out changes it."""
        is_by_period = self.variant is Variant.GAIN and self.period_runs > 1
        return min(self.period_runs, MAX_HELD_PERIODS) if is_by_period else 0

    @property
    def segment_counts(self) -> list[int]:
        """For each way in which the held-out rows are divided."""
        return [count for count in (*self.segment_levels, self.held_periods) if count]

    def promise(self, noise: float, their_bundles: int = 0) -> Promise:
        """A person is in the totals, in the periods, and on raw values in the tests of support.

        The participant cannot see the initiator's bundles, so each counts as holding every feature.
        """
        tables = [self.bins, self.period_runs, not self.variant.is_on_woe]
        aucs = self.models + self.bundles + their_bundles + len(self.segment_counts)
        return Promise(noise, sum(map(bool, tables)), aucs)

    @property
    def admission(self) -> Admission:
        return Admission(self.method, is_passing_secret=bool(self.bins) or self.match != "shared")

    @property
    def for_the_log(self) -> dict[str, object]:
        keys = ("match", "method", "rows", "groups", "bins", "period", "models", "bundles")
        return {key: getattr(self, key) for key in keys} | {
            "columns": len(self.widths),
            "segments": sum(self.segment_counts),
        }

    def disclosure(
        self, names_bins: bool = False, offers_bundles: bool = False
    ) -> ScreenDisclosure:
        return ScreenDisclosure(
            method=self.method,
            match=self.match,
            counts_bins=bool(self.bins),
            tells_kept=self.tells_kept,
            names_bins=names_bins,
            measures_gain=self.variant is Variant.GAIN,
            has_bundles=bool(self.bundles) or offers_bundles,
            has_segments=bool(self.segment_counts),
            is_exact=self.is_exact,
        )

    def check(self) -> None:
        """For the participant, before it acts on any of this."""
        has_cover = self.cover is not None and self.cover.part < self.key_parts
        if has_cover != (self.match == "cover"):
            raise ProtocolError("the cover does not fit the match")
        is_gain = self.variant is Variant.GAIN
        if bool(self.models) != is_gain or ((self.bundles or self.segment_levels) and not is_gain):
            raise ProtocolError("the models do not fit the job")
        runs = most_runs(self.period_runs if self.period else 0, self.rows)
        classes = 3 if self.has_label else 1  # good, bad and unlabelled
        if not 0 <= self.groups - self.total_groups <= runs * classes:
            raise ProtocolError("the request counts more groups than its rows could fill")


class ParticipantOffer(Message, frozen=True, kw_only=True):
    """The offer: its features, its limits, and the shape of its file"""

    opens = (REQUEST,)
    rows: Rows
    people: Rows  # counted only under `cover`; otherwise the rows
    key_shapes: KeyShapes
    person: Annotated[tuple[KeyPart, ...], Meta(min_length=1, max_length=MAX_KEY_PARTS)]
    min_rows: Rows
    features: Annotated[tuple[tuple[Name, Kind], ...], Meta(max_length=MAX_FEATURES)]
    widths: Widths
    left_out: Annotated[tuple[tuple[Name, Omission], ...], Meta(max_length=MAX_FEATURES)]
    bin_edges: bool
    max_bins: MostBins
    noise: Deviation
    periods_each: Annotated[int, Meta(ge=1, le=MAX_PERIODS)]  # the most that a person can be in
    tells_blank_rows: Index | None  # in `evaluate`, a feature that is blank only where all are
    bundles: Annotated[tuple[tuple[Name, Indices], ...], Meta(max_length=MAX_BUNDLES)] = ()

    @property
    def bundles_with_one_value(self) -> int:
        """The most of its bundles that one value can move. All have the column for blank rows."""
        if self.tells_blank_rows is not None:
            return len(self.bundles)
        counts = Counter(feature for _, features in self.bundles for feature in features)
        return max(counts.values(), default=0)

    def check(self, request: InitiatorScreen) -> None:
        """For the initiator, before it acts on any of this."""
        if len(self.key_shapes) != request.key_parts:
            raise ProtocolError("the participant's key is not as announced")
        of_gain = range(len(self.features)) if request.variant is Variant.GAIN else ()
        if len(self.widths) != len(self.features) or self.tells_blank_rows not in (None, *of_gain):
            raise ProtocolError("the widths do not fit the features")
        if not all(some and set(some).issubset(of_gain) for _, some in self.bundles):
            raise ProtocolError("the bundles do not fit the features")
        if request.is_exact == bool(self.noise):
            raise ProtocolError("the noise is not as asked")


@dataclass(frozen=True)
class Plan:
    request: InitiatorScreen
    offer: ParticipantOffer

    @property
    def variant(self) -> Variant:
        return self.request.variant

    @property
    def disclosure(self) -> ScreenDisclosure:
        return self.request.disclosure(self.offer.bin_edges, bool(self.offer.bundles))

    @property
    def promise(self) -> Promise:
        return self.request.promise(self.offer.noise, self.offer.bundles_with_one_value)

    @property
    def has_fine_bins(self) -> bool:
        """Of the participant's features. Under noise they always have."""
        return self.request.has_fine_bins or not self.request.is_exact

    @property
    def bins_each(self) -> int:
        """About how many a number of the participant's has, with one for its blanks."""
        return max(self.request.bins or 0, _FINE_BINS if self.has_fine_bins else 0) + 1

    @property
    def tells_chosen_rows(self) -> bool:
        """With periods only some matched rows count for VIF, and it must know which."""
        return bool(self.request.period_runs) and self.variant.is_on_known_columns

    @property
    def bucket_bits(self) -> int:
        """Of the cover list."""
        asked = self.request.cover
        return cover.bucket_bits(asked.people, self.offer.people, asked.ratio) if asked else 0

    @property
    def sealed_terms(self) -> sealed.Terms:
        request = self.request
        return sealed.Terms(request.admission, request.has_label, clamps=not request.is_exact)

    def packing(self, positions: int) -> Packing:
        """Of the counts by group."""
        offer = self.offer
        # No draw passes ten deviations, and by period all of the noise grows.
        most_noise = (10 * offer.noise + STRANGERS) * offer.periods_each**0.5 if offer.noise else 0
        rows = min(self.request.rows, positions)
        return Packing.cheapest(self.request.groups, positions, rows, math.ceil(most_noise))

    def join_sizes(self, positions: int) -> JoinSizes:
        own_columns = min(sum(self.request.widths) + 2, MAX_SEALED_COLUMNS)
        columns = max(len(self.offer.features), own_columns)
        return JoinSizes(positions, min(self.request.rows, positions), columns)

    def gain_sizes(self, positions: int, builder: WoeBuilder) -> PublicSizes:
        return PublicSizes(
            own_columns=min(sum(self.request.widths) + 1, MAX_MODEL_COLUMNS),  # with a constant
            builder=builder,
            most_rows=min(self.request.rows, positions),
            models=self.request.models,
            bundles=self.request.bundles + len(self.offer.bundles),
            segments=sum(self.request.segment_counts),
            promise=self.promise,
        )
