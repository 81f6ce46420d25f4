"""The traffic that a job will take, from what both sides know before any data is used."""

from functools import partial

import msgspec

from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.config.settings import COVER, MatchKind, Policy
from fedscreen.errors import Cause, RefusedError
from fedscreen.features import gain
from fedscreen.jobs.plan import Covering, Plan, Variant
from fedscreen.mpc import product
from fedscreen.protocols import bin_counts
from fedscreen.protocols.hidden_raw import hidden_matrix
from fedscreen.protocols.match import alignment, cover
from fedscreen.protocols.matrix import shared_matrix, woe_builders
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.slots import LEAST_NARROW
from fedscreen.protocols.matrix.woe_builders import WoeBuilder
from fedscreen.protocols.vif import in_the_open, on_woe, regression, sealed
from fedscreen.protocols.vif.elimination import LEAST_ROUNDS
from fedscreen.protocols.vif.entry import whole_offer

MOST_UNASKED = 20e9  # bytes, under a hidden match that nobody named
_OTHER_BINS = 3  # of a text, beyond its width: its commonest level, the others and the blanks
_USUAL_ROUNDS = 16


def traffic(plan: Plan) -> tuple[int, int]:
    """About the least and the most bytes. Blanks, common values and drops make the difference."""
    request = plan.request
    offer = plan.offer
    their_rows = offer.rows
    if request.cover:
        share = cover.covered_share(request.cover.people, plan.bucket_bits)
        their_rows = int(their_rows * share) + 1
    positions = alignment.positions(request.rows, their_rows)
    matching = alignment.traffic(request.rows, their_rows) + product.traffic(1, 1, positions)
    if request.match == "shared":
        positions = min(request.rows, their_rows)

    counting = bin_counts.traffic(plan.packing(positions), sum(_bins(plan))) if request.bins else 0
    builder = woe_builder(plan, positions) if plan.variant.is_on_woe else None
    least, most = _together(plan, positions, builder)
    return matching + counting + least, matching + counting + most


def woe_builder(plan: Plan, positions: int) -> WoeBuilder:
    """The cheaper, if every slot is needed and a usual number enter. Both sides find the same."""
    sizes = plan.join_sizes(positions)
    is_gain = plan.variant is Variant.GAIN
    by_lookup, by_join = (woe_builders.for_gain if is_gain else woe_builders.for_vif)(sizes)
    # With no rows or features to leave behind, it would save too little to pay for its rounding.
    if not sizes.is_needed and len(plan.offer.features) <= MAX_MODEL_COLUMNS:
        return by_lookup

    def cost(builder: WoeBuilder) -> int:
        if not is_gain:
            return _together(plan, positions, builder)[1]
        of_gain = plan.gain_sizes(positions, builder)
        return gain.traffic(of_gain, _bins(plan), MAX_MODEL_COLUMNS, _USUAL_ROUNDS)

    return min(by_lookup, by_join, key=cost)


def _bins(plan: Plan) -> list[int]:
    """About how many each offered feature has."""
    return [
        plan.bins_each if kind == "number" else width + _OTHER_BINS
        for (_, kind), width in zip(plan.offer.features, plan.offer.widths, strict=True)
    ]


def _together(plan: Plan, positions: int, builder: WoeBuilder | None) -> tuple[int, int]:
    """Of the step that takes the features together. On WOE it has a builder."""
    own = plan.request.widths
    widths = [1] * len(plan.offer.widths) if builder else plan.offer.widths
    offered = Layout(
        {f: width for f, width in enumerate(own) if width},
        whole_offer({f: width for f, width in enumerate(widths, len(own)) if width}),
    )

    def of_matrix(slotted: Layout, is_most: bool) -> int:
        if builder:
            return on_woe.traffic(builder, offered, slotted, _bins(plan))
        if plan.variant is Variant.SEALED_HIDDEN_RAW:
            return hidden_matrix.traffic(offered, slotted, positions, is_most)
        return shared_matrix.traffic(offered, slotted, positions)

    match plan.variant:
        case Variant.GAIN if builder:
            of_gain = partial(gain.traffic, plan.gain_sizes(positions, builder), _bins(plan))
            most = MAX_MODEL_COLUMNS
            return of_gain(LEAST_NARROW, LEAST_ROUNDS), of_gain(most, most)
        case Variant.OPEN:
            return in_the_open.traffic(offered, positions)
        case Variant.REGRESSION:
            return regression.traffic(offered, positions)
        case _:
            return sealed.traffic(offered, plan.sealed_terms, bool(plan.request.bins), of_matrix)


def sentence(plan: Plan) -> str:
    least, most = traffic(plan)
    more = f", or up to {_spelt(most)}" if most > 1.2 * least else ""
    return f"With a {plan.request.match} match, expect about {_spelt(least)} of traffic{more}."


def require_affordable(plan: Plan, policy: Policy) -> None:
    """The other kinds of match tell the participant more, so neither is ever chosen silently."""
    if traffic(plan)[0] <= MOST_UNASKED:
        return
    learns: dict[MatchKind, str] = {
        "hidden": "nothing of who matched",
        "cover": f"a list of {COVER} or more of its people for each of this side's",
        "shared": "exactly who matched",
    }
    lines = [f"Hiding the match from a participant of {plan.offer.rows:,} rows is costly. Choose:"]
    for match, what in learns.items():
        covering = Covering(COVER, part=0, people=plan.request.rows) if match == "cover" else None
        other = Plan(msgspec.structs.replace(plan.request, match=match, cover=covering), plan.offer)
        forbidden = " (this side's policy forbids it)" if match in policy.never else ""
        cost = _spelt(traffic(other)[0])
        lines.append(f"  --match {match}: about {cost}; it learns {what}{forbidden}")
    raise RefusedError("\n".join(lines), Cause.TRAFFIC)


def _spelt(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):,.0f} MB"
