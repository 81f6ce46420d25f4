"""Money from two ROCs, on books small enough to work out by hand."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import fedscreen
from fedscreen.errors import InputError
from fedscreen.results.chosen import leading
from fedscreen.results.gain import Holdout, Model, Performance
from fedscreen.stats.value import Terms, terms_of, worth

COIN = Performance(0.5, None, 0, [(0, 0), (1, 1)], [])
# It finds half of the bads with no good among them, and knows nothing of the rest.
HALF = Model(0.75, None, 0.5, [(0, 0), (0, 0.5), (1, 1)], [], ["f"], 0.25, 0.2, 0.3)
RECORD = SimpleNamespace(
    holdout=Holdout("", rows=1000, bads=200, fingerprint="", matched=600, matched_bads=200),
    gain=SimpleNamespace(baseline=COIN),
    noise=0,
)


def test_a_worked_example():
    """Of 450 approved, 90 were bad and now 50 are. A coin has one bad rate for any number."""
    found = worth(RECORD, HALF, Terms(approval=0.45, loss=900, profit=100, price=10))
    assert (found.baseline_bad_rate, found.bad_rate) == (0.2, 0.11111)
    assert (found.bads_avoided, found.extra_approvals, found.hit_rate) == (0.04, 0, 0.6)
    assert (found.per_applicant, found.break_even_price) == (40 - 6, 66.6667)
    assert found.low < found.per_applicant < found.high


def test_extra_approvals_are_beyond_all_that_the_own_model_could_approve():
    """It can approve 400 goods with 50 bads. The other finds all 800 goods with 100."""
    weak = replace(HALF, roc=[(0, 0), (0.5, 0.75), (1, 1)])
    record = SimpleNamespace(**vars(RECORD) | {"gain": SimpleNamespace(baseline=weak)})
    better, same = (worth(record, model, Terms(approval=0.3)) for model in (HALF, weak))
    assert (better.extra_approvals, same.extra_approvals) == (0.9 - 0.45, 0)


def test_goods_count_by_their_weight():
    """Among 5,000, of 2,450 approved 98 were bad and now 50 are. 2,600 are hits."""
    found = worth(RECORD, HALF, Terms(approval=0.49, good_weight=6))
    assert (found.bads_avoided, found.hit_rate, found.per_applicant) == (48 / 5000, 0.52, None)


@pytest.mark.parametrize("settings", [{}, {"good_weight": 3, "price": None}])
def test_no_value_unless_it_is_asked_for(settings):
    assert worth(RECORD, HALF, terms_of(settings)) is None


def test_amounts_need_an_approval_rate():
    with pytest.raises(InputError, match="--profit needs --approval too"):
        terms_of({"loss": 1, "profit": 0})


def test_a_result_with_no_swaps_has_an_interval_as_of_unrelated_scores():
    record = fedscreen.Result.load(Path(__file__).parents[1] / "stored/1/evaluate.json").record
    model = leading(record)
    found = worth(record, model, Terms(approval=0.7))
    assert not model.swaps and found.bad_rate == pytest.approx(model.bad_rates[13], abs=0.003)
    assert found.bads_avoided_low < found.bads_avoided < found.bads_avoided_high
