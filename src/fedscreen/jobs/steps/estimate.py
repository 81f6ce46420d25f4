"""The traffic that a job will take, from what both sides know before any data is used."""

from dataclasses import replace

from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.config.settings import COVER, MatchKind, Policy
from fedscreen.errors import Cause, RefusedError
from fedscreen.jobs.messages import InitiatorScreen, ParticipantOffer
from fedscreen.jobs.steps import collinearity
from fedscreen.mpc import product, weighted_sum
from fedscreen.protocols import bin_counts
from fedscreen.protocols.gain import forward, ranking
from fedscreen.protocols.match import alignment, cover
from fedscreen.protocols.matrix import woe_matrix
from fedscreen.protocols.vif.elimination import LEAST_ROUNDS
from fedscreen.protocols.vif.method import Layout, whole_offer

MOST_UNASKED = 20e9  # bytes, under a hidden match that nobody named


def traffic(request: InitiatorScreen, offer: ParticipantOffer, match: MatchKind) -> tuple[int, int]:
    """About the least and the most bytes. Blanks, common values and drops make the difference."""
    theirs = offer.rows
    if match == "cover":
        people = request.cover.people if request.cover else request.rows
        ratio = request.cover.ratio if request.cover else COVER
        theirs = (
            int(
                theirs * cover.covered_share(people, cover.bucket_bits(people, offer.people, ratio))
            )
            + 1
        )
    places = alignment.positions(request.rows, theirs)
    rows = min(request.rows, theirs) if match == "shared" else places
    before = alignment.traffic(request.rows, theirs) + product.traffic(1, 1, places)
    features = zip(offer.features, offer.widths, strict=True)
    bins = sum(
        request.bins_each if kind == "number" else width + 3 for (_, kind), width in features
    )
    before += bin_counts.traffic(request.groups, bins, rows) if request.bins else 0
    method, woe_bins = collinearity.method_of(request), -(-bins // max(len(offer.features), 1))
    method.terms = replace(
        method.terms, hides_match=match != "shared", woe_bins=woe_bins * request.is_on_woe
    )
    widths = [1] * len(offer.widths) if request.is_on_woe else offer.widths
    ours = {f: width for f, width in enumerate(request.widths) if width}
    offered = {f: width for f, width in enumerate(widths, len(request.widths)) if width}
    least, most = (
        _gain(request, offer, woe_bins, rows)
        if request.models
        else method.traffic(Layout(ours, whole_offer(offered)), rows)
    )
    return before + least, before + most


def sentence(request: InitiatorScreen, offer: ParticipantOffer) -> str:
    least, most = traffic(request, offer, request.match)
    more = f", or up to {_spelt(most)}" if most > 1.2 * least else ""
    return f"With a {request.match} match, expect about {_spelt(least)} of traffic{more}."


def require_affordable(request: InitiatorScreen, offer: ParticipantOffer, policy: Policy) -> None:
    """The other kinds of match tell the participant more, so neither is ever chosen silently."""
    if traffic(request, offer, "hidden")[0] <= MOST_UNASKED:
        return
    learns: dict[MatchKind, str] = {
        "hidden": "nothing of who matched",
        "cover": f"a list of {COVER} or more of its people for each of this side's",
        "shared": "exactly who matched",
    }
    choices = [
        f"  --match {match}: about {_spelt(traffic(request, offer, match)[0])}; it learns {what}"
        + " (this side's policy forbids it)" * (match in policy.never)
        for match, what in learns.items()
    ]
    raise RefusedError(
        "\n".join(
            [
                f"Hiding the match from a participant of {offer.rows:,} rows is costly. Choose:",
                *choices,
            ]
        ),
        Cause.TRAFFIC,
    )


def _gain(
    request: InitiatorScreen, offer: ParticipantOffer, bins: int, places: int
) -> tuple[int, int]:
    if not (features := len(offer.features)):
        return 0, 0
    own, slots = request.own_columns, min(features, MAX_MODEL_COLUMNS)
    offered, layout = (Layout({-1: own + 1}, dict.fromkeys(range(n), 1)) for n in (features, slots))
    precision = woe_matrix.Precision.for_gain(places)
    fixed = woe_matrix.traffic(offered, layout, precision, bins)
    fixed += weighted_sum.traffic(features, request.models, places, precision.word_bytes)
    for noise in request.promise(offer).auc_noises:
        fixed += ranking.traffic(ranking.Terms(places, min(request.rows, places), noise, True))
    least, most = (
        forward.traffic(slots, own, request.models, rounds) for rounds in (LEAST_ROUNDS, slots)
    )
    return fixed + least, fixed + most


def _spelt(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):,.0f} MB"
