"""A request resolves into one variant, or is refused."""

import itertools

import pytest
from msgspec.structs import replace

from fedscreen.errors import ProtocolError
from fedscreen.jobs.plan import Covering, InitiatorScreen, Variant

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
