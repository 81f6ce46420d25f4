"""The participant's features enter the model one by one, and each model is measured on shares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.config.settings import Sizes
from fedscreen.errors import ProtocolError
from fedscreen.jobs.messages import InitiatorScreen, ParticipantOffer
from fedscreen.jobs.steps import newton
from fedscreen.jobs.steps.baseline import Baseline, with_match
from fedscreen.jobs.steps.held_out import HeldOut, Scoring
from fedscreen.jobs.steps.opening import Answering, Opened
from fedscreen.link.channel import Message
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import guards
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain import ranking, scores
from fedscreen.protocols.gain.forward import FINEST, Entry, Forward
from fedscreen.protocols.gain.ranking import Terms
from fedscreen.protocols.match.row_order import RowOrder, ZeroPadded
from fedscreen.protocols.matrix.slots import Slots
from fedscreen.protocols.matrix.woe_matrix import Precision, WoeMatrix
from fedscreen.protocols.matrix.woe_tables import WoeFeatures
from fedscreen.protocols.vif.method import Layout
from fedscreen.results.records import Entered, Model, Performance, Reason, headline_size

_PEOPLE_IN_A_UNIT = 8
_LEAST_VARIANCE = 0.05  # on the curvature rows, of what their share of the rows would hold


class InitiatorSlots(Message, frozen=True):
    slots: Annotated[int, Meta(ge=1, le=MAX_MODEL_COLUMNS)]


@dataclass(frozen=True)
class Gained:
    """The participant's features go by their place in its offer."""

    entries: dict[int, Entered]
    reasons: dict[int, Reason]
    baseline: Performance
    match: Model
    models: list[Model]
    auc_error: float = 0
    has_blank_rows: bool = False


def initiate(
    job: Opened,
    baseline: Baseline,
    theirs: WoeFeatures,
    passed: Mapping[int, float],
    names: Sequence[str],
) -> Gained:
    """`passed` are in order of IV, each with the χ² that it must add.

    A column beyond the `names` is the one for blank rows, which is no feature.
    """
    session, request, settings, rows = (
        job.session,
        job.request,
        job.side.settings.job,
        job.matched.labelled,
    )
    refitted = with_match(session.workers, baseline, job.matched)
    held = HeldOut(job, baseline, refitted)
    if not theirs.sizes:
        return Gained({}, {}, held.baseline, held.match, [held.unchanged])
    supported = [
        f for f in passed if f in theirs.tables and theirs.tables[f].support >= guards.SUPPORT
    ]
    chosen, offer = supported[:MAX_MODEL_COLUMNS], _slots(len(theirs.sizes))
    counts = offer.allot(chosen, MAX_MODEL_COLUMNS) or {}
    in_slots = list(offer.filled(counts, chosen))
    session.channel.send(InitiatorSlots(len(in_slots)))

    # The matrix over the curvature rows, and the slope over all the training rows.
    step = newton.prepare(session.workers, refitted, rows, request.own_columns)
    precision = Precision.for_gain(rows.positions)
    matrix = WoeMatrix(session, step.curved, theirs, chosen, precision, keeps_values=True)
    root, ranges = (
        math.sqrt(step.weight),
        [np.ptp(theirs.tables[f].woes) if f in chosen else 0 for f in in_slots],
    )
    steps = np.array(ranges) * step.residual_peak / root  # by which one value can move a slope
    noise, own = Noise(job.offer.noise), ZeroPadded(step.columns, rows)
    forward = _forward(
        session, request, matrix, own, in_slots, step.residual_length / root, steps, noise
    )
    strength = np.argsort(np.argsort([-[*chosen, f].index(f) for f in in_slots], kind="stable"))
    least = _LEAST_VARIANCE * step.curved.count / rows.count
    wanted, bars = np.isin(in_slots, chosen), np.array([passed.get(f, 1) for f in in_slots])
    variances = (steps * noise.deviation) ** 2
    added = forward.select(
        Entry(wanted & step.is_spread, bars, strength, settings.max_vif, least, variances)
    )
    order = [in_slots[slot] for slot in forward.order]
    chi2s = {f: float(chi2) for f, chi2 in zip(order, added, strict=True) if f < len(names)}

    # Each model is scored and ranked in shares.
    scorings, rankings = [], _rankings(request, job.offer, rows)
    for size in _sizes(settings.sizes, list(chi2s.values())):
        features = list(chi2s)[: size or 0]
        count = (
            0
            if size is None
            else len(order)
            if size == len(chi2s)
            else order.index(features[-1]) + 1
        )
        own_part, weights = _scoring(forward, step, theirs, in_slots, count)
        variance = added[:count].sum() / step.weight / step.curved.count
        scorings.append(Scoring([names[f] for f in features], own_part, weights, variance))
    models = held.measure(matrix, theirs.tables, scorings, rankings) or [held.unchanged]
    if not step.is_spread:
        job.side.observer.note(
            "No feature could enter: the baseline's errors rest on a few matched training rows."
        )

    entries = {
        f: Entered(rank, chi2, round(chi2 / sum(chi2s.values()), 2))
        for rank, (f, chi2) in enumerate(chi2s.items(), 1)
    }
    # Only a feature that was really tried may be said to add nothing.
    reasons: dict[int, Reason] = {f: "width" if f in supported else "support" for f in passed}
    for slot in np.flatnonzero(wanted):
        is_tried = step.is_spread and not forward.is_too_rare[slot]
        tried: Reason = "vif" if forward.is_collinear[slot] else "no-gain"
        reasons[in_slots[slot]] = tried if is_tried else "support"
    measured = sorted(models, key=lambda model: len(model.features)) if step.is_spread else []
    error = rankings[0].auc_noise / held.smaller_class if order else 0
    return Gained(
        entries, reasons, held.baseline, held.match, measured, error, len(order) > len(chi2s)
    )


def participate(
    session: Session, request: InitiatorScreen, job: Answering, ours: WoeFeatures
) -> None:
    if not ours.sizes:
        return
    count, row_order = session.channel.receive(InitiatorSlots).slots, job.row_order
    if count > len(ours.sizes):
        raise ProtocolError("there are more slots than features")
    precision, ones = Precision.for_gain(row_order.positions), np.ones(count)
    matrix = WoeMatrix(session, row_order, ours, (), precision, keeps_values=True)
    forward = _forward(session, request, matrix, None, range(count), 0, ones, job.noise)
    forward.select(Entry(np.zeros(count, bool), ones, np.arange(count), 1, 0, ones))
    for _ in range(request.models):
        forward.changes(forward.coefficients(0, ones), np.zeros(request.own_columns))
    parts = scores.participate(session, matrix, row_order, request.models, job.noise)
    for model, terms in enumerate(_rankings(request, job.offer, row_order)):
        noise = job.noise.of("model", model)
        ranking.measure(session, terms, parts[model], ranking.Known.void(), noise)


def _rankings(request: InitiatorScreen, offer: ParticipantOffer, rows: RowOrder) -> list[Terms]:
    noises, most = request.promise(offer).auc_noises, min(request.rows, rows.positions)
    return [Terms(rows.positions, most, noise, model == 0) for model, noise in enumerate(noises)]


def _slots(features: int) -> Slots:
    return Slots(dict.fromkeys(range(features), 1), ())


def _forward(
    session: Session,
    request: InitiatorScreen,
    matrix: WoeMatrix,
    own: ZeroPadded | None,
    in_slots: Sequence[int],
    scale: float,
    steps: Floats,
    noise: Noise,
) -> Forward:
    """The last of the initiator's columns is the residual, which `scale` makes a slope.

    Each slope gets the noise of a count, in units of its step.
    """
    ours, arithmetic = {-1: request.own_columns + 1}, session.once(Arithmetic)
    offered = Layout(ours, dict.fromkeys(range(matrix.features), 1))
    cross, corner = matrix.share(own, offered, Layout(ours, dict.fromkeys(in_slots, 1)))
    drawn = Shared.of(noise.of("slopes").normal(len(steps)) * noise.deviation)
    slope = arithmetic.scale(cross[:, -1], arithmetic.factor("initiator", scale))
    slope += arithmetic.scale(drawn, arithmetic.factor("initiator", steps))
    return Forward(session, corner, cross[:, :-1], arithmetic.truncate(slope))


def _scoring(
    forward: Forward, step: newton.Step, theirs: WoeFeatures, in_slots: Sequence[int], size: int
) -> tuple[Floats, dict[int, float]]:
    """Coefficients open on the scale of WOE, and the initiator's own for each deviation.

    One person moves an own one by their entry in its column, so a peaked column opens coarsely.
    """
    root, tables = (
        math.sqrt(step.weight),
        {slot: theirs.tables[in_slots[slot]] for slot in forward.order[:size]},
    )
    lengths = np.array(
        [tables[slot].length if slot in tables else 1 for slot in range(len(in_slots))]
    )
    found = forward.coefficients(size, 1 / root / lengths)
    jump = max((abs(found[slot]) * np.ptp(table.woes) for slot, table in tables.items()), default=0)
    units = np.maximum(
        FINEST * root * math.sqrt(step.curved.count), _PEOPLE_IN_A_UNIT * jump * step.peaks
    )
    changes = forward.changes(found, np.where(step.peaks > 0, FINEST / units, 0))
    weights = {in_slots[slot]: found[slot] / root for slot in tables}
    return step.basis @ changes / root, weights


def _sizes(asked: Sizes, added: Sequence[float]) -> list[int | None]:
    """By default the shortlist, and all that entered. The headline's is first, and none repeats."""
    shortlist = headline_size(added, range(len(added) + 1))
    sizes = [len(added) if s == "all" else min(s, len(added)) for s in asked or (shortlist, "all")]
    distinct = dict.fromkeys([headline_size(added, sizes), *sizes])
    return [*distinct, *[None] * (len(sizes) - len(distinct))]
