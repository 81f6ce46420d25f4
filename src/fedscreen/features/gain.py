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
    4. Each model's coefficients open to the initiator, to two digits. Steps 3 and 4 are
       then repeated for all the bundles in step, each among its features alone.
    5. Each model scores every row in shares (`scores`), and its AUC over the held-out rows opens,
       with noise (`ranking`, `held_out`). The headline's also opens within each segment.

The initiator learns what `forward` and `ranking` open, and no score. The participant learns the
number of slots and of rounds, both padded, and the numbers of models, bundles and segments, which
are in the request. It cannot tell which rows train, which are held out, or which of its features
entered.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Bytes, Floats
from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.config.settings import Job, Sizes
from fedscreen.errors import ProtocolError
from fedscreen.features import newton, own_model
from fedscreen.features.entry import Selector, candidates
from fedscreen.features.held_out import Banded, Cohort, HeldOut, Spread
from fedscreen.features.own_model import OwnModel
from fedscreen.features.sample import Sample
from fedscreen.link.channel import Message
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import guards
from fedscreen.privacy.noise import Noise
from fedscreen.privacy.promise import Promise
from fedscreen.protocols.gain import forward, ranking, scores
from fedscreen.protocols.gain.forward import Forward
from fedscreen.protocols.gain.ranking import RankingSizes
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import woe_builders
from fedscreen.protocols.matrix.joined_matrix import ByJoin
from fedscreen.protocols.matrix.layout import OWN_BLOCK, Layout
from fedscreen.protocols.matrix.slots import Slots, required
from fedscreen.protocols.matrix.woe_builders import WoeBuilder, WoeShares
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeFeatures
from fedscreen.results.features import Entered, Reason
from fedscreen.results.gain import Model, Performance, Rise, headline_size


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
    models: int  # among all the features, the headline's first
    bundles: int
    segments: int  # padded
    promise: Promise

    @property
    def further(self) -> int:
        """The models after the headline's, those of bundles included."""
        return self.models - 1 + self.bundles

    @property
    def rankings(self) -> list[list[RankingSizes]]:
        """For each model and then each bundle, the AUCs that open."""
        promise = self.promise
        sized = partial(RankingSizes, self.builder.scored_positions, self.most_rows)
        segments = [sized(promise.further_noise, "segment")] * self.segments
        further = [[sized(promise.further_noise, "model")]] * self.further
        return [[sized(promise.headline_noise, "headline"), *segments], *further]

    def layout(self, features: Sequence[int]) -> Layout:
        """X and the residual as one block, and a column for each of these features."""
        return Layout({OWN_BLOCK: self.own_columns + 1}, dict.fromkeys(features, 1))


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What the initiator wants measured. Features go by their index in the offer."""

    names: Sequence[str]  # a column beyond these is the one for rows with no value at all
    bars: Mapping[int, float]  # those that passed alone, by descending IV, and the χ² each must add
    bundles: Sequence[Mapping[int, float]]  # the same, had only its features been offered
    segments: Sequence[Bools]  # among the held-out rows


@dataclass(frozen=True, kw_only=True)
class Gained:
    """The participant's features go by their index in its offer."""

    entries: dict[int, Entered]
    reasons: dict[int, Reason]  # why each that passed would have stayed out
    baseline: Performance  # of the own model
    match: Model
    models: list[Model]
    bundles: list[Model]
    segments: list[tuple[float, Rise]]  # the own model's AUC, and the headline's gain
    auc_error: float = 0
    has_blank_rows: bool = False


def initiate(
    session: Session,
    sizes: PublicSizes,
    job: Job,
    own: OwnModel,
    matched: Sample,
    theirs: WoeFeatures,
    asked: Questions,
) -> Gained:
    with_match = own_model.with_match(session.workers, own, matched)
    held_out = HeldOut(session.workers, own, with_match, matched.held, job.good_weight)
    cohorts = [held_out.cohort(members) for members in asked.segments]
    if not theirs.sizes:
        return Gained(
            entries={},
            reasons={},
            baseline=held_out.own,
            match=held_out.match,
            models=[held_out.unchanged],
            bundles=[],
            segments=[(cohort.own_auc, cohort.rise_by_match) for cohort in cohorts],
        )

    # 1. Fill the slots.
    offer = range(len(theirs.sizes))
    tables = owned(theirs.tables)
    supported = [f for f in asked.bars if f in tables and tables[f].support >= guards.SUPPORT]
    chosen = candidates(supported, asked.bundles)
    if any(f in bundle for f in set(supported) - set(chosen) for bundle in asked.bundles):
        session.observer.note(
            f"Only {MAX_MODEL_COLUMNS} features are tried, which leaves out the weakest of a "
            "bundle's. Its gain may be understated. Ask the participant for a shorter offer."
        )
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

    # 3 and 4. Select and open the models: among all the features, and then within each bundle.
    cross = matrix.cross[:, :-1]
    selector = Selector(
        forward=Forward(
            session, matrix.corner, cross, slope, None, spans, step.peaks, sizes.further
        ),
        step=step,
        tables={f: tables[f] for f in chosen},
        in_slots=in_slots,
        names=asked.names,
        max_vif=job.max_vif,
        spans=spans,
        slope_noises=sensitivities * sizes.promise.deviation,
    )
    (entries,) = selector.select([asked.bars])
    chi2s = entries.features
    model_sizes = _model_sizes(job.sizes, list(chi2s.values()))
    additions = [selector.open_model(entries, size) for size in model_sizes]
    for within in selector.select(asked.bundles):
        additions.append(selector.open_model(within, len(within.features)))

    # 5. Score and rank each model.
    banded = [held_out.banded(addition, tables) for addition in additions]
    used = {f: tables[f] for model in banded for f in model.coefficients}
    values = matrix.values(session, matched.held, used, selector.forward.rounds)
    by_model = [model.coefficients for model in banded]
    parts = scores.initiate(session, values, by_model, [model.own_scores for model in banded])
    measure = partial(_measure, session, held_out, values.spread)
    rankings = sizes.rankings
    headline, in_segments = measure(banded[0], parts[0], rankings[0], cohorts)
    further = [model for model, _ in map(measure, banded[1:], parts[1:], rankings[1:])]
    models = [model for model in (headline, *further[: sizes.models - 1]) if model]
    models.sort(key=lambda model: len(model.features))
    bundles = [model or held_out.unchanged for model in further[sizes.models - 1 :]]

    reasons: dict[int, Reason] = {f: "width" if f in supported else "support" for f in asked.bars}
    if not step.is_spread:
        session.observer.note(
            "No feature could enter: the baseline's errors rest on a few matched training rows."
        )
    auc_error = sizes.promise.headline_noise / held_out.everyone.smaller_class
    return Gained(
        entries={
            f: Entered(rank=rank, chi2=chi2, share=round(chi2 / sum(chi2s.values()), 2))
            for rank, (f, chi2) in enumerate(chi2s.items(), 1)
        },
        reasons=reasons | entries.reasons,
        baseline=held_out.own,
        match=held_out.match,
        models=(models or [held_out.unchanged]) if step.is_spread else [],
        bundles=bundles if step.is_spread else [],
        segments=in_segments if step.is_spread else [],
        auc_error=auc_error if entries.columns else 0,
        has_blank_rows=len(entries.columns) > len(chi2s),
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

    # 3 and 4. Select and open the models: among all the features, and then within each bundle.
    cross = matrix.cross[:, :-1]
    selector = Forward(session, matrix.corner, cross, slope, noise, None, None, sizes.further)
    for selections, models_each in ((1, sizes.models), (sizes.bundles, 1)):
        for sweep in selector.select([None] * selections) * models_each:
            selector.coefficients(sweep, None, None)
            selector.own_changes(None, None)

    # 5. Score and rank each model.
    values = matrix.values(session, row_order, None, selector.rounds)
    parts = scores.participate(session, values, row_order, len(sizes.rankings), noise)
    for model, figures in enumerate(sizes.rankings):
        ranking.measure(session, figures, None, parts[model], noise.of("model", model))


def traffic(sizes: PublicSizes, bins: Sequence[int], most_slots: int, most_rounds: int) -> int:
    """About the bytes, for an offer of features with so many bins."""
    if not bins:
        return 0
    builder = sizes.builder
    models = len(sizes.rankings)
    selections = 1 + sizes.bundles
    slots = min(len(bins), most_slots)
    rounds = min(slots, most_rounds)
    return (
        builder.traffic(sizes.layout(range(len(bins))), sizes.layout(range(slots)), bins)
        + forward.traffic(slots, sizes.own_columns, selections, models, rounds)
        + builder.scoring_traffic(bins, slots, min(selections * rounds, slots), models)
        + models * scores.traffic(builder.scored_positions, isinstance(builder, ByJoin))
        + sum(map(ranking.traffic, sizes.rankings))
    )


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


def _measure(
    session: Session,
    held_out: HeldOut,
    spread: Spread,
    model: Banded,
    parts: Bytes,
    figures: Sequence[RankingSizes],
    segments: Sequence[Cohort] = (),
) -> tuple[Model | None, list[tuple[float, Rise]]]:
    """One model, or None if it adds no column; and in each segment, the own AUC and the gain."""
    cohorts = [held_out.everyone, *segments]
    rows = [
        held_out.rows_to_rank(model, parts, spread, sizes, cohort)
        for sizes, cohort in zip(figures, cohorts, strict=False)
    ]
    if spare := figures[len(rows) :]:
        padding = held_out.rows_to_rank(model, parts, spread, spare[0], held_out.everyone)
        rows += [replace(padding, is_asked=False)] * len(spare)
    ranked = list(map(owned, ranking.measure(session, figures, rows, None, None)))
    in_segments = []
    for at, cohort in enumerate(segments, 1):
        rise = cohort.rise_by_match
        if rows[at].is_asked:
            rise = held_out.rise_within(cohort, model, figures[at], ranked[at], ranked[0])
        in_segments.append((cohort.own_auc, rise))
    found = held_out.result(model, rows[0], figures[0], ranked[0]) if rows[0].is_asked else None
    return found, in_segments
