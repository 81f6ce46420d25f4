"""What a result of `evaluate` says of the models: their gain, and what that is worth."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from fedscreen.config.settings import Role

SHORTLIST = 0.9  # of the final χ²
TermKind = Literal["constant", "woe", "rank", "bend", "blank", "value"]


class Performance(Struct):
    """On the held-out rows."""

    auc: float
    auc_matched: float | None  # with features, only under `--exact`
    ks: float | None  # with noise, this and the next two are only for the headline's model
    roc: list[tuple[float, float]]  # the shares of goods and of bads that a cut-off refuses
    bad_rates: list[float]  # among those approved, at 5%, 10% ... 100% approval


class Rise(Struct):
    """In held-out AUC, with its 95% bounds."""

    gain: float
    low: float
    high: float

    @property
    def is_shown(self) -> bool:
        return round(self.low, 3) > 0


class Model(Performance):
    features: list[str]  # the participant's, in order of entry
    gain: float  # over the own model, as are its bounds
    low: float
    high: float
    beyond_match: Rise | None = None
    # The likely shares of goods and of bads that only one of this and the own model approves, where
    # both approve 5%, 10% ... 100% of the goods. The intervals of `Value` rest on them.
    swaps: list[tuple[float, float]] = []

    @property
    def is_shown(self) -> bool:
        return Rise(self.gain, self.low, self.high).is_shown


class Bundle(Model, kw_only=True):
    """The fullest model that these features alone give. `features` are those that entered it."""

    name: str
    offered: list[str]  # all that it holds
    defined_by: Role


class Segment(Struct, kw_only=True):
    """The headline's model within some of the held-out rows: a level of a column, or a period."""

    name: str  # COLUMN=LEVEL, or the period
    column: str
    level: str | None  # None for the blanks
    rows: int
    bads: int
    matched: int
    # These are all null where it has too few bads or goods.
    baseline_auc: float | None = None
    auc: float | None = None
    gain: float | None = None
    low: float | None = None
    high: float | None = None


class Term(Struct):
    """One column of the own model."""

    feature: str | None  # None for the constant
    kind: TermKind
    coefficient: float
    error: float
    at: float | None = None  # where a bend is, or the score's value that a flag marks


class Value(Struct, kw_only=True):
    """What a model is worth beside the own model. Shares and amounts are for each applicant."""

    approval: float
    loss: float | None
    profit: float | None
    price: float
    good_weight: float
    hit_rate: float
    baseline_bad_rate: float  # among those approved, as is the next
    bad_rate: float
    bads_avoided: float  # at the same approval rate
    bads_avoided_low: float
    bads_avoided_high: float
    extra_approvals: float  # at the same bad rate
    extra_approvals_low: float
    extra_approvals_high: float
    # These need the loss and the profit.
    per_applicant: float | None = None  # after the price of the hits
    low: float | None = None
    high: float | None = None
    break_even_price: float | None = None  # of one hit
    break_even_low: float | None = None
    break_even_high: float | None = None


class Gain(Struct):
    baseline: Performance  # the initiator's own model
    models: list[Model]
    match: Model | None = None  # the own model, refitted with who matched; not in release 0.2
    training_auc: float | None = None  # the own model's
    is_overfitted: bool = False  # whether that is far above its held-out AUC
    auc_error: float = 0  # the deviation that noise gives the headline's AUC
    has_blank_rows: bool = False  # whether the models have a column for rows with no value at all
    terms: list[Term] = []  # of the own model
    bundles: list[Bundle] = []
    segments: list[Segment] = []
    periods: list[Segment] = []


class Holdout(Struct):
    rule: str
    rows: int
    bads: int
    fingerprint: str  # of the held-out people and their labels
    matched: int = 0
    matched_bads: int = 0
    periods: list[str] = []  # of those in `period_rows`, the ones out of time
    # Of the matched, those for whom the participant has no value at all, counted with its noise.
    blank_goods: int = 0
    blank_bads: int = 0


def headline_size(added: Sequence[float], sizes: Sequence[int]) -> int:
    """The smallest of these model sizes with nearly all the χ² that the features added.

    The held-out rows have no say, since a model chosen on them would be flattered.
    """
    enough = (size for size in sizes if sum(added[:size]) >= SHORTLIST * sum(added) - 1e-9)
    return min(enough, default=max(sizes))
