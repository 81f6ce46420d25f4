import math
from copy import deepcopy

import msgspec
import numpy as np
import pytest
from fitted import cases, fit, judged, rules
from parties import normal

from fedscreen.results.features import ChanceTests, Entered, Feature
from fedscreen.stats import selection
from fedscreen.stats.stepwise import Collinearity, Elimination, VifStep

Z = normal("risk other noise", 12_000)
LABEL = Z["risk"] + Z["other"] + Z["noise"] > 1.5
MONTH = np.arange(12_000) // 1000


def failing_everything():
    tests = ChanceTests(psi=0.3, reversal=-0.2)
    figures = {"iv": 0.01, "noise_p": 0.5, "coverage_fall": 0.1, "chance_tests": tests}
    return Feature("x", "participant", is_constant=True, **figures)


def test_a_drop_has_the_first_reason_that_applies_with_its_value_and_limit():
    feature = failing_everything()
    for verdict, record, key, mended in [
        (("constant", None, None), feature, "is_constant", False),
        (("iv", 0.01, 0.02), feature, "iv", 0.02),
        (("noise", 0.5, 0.025), feature, "noise_p", 0.02),
        (("psi", 0.3, 0.25), feature.chance_tests, "psi", 0.25),
        (("coverage", 0.1, 0.5), feature, "coverage_fall", None),
        (("reversed", -0.2, 0), feature.chance_tests, "reversal", None),
    ]:
        [found] = judged(feature)
        assert (found.reason, found.value, found.limit) == verdict and not found.kept
        setattr(record, key, mended)
    assert judged(feature)[0].kept


def test_keep_overrides_every_reason():
    [found] = judged(failing_everything(), keep={0})
    assert (found.kept, found.reason, found.marks) == (True, None, ["keep"])


def test_selection_replaces_a_verdict_and_changes_nothing_that_it_is_given():
    feature = fit(Z["risk"], LABEL)
    before = deepcopy(feature)
    [dropped] = judged(feature, min_iv=9)
    assert feature == before and dropped.reason == "iv"
    assert judged(dropped) == judged(*judged(feature, keep={0})) == judged(feature)
    assert b"chance_tests" not in msgspec.json.encode(dropped)


@pytest.mark.parametrize(
    ("party", "iv", "error", "is_marked"),
    [
        ("participant", 2.6, 0, True),
        ("participant", 2.6, 0.06, False),
        ("initiator", 2.5, 0, False),
        ("initiator", 3.1, 0, True),
    ],
)
def test_a_possible_leak(party, iv, error, is_marked):
    [found] = judged(Feature("x", party, iv=iv, iv_error=error))
    assert ("possible-leak" in found.marks) == is_marked


@pytest.mark.parametrize(
    ("table", "is_marked"),
    [
        # Goods and bads by days past due, and then by months in arrears, the worst being hopeless.
        ({0: (8500, 330), 30: (900, 220), 60: (250, 220), 90: (60, 230)}, False),
        ({0: (7000, 1100), 1: (900, 450), 2: (300, 550), 5: (2, 300)}, False),
        ({0: (2000, 500), 1: (980, 2100), 2: (20, 400)}, False),  # half the sample is bad
        # Whether the loan went to a collector, as an eighth of the bads did and no good.
        ({0: (9000, 875), 1: (0, 125)}, True),
        ({0: (8100, 100), 1: (900, 900)}, True),  # the label, wrong one time in ten
    ],
)
def test_arrears_are_no_leak_and_a_later_status_is(table, is_marked):
    [found] = judged(fit(*cases(table)))
    assert found.iv > 0.5 and ("possible-leak" in found.marks) == is_marked


def test_marks_come_in_one_order():
    feature = Feature("x", "participant", iv=9, marks=["vif-over", "exactly-collinear", "coarse"])
    marks = ["keep", "coarse", "possible-leak", "exactly-collinear", "vif-over"]
    assert judged(feature, keep={0})[0].marks == marks


def test_few_of_200_random_features_are_kept():
    label = np.arange(1000) % 10 < 3
    columns = normal(" ".join(f"x{i}" for i in range(200)), 1000)
    features = judged(*(fit(x, label) for x in columns.values()))
    assert sum(f.kept for f in features) <= 16
    assert sum(f.reason == "noise" for f in features) > 50
    ratio = sum(f.iv for f in features) / sum(f.iv_noise for f in features)
    assert 0.75 < ratio < 1.25, "the IV of noise is what random columns show"


def test_few_of_200_sound_features_are_dropped_over_twelve_months():
    rng = np.random.default_rng(0)
    label = rng.random(9600) < 0.12
    features = []
    for _ in range(200):
        x = rng.standard_normal(9600) + rng.uniform(0.2, 0.6) * label
        x[rng.random(9600) < rng.choice([0, 0.3, 0.9])] = np.nan
        features.append(fit(x, label, np.arange(9600) // 800))
    reasons = [feature.reason for feature in judged(*features, min_iv=0)]
    assert sum(reason in ("psi", "coverage", "reversed") for reason in reasons) <= 4


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (Z["risk"], None),
        (Z["risk"] + 2 * (MONTH == 11), "psi"),
        (np.where(MONTH < 9, Z["risk"], -Z["risk"]), "reversed"),
        (np.where(MONTH < 6, Z["risk"], normal("n", 12_000)["n"] - 0.3 * Z["risk"]), "reversed"),
    ],
    ids=["steady", "shifted", "flipped in October", "faded and flipped in July"],
)
def test_a_signal_over_a_year(values, reason):
    assert judged(fit(values, LABEL, MONTH))[0].reason == reason


@pytest.mark.parametrize(
    ("offered", "party", "reason"),
    [
        ([1000] * 9 + [4000] * 3, "participant", "coverage"),
        ([1000] * 9 + [4000] * 3, "initiator", None),
        ([4000] * 3 + [1000] * 9, "participant", None),
        ([4000] * 3 + [1000] * 6 + [4000] * 3, "participant", "coverage"),
    ],
    ids=["died", "own", "began late", "began late and died"],
)
def test_a_feed_that_matches_a_quarter_in_some_months(offered, party, reason):
    [found] = judged(fit(Z["risk"], LABEL, MONTH, party=party, offered=offered))
    assert (found.reason, found.value) == (reason, 0.25 if reason else None)


def test_after_the_vif_step():
    features = [Feature("a", "initiator"), *(Feature(name, "participant") for name in "abcd")]
    first = {0: math.inf, 1: 8.0}
    step = VifStep(0, math.inf, companion=1)
    elimination = Elimination(first, [step], final={1: 1.0}, df={0: 1, 1: 1})
    found = Collinearity(elimination, local={0: 1.0, 1: 1.0}, ceiling=40)
    unassessed = {2: "width", 3: "width", 4: "support"}
    result = selection.after_vif(features, rules(keep={3}), found, unassessed, 1200)
    assert [f.reason for f in result.features] == ["vif", None, "width", None, None]
    assert [f.not_assessed_code for f in result.features] == [None, None, None, "width", "support"]
    gone = result.features[0]
    assert (gone.vif, gone.marks, gone.collinear_with) == (40, ["vif-over"], "participant:a")
    assert [(step.name, step.vif) for step in result.steps] == [("a", 40)]


def test_after_forward_selection_only_the_models_features_stay():
    own = [Feature("weak", "initiator", iv=0)]
    theirs = [Feature("x", "participant", iv=iv) for iv in (0.01, 0.01, 0.1, 0.1)]
    entry = Entered(rank=1, chi2=30)
    features = selection.after_forward(
        own, theirs, rules(keep={4}), {0: entry}, {2: "support"}, [1]
    )
    assert [f.reason for f in features] == [None, None, "iv", "support", "no-gain"]
    assert [f.entry for f in features] == [None, entry, None, None, None]
    assert [f.marks for f in features] == [[], [], [], [], ["keep"]]


@pytest.mark.parametrize(("sizes", "kept"), [([1, 2], 1), ([2], 2), ([], 0)])
def test_a_feature_that_entered_after_the_headlines_model_is_not_kept(sizes, kept):
    theirs = [Feature(name, "participant", iv=0.1) for name in "ab"]
    entries = {0: Entered(rank=1, chi2=300), 1: Entered(rank=2, chi2=20)}
    features = selection.after_forward([], theirs, rules(), entries, {}, sizes)
    assert [f.reason for f in features] == [None] * kept + ["little-gain"] * (2 - kept)
    assert [f.entry for f in features] == list(entries.values())
