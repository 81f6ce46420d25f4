"""The participant's features enter the model one by one, and each model is measured on shares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.jobs.steps import newton
from fedscreen.jobs.steps.baseline import Baseline, with_match
from fedscreen.jobs.steps.held_out import HeldOut, Scoring
from fedscreen.jobs.steps.messages import InitiatorScreen
from fedscreen.jobs.steps.opening import Opened
from fedscreen.link.channel import Message
from fedscreen.model import guards
from fedscreen.model.arrays import Floats
from fedscreen.model.errors import ProtocolError
from fedscreen.model.limits import MAX_MODEL_COLUMNS
from fedscreen.model.records import SHORTLIST, Entered, Model, Performance, Reason
from fedscreen.model.settings import Sizes
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic
from fedscreen.protocols import ranking, scores
from fedscreen.protocols.forward import FINEST, Entry, Forward
from fedscreen.protocols.lineup import Lineup, Scattered
from fedscreen.protocols.slots import Slots
from fedscreen.protocols.vif_method import Layout
from fedscreen.protocols.woe_matrix import Precision, WoeMatrix
from fedscreen.protocols.woe_tables import WoeFeatures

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


def initiate(
    job: Opened,
    baseline: Baseline,
    theirs: WoeFeatures,
    passed: Mapping[int, float],
    names: Sequence[str],
) -> Gained:
    """`passed` are in order of IV, each with the χ² that it must add."""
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
    curved, precision = job.masked(step.curved), Precision.for_gain(rows.places)
    matrix = WoeMatrix(session, curved, theirs, chosen, precision, keeps_values=True)
    own = Scattered(step.columns, job.masked(rows))
    forward = _forward(
        session, request, matrix, own, in_slots, step.residual_length / math.sqrt(step.weight)
    )
    strength = np.argsort(np.argsort([-[*chosen, f].index(f) for f in in_slots], kind="stable"))
    least = _LEAST_VARIANCE * step.curved.count / rows.count
    wanted, bars = np.isin(in_slots, chosen), np.array([passed.get(f, 1) for f in in_slots])
    added = forward.select(Entry(wanted & step.is_spread, bars, strength, settings.max_vif, least))
    order = [in_slots[slot] for slot in forward.order]

    # Each model is scored and ranked in shares.
    scorings = [
        _scoring(forward, step, theirs, in_slots, size) for size in _sizes(settings.sizes, added)
    ]
    models = {len(m.features): m for m in held.measure(matrix, theirs.tables, scorings, names)}
    if not step.is_spread:
        job.side.observer.note(
            "No feature could enter: the baseline's errors rest on a few matched training rows."
        )

    entries = {
        f: Entered(rank, float(chi2), round(float(chi2 / added.sum()), 2))
        for rank, (f, chi2) in enumerate(zip(order, added, strict=True), 1)
    }
    # Only a feature that was really tried may be said to add nothing.
    reasons: dict[int, Reason] = {f: "width" if f in supported else "support" for f in passed}
    for slot in np.flatnonzero(wanted):
        is_tried = step.is_spread and not forward.is_too_rare[slot]
        tried: Reason = "vif" if forward.is_collinear[slot] else "no-gain"
        reasons[in_slots[slot]] = tried if is_tried else "support"
    measured = [models[size] for size in sorted(models) if step.is_spread]
    return Gained(entries, reasons, held.baseline, held.match, measured)


def participate(
    session: Session, request: InitiatorScreen, lineup: Lineup, ours: WoeFeatures
) -> None:
    if not ours.sizes:
        return
    count = session.channel.receive(InitiatorSlots).slots
    if count > len(ours.sizes):
        raise ProtocolError("there are more slots than features")
    matrix = WoeMatrix(
        session, lineup, ours, (), Precision.for_gain(lineup.places), keeps_values=True
    )
    forward = _forward(session, request, matrix, None, range(count), 0)
    forward.select(Entry(np.zeros(count, bool), np.ones(count), np.arange(count), 1, 0))
    for _ in range(request.models):
        forward.changes(forward.coefficients(0, np.ones(count)), np.zeros(request.own_columns))
    for cells in scores.participate(session, matrix, request.models):
        ranking.measure(session, cells, lineup.places, request.most_matched(lineup), ranking.void())


def _slots(features: int) -> Slots:
    return Slots(dict.fromkeys(range(features), 1), ())


def _forward(
    session: Session,
    request: InitiatorScreen,
    matrix: WoeMatrix,
    own: Scattered | None,
    in_slots: Sequence[int],
    scale: float,
) -> Forward:
    """The last of the initiator's columns is the residual, which `scale` makes a slope."""
    ours, arithmetic = {-1: request.own_columns + 1}, session.once(Arithmetic)
    offered = Layout(ours, dict.fromkeys(range(matrix.features), 1))
    cross, corner = matrix.share(own, offered, Layout(ours, dict.fromkeys(in_slots, 1)))
    slope = arithmetic.truncate(
        arithmetic.scale(cross[:, -1], arithmetic.factor("initiator", scale))
    )
    return Forward(session, corner, cross[:, :-1], slope)


def _scoring(
    forward: Forward, step: newton.Step, theirs: WoeFeatures, in_slots: Sequence[int], size: int
) -> Scoring:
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
    return Scoring(step.basis @ changes / root, weights)


def _sizes(asked: Sizes, added: Floats) -> list[int]:
    """By default the shortlist, and all that entered."""
    shortlist = int(np.searchsorted(np.cumsum([0, *added]), SHORTLIST * added.sum() - 1e-9))
    return [
        len(added) if size == "all" else min(size, len(added))
        for size in asked or (shortlist, "all")
    ]
