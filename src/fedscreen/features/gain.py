"""What the participant's features add to the initiator's own model: both roles.

The initiator has the label y, its own columns X, and its model's probabilities p. The participant's
WOE columns Z exist only as shares. A model with some of them is one Newton step from the own model:

    coefficients = curvature⁻¹ · slope
    curvature = [X Z]ᵀ·diag(p(1 - p))·[X Z]              slope = [X Z]ᵀ·(y - p)

Both are over the matched training rows, and p is from the own model refitted with a flag for the
match. In the curvature, a secret subsample of rows stands in for the weights. Only the slope gets
noise. `initiate` and `participate` go through the same five steps:

    1. The initiator says how many slots the matrix has for columns of Z, and fills them in private.
    2. The curvature and the slope are shared (`newton`, `woe_builders`), with noise on the slope.
    3. Features enter one by one, by the χ² that each adds (`forward`).
    4. Each model's coefficients open to the initiator, to two digits.
    5. Each model scores every row in shares (`scores`), and its AUC over the held-out rows opens,
       with noise (`ranking`, `held_out`).

The initiator learns what `forward` and `ranking` open, and no score. The participant learns the
number of slots and of rounds, both padded, and the number of models, which is in the request. It
cannot tell which rows train, which are held out, or which of its features entered.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.config.settings import Job, Sizes
from fedscreen.errors import ProtocolError
from fedscreen.features import newton, own_model
from fedscreen.features.held_out import Addition, HeldOut
from fedscreen.features.newton import NewtonStep
from fedscreen.features.own_model import OwnModel
from fedscreen.features.sample import Sample
from fedscreen.link.channel import Message
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import guards
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain import forward, ranking, scores
from fedscreen.protocols.gain.forward import FINEST_COEFFICIENT, EntryRules, Forward, Selection
from fedscreen.protocols.gain.ranking import RankingSizes
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import woe_builders
from fedscreen.protocols.matrix.joined_matrix import ByJoin
from fedscreen.protocols.matrix.layout import OWN_BLOCK, Layout
from fedscreen.protocols.matrix.slots import LEAST_NARROW, Slots, required
from fedscreen.protocols.matrix.woe_builders import WoeBuilder, WoeShares
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeFeatures, WoeTable
from fedscreen.protocols.vif.elimination import LEAST_ROUNDS
from fedscreen.results.features import Entered, Reason
from fedscreen.results.gain import Model, Performance, headline_size
from fedscreen.stats import roc

_PEOPLE_IN_A_UNIT = 8  # an own coefficient opens in units that so many people could move it by
_LEAST_VARIANCE = 0.05  # on the curvature rows, of what their share of the rows would hold


class InitiatorSlots(Message, frozen=True):
    """How many of the participant's features the matrix has room for, padded."""

    opens = ("gain",)
    slots: Annotated[int, Meta(ge=1, le=MAX_MODEL_COLUMNS)]


@dataclass(frozen=True, kw_only=True)
class PublicSizes:
    """What both sides know beforehand."""

    own_columns: int  # of X, at most
    builder: WoeBuilder
    most_rows: int  # that can have matched
    auc_noises: Sequence[float]  # for each model, the headline's first
    noise_deviation: float  # of a count

    @property
    def rankings(self) -> list[RankingSizes]:
        positions = self.builder.scored_positions
        return [
            RankingSizes(positions, self.most_rows, noise, is_headline=model == 0)
            for model, noise in enumerate(self.auc_noises)
        ]

    def layout(self, features: Sequence[int]) -> Layout:
        """X and the residual as one block, and a column for each of these features."""
        return Layout({OWN_BLOCK: self.own_columns + 1}, dict.fromkeys(features, 1))


@dataclass(frozen=True, kw_only=True)
class Gained:
    """The participant's features go by their index in its offer."""

    entries: dict[int, Entered]
    reasons: dict[int, Reason]  # why each that passed would have stayed out
    baseline: Performance  # of the own model
    match: Model
    models: list[Model]
    auc_error: float = 0
    has_blank_rows: bool = False


def initiate(
    session: Session,
    sizes: PublicSizes,
    job: Job,
    own: OwnModel,
    matched: Sample,
    theirs: WoeFeatures,
    bars: Mapping[int, float],
    names: Sequence[str],
) -> Gained:
    """`bars` has the features that passed alone, by descending IV, each with the χ² it must add.

    A column beyond the `names` is the one for rows with no value at all, which is no feature.
    """
    with_match = own_model.with_match(session.workers, own, matched)
    held_out = HeldOut(session.workers, own, with_match, matched.held, job.good_weight)
    unchanged = replace(held_out.match, beyond_match=roc.rise(0, 0))
    if not theirs.sizes:
        return Gained(
            entries={}, reasons={}, baseline=held_out.own, match=held_out.match, models=[unchanged]
        )

    # 1. Fill the slots.
    offer = range(len(theirs.sizes))
    tables = owned(theirs.tables)
    supported = [f for f in bars if f in tables and tables[f].support >= guards.SUPPORT]
    chosen = supported[:MAX_MODEL_COLUMNS]
    slots = Slots(dict.fromkeys(offer, 1), keep=())
    counts = required(slots.allot(chosen, MAX_MODEL_COLUMNS))
    in_slots = list(slots.filled(counts, chosen))
    session.channel.send(InitiatorSlots(len(in_slots)))

    # 2. Share the curvature and the slope. Both are divided by the weight of a curvature row.
    training = matched.training
    most_rows = woe_builders.most_curvature_rows(sizes.most_rows)
    step = newton.prepare(session.workers, with_match, training, sizes.own_columns, most_rows)
    columns = OwnColumns(
        tables={f: tables[f] for f in chosen},
        matched=matched.chosen,
        rows=training,
        multiplied=step.curvature_rows,
        columns=step.columns,
    )
    offered = sizes.layout(offer)
    matrix = sizes.builder.share(session, theirs.end, columns, offered, sizes.layout(in_slots))
    root = math.sqrt(step.row_weight)
    spans = np.array([np.ptp(tables[f].woes) if f in chosen else 0 for f in in_slots])
    sensitivities = spans * step.residual_peak / root  # the most that one value moves each slope
    slope = _noisy_slope(session, matrix, step.residual_length / root, sensitivities, None)

    # 3. Select.
    weakness = [chosen.index(f) if f in chosen else len(chosen) for f in in_slots]
    rules = EntryRules(
        wanted=np.isin(in_slots, chosen) & step.is_spread,
        bars=np.array([bars.get(f, 1) for f in in_slots]),
        tie_priority=np.argsort(np.argsort(np.negative(weakness), kind="stable")),
        max_vif=job.max_vif,
        least_variance=_LEAST_VARIANCE * step.curvature_rows.count / training.count,
        noise_variances=(sensitivities * sizes.noise_deviation) ** 2,
    )
    selector = Forward(session, matrix.corner, matrix.cross[:, :-1], slope)
    selection = owned(selector.select(rules))
    order = [in_slots[slot] for slot in selection.order]
    chi2s = {f: float(c) for f, c in zip(order, selection.added, strict=True) if f < len(names)}

    # 4. Open each model's coefficients.
    banded = []
    for size in _model_sizes(job.sizes, list(chi2s.values())):
        entered = _first_columns(order, list(chi2s), size)
        coefficients, own_changes = _open_coefficients(selector, step, tables, in_slots, entered)
        chi2 = selection.added[: len(entered)].sum()
        addition = Addition(
            names=[names[f] for f in entered if f in chi2s],
            own_changes=own_changes,
            coefficients=coefficients,
            variance=chi2 / step.row_weight / step.curvature_rows.count,
        )
        banded.append(held_out.banded(addition, tables))

    # 5. Score and rank each model.
    values = matrix.values(session, matched.held, {f: tables[f] for f in order}, selector.rounds)
    by_model = [model.coefficients for model in banded]
    parts = scores.initiate(session, values, by_model, [model.own_scores for model in banded])
    models = []
    for model, part, ranking_sizes in zip(banded, parts, sizes.rankings, strict=True):
        rows = held_out.rows_to_rank(model, part, values, ranking_sizes)
        ranked = owned(ranking.measure(session, ranking_sizes, rows, None, None))
        if rows.is_asked:
            models.append(held_out.result(model, rows, ranking_sizes, ranked))
    models.sort(key=lambda model: len(model.features))

    reasons: dict[int, Reason] = {f: "width" if f in supported else "support" for f in bars}
    reasons |= {f: _reason(rules, selection, in_slots.index(f)) for f in chosen}
    if not step.is_spread:
        session.observer.note(
            "No feature could enter: the baseline's errors rest on a few matched training rows."
        )
    return Gained(
        entries={
            f: Entered(rank=rank, chi2=chi2, share=round(chi2 / sum(chi2s.values()), 2))
            for rank, (f, chi2) in enumerate(chi2s.items(), 1)
        },
        reasons=reasons,
        baseline=held_out.own,
        match=held_out.match,
        models=(models or [unchanged]) if step.is_spread else [],
        auc_error=sizes.auc_noises[0] / held_out.smaller_class if order else 0,
        has_blank_rows=len(order) > len(chi2s),
    )


def participate(
    session: Session, sizes: PublicSizes, row_order: RowOrder, ours: WoeFeatures, noise: Noise
) -> None:
    """Each None below stands where the initiator passes something private."""
    if not ours.sizes:
        return

    # 1. Learn the number of slots.
    offer = range(len(ours.sizes))
    slots = range(session.channel.receive(InitiatorSlots).slots)
    if len(slots) > len(offer):
        raise ProtocolError("there are more slots than features")

    # 2. Share the curvature and the slope.
    matrix = sizes.builder.share(session, ours.end, None, sizes.layout(offer), sizes.layout(slots))
    slope = _noisy_slope(session, matrix, None, None, noise)

    # 3. Select.
    selector = Forward(session, matrix.corner, matrix.cross[:, :-1], slope)
    selector.select(None)

    # 4. Open each model's coefficients to the initiator.
    for _ in sizes.rankings:
        selector.coefficients(None, None)
        selector.own_changes(None, None)

    # 5. Score and rank each model.
    values = matrix.values(session, row_order, None, selector.rounds)
    parts = scores.participate(session, values, row_order, len(sizes.rankings), noise)
    for model, ranking_sizes in enumerate(sizes.rankings):
        ranking.measure(session, ranking_sizes, None, parts[model], noise.of("model", model))


def traffic(sizes: PublicSizes, bins: Sequence[int]) -> tuple[int, int]:
    """About the least and the most bytes, for an offer of features with so many bins."""
    if not bins:
        return 0, 0
    builder = sizes.builder
    models = len(sizes.rankings)
    offered = sizes.layout(range(len(bins)))

    def total(most_slots: int, most_rounds: int) -> int:
        slots = min(len(bins), most_slots)
        rounds = min(slots, most_rounds)
        return (
            builder.traffic(offered, sizes.layout(range(slots)), bins)
            + forward.traffic(slots, sizes.own_columns, models, rounds)
            + builder.scoring_traffic(bins, rounds, models)
            + models * scores.traffic(builder.scored_positions, isinstance(builder, ByJoin))
            + sum(map(ranking.traffic, sizes.rankings))
        )

    return total(LEAST_NARROW, LEAST_ROUNDS), total(MAX_MODEL_COLUMNS, MAX_MODEL_COLUMNS)


def _noisy_slope(
    session: Session,
    matrix: WoeShares,
    scale: Private[float],
    sensitivities: Private[Floats],
    participants_noise: Private[Noise],
) -> Shared:
    """Each slope gets the noise of a count, in units of what one person can move it by."""
    arithmetic = session.once(Arithmetic)
    by_unit_residual = matrix.cross[:, -1]
    (count,) = by_unit_residual.shape
    drawn = Shared.zeros(count)
    if noise := participants_noise:
        drawn = drawn.plus(noise.of("slopes").normal(count) * noise.deviation)
    slope = arithmetic.scale(by_unit_residual, arithmetic.commit("initiator", scale, count=1))
    slope += arithmetic.scale(drawn, arithmetic.commit("initiator", sensitivities, count))
    return arithmetic.truncate(slope)


def _model_sizes(asked: Sizes, added: Sequence[float]) -> list[int | None]:
    """The features in each model, the headline's first: by default a shortlist, and all.

    The number of models is public, so a size that repeats becomes None, a model that opens nothing.
    """
    shortlist = headline_size(added, range(len(added) + 1))
    sizes = [len(added) if s == "all" else min(s, len(added)) for s in asked or (shortlist, "all")]
    distinct = dict.fromkeys([headline_size(added, sizes), *sizes])
    return [*distinct, *[None] * (len(sizes) - len(distinct))]


def _first_columns(order: list[int], features: list[int], size: int | None) -> list[int]:
    """The columns that entered up to the `size`th feature. The fullest model has them all."""
    if size == len(features):
        return order
    return order[: order.index(features[size - 1]) + 1] if size else []


def _open_coefficients(
    selector: Forward,
    step: NewtonStep,
    tables: Mapping[int, WoeTable],
    in_slots: Sequence[int],
    entered: Sequence[int],
) -> tuple[dict[int, float], Floats]:
    """One model's coefficients for these features, and its changes in the own model's.

    A feature's opens on the scale of WOE, and an own column's for each deviation. One person moves
    the latter by their entry in the column, so that of a peaked column opens more coarsely.
    """
    root = math.sqrt(step.row_weight)
    scales = np.array([1 / root / tables[f].length if f in entered else 0 for f in in_slots])
    opened = owned(selector.coefficients(len(entered), scales))
    of_feature = {f: opened[in_slots.index(f)] for f in entered}

    jump = max((abs(c) * np.ptp(tables[f].woes) for f, c in of_feature.items()), default=0)
    finest = FINEST_COEFFICIENT * root * math.sqrt(step.curvature_rows.count)
    units = np.maximum(finest, _PEOPLE_IN_A_UNIT * jump * step.peaks)
    is_asked = (step.peaks > 0) & opened.any()
    changes = owned(selector.own_changes(opened, np.where(is_asked, FINEST_COEFFICIENT / units, 0)))
    return {f: c / root for f, c in of_feature.items()}, step.basis @ changes / root


def _reason(rules: EntryRules, selection: Selection, slot: int) -> Reason:
    """Only a feature that was really tried may be said to add nothing."""
    if not rules.wanted[slot] or selection.is_too_rare[slot]:
        return "support"
    return "vif" if selection.is_collinear[slot] else "no-gain"
