"""A request resolves into one variant, or is refused."""

import itertools
from statistics import NormalDist

import pytest
from msgspec.structs import replace

from fedscreen.errors import ProtocolError
from fedscreen.jobs.plan import Covering, InitiatorScreen, ParticipantOffer, Plan, Variant

EVALUATE = InitiatorScreen(
    job="evaluate",
    method="sealed",
    values="woe",
    match="hidden",
    cover=None,
    ridge=0,
    bins=20,
    has_fine_bins=True,
    rows=1000,
    widths=(1, 1),
    key_parts=1,
    has_label=True,
    period=None,
    period_runs=0,
    groups=4,
    tells_kept=False,
    is_exact=True,
    models=2,
)


def test_only_eleven_combinations_are_legal():
    legal = {}
    for job, method, values, match in itertools.product(
        ("screen", "evaluate"),
        ("sealed", "open", "regression"),
        ("woe", "raw"),
        ("hidden", "cover", "shared"),
    ):
        request = replace(EVALUATE, job=job, method=method, values=values, match=match)
        try:
            legal.setdefault(request.variant, []).append(match)
        except ProtocolError:
            continue
    assert legal == {
        Variant.GAIN: ["hidden", "cover", "shared"],
        Variant.SEALED_ON_WOE: ["hidden", "cover", "shared"],
        Variant.SEALED_HIDDEN_RAW: ["hidden", "cover"],
        Variant.SEALED_SHARED_RAW: ["shared"],
        Variant.OPEN: ["shared"],
        Variant.REGRESSION: ["shared"],
    }


@pytest.mark.parametrize(
    "change",
    [
        {"has_label": False},
        {"bins": None},
        {"models": 0},
        {"job": "screen", "groups": 2},
        {"job": "screen", "groups": 2, "models": 0, "bundles": 1},
        {"groups": 3},
        {"groups": 5},
        {"period": "month", "period_runs": 12, "groups": 4 + 12 * 3},
        {"match": "cover"},
        {"cover": Covering(20, 0, 1000)},
        {"match": "cover", "cover": Covering(20, 1, 1000)},
        {"job": "screen", "method": "open", "values": "raw", "match": "shared", "is_exact": False},
    ],
)
def test_a_request_whose_parts_do_not_fit_is_refused(change):
    EVALUATE.check()
    with pytest.raises(ProtocolError):
        replace(EVALUATE, **change).check()


OFFER = ParticipantOffer(
    rows=1000,
    people=1000,
    key_shapes=((7, "digits"),),
    person=(0,),
    min_rows=100,
    features=(("a", "number"), ("b", "number"), ("c", "number")),
    widths=(1, 1, 1),
    left_out=(),
    bin_edges=False,
    max_bins=128,
    noise=3,
    periods_each=1,
    tells_blank_rows=None,
)
APART = (("x", (0,)), ("y", (1,)), ("z", (2,)))


@pytest.mark.parametrize(
    ("asked", "offered", "aucs"),
    [
        ({}, {}, 2),
        ({"bundles": 5}, {}, 7),
        ({"segment_levels": (20, 2)}, {}, 4),
        ({"period": "month", "period_runs": 12}, {}, 3),
        ({}, {"bundles": APART}, 3),
        ({}, {"bundles": (*APART, ("all", (0, 1, 2)))}, 4),
        ({}, {"bundles": APART, "tells_blank_rows": 0}, 5),
        ({"bundles": 12, "segment_levels": (2, 2, 2), "period_runs": 2, "models": 12}, {}, 28),
    ],
)
def test_each_auc_that_one_value_can_move_counts_against_the_promise(asked, offered, aucs):
    promise = Plan(replace(EVALUATE, is_exact=False, **asked), replace(OFFER, **offered)).promise
    assert (promise.aucs, promise.headline_noise, promise.deviation) == (aucs, 1.8, 3)
    squared = (promise.tables + 1) * 2 / 9 + 1 / 1.8**2 + (aucs - 1) / promise.further_noise**2
    assert NormalDist().cdf(squared**0.5 / 2) <= promise.chance / 100 <= 0.7


@pytest.mark.parametrize("features", [(), (3,)])
def test_an_offered_bundle_must_hold_offered_features(features):
    request = replace(EVALUATE, is_exact=False)
    replace(OFFER, bundles=APART).check(request)
    with pytest.raises(ProtocolError):
        replace(OFFER, bundles=(("x", features),)).check(request)
