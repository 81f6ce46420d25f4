"""Bundles, segments and money, through the two-party job, against pooled plaintext."""

import gain
import numpy as np
import pandas as pd
import pytest
from gain import BY_PART, people
from joining import always_join
from parties import attempt, evaluate

import fedscreen
from fedscreen.errors import InputError, RefusedError
from fedscreen.features import entry
from fedscreen.results.chosen import leading
from fedscreen.stats import value

thorough = pytest.mark.thorough
TERMS = {"approval": 0.7, "loss": 1000, "profit": 150, "price": 2}
OWN_BUNDLES = {"copy": ["echo", "plan"], "nothing new": "resold"}
THEIR_BUNDLES = {"bundles": {"small": ["sparse"]}}


def with_groups(bank):
    """Two large levels, blanks, and one level that is too small."""
    conditions = [bank.id % 100 == 0, bank.id % 5 == 1, bank.b > 0.3]
    return bank.assign(file=np.select(conditions, ["rare", None, "thin"], "thick"))


def assert_rise(found, plain, is_exact):
    if is_exact:
        for key in ("auc", "gain", "low", "high"):
            assert getattr(found, key) == pytest.approx(getattr(plain, key), abs=0.002), key
    else:
        assert found.low < plain.gain < found.high
        assert found.high - found.low > 0.75 * (plain.high - plain.low)


def same_model(result, model, pooled):
    """Noise can change which features pass a bar, and an interval is that of those that did."""
    alike = pooled.with_all(model.features) if result.noise else pooled
    assert result.noise or model.features == alike.order[: len(model.features)]
    return alike


def assert_bundles(result, pooled):
    for bundle in result.gain.bundles:
        passed = [name for name in bundle.offered if name in pooled.candidates]
        alone = same_model(result, bundle, pooled.among(passed, len(bundle.offered)))
        assert sorted(bundle.features) == sorted(alone.order)
        assert_rise(bundle, alone.measures(len(alone.order)), not result.noise)


def assert_segments(result, segments, pooled, levels):
    size = len(leading(result).features)
    pooled = same_model(result, leading(result), pooled)
    for segment in segments:
        first, _, last = (segment.level or "").partition("..")
        within = levels.between(first, last or first) if segment.level else levels.isna()
        held = pooled.is_held & within.to_numpy()
        counted = held.sum(), pooled.label[held].sum(), pooled.is_matched[held].sum()
        assert (segment.rows, segment.bads, segment.matched) == counted
        if segment.gain is not None:
            plain = pooled.measures(size, within=held)
            assert segment.baseline_auc == pytest.approx(plain.auc - plain.gain, abs=0.0011)
            assert_rise(segment, plain, not result.noise)


def assert_money(result, found, pooled, **terms):
    """A stored ROC has 50 points, so an exact figure is off by a small part of its interval.

    Between those points the bad rate wanders about any level. So the extra approvals are checked
    by granting them, which must bring about as many bads as the own model's rate would.
    """
    size = len(leading(result).features)
    pooled = same_model(result, leading(result), pooled)
    plain = pooled.money(size, **terms)
    bounds = gain.bounds(found)
    for key, (low, high) in bounds.items():
        assert low < plain[key] < high, key
    if result.noise:
        return
    for key in ("bads_avoided", "per_applicant", "break_even_price"):
        assert getattr(found, key) == pytest.approx(plain[key], abs=np.ptp(bounds[key]) / 6), key
    approval = found.approval + found.extra_approvals
    bad_rate = pooled.money(size, **terms | {"approval": approval})["bad_rate"]
    assert (
        abs(bad_rate - plain["baseline_bad_rate"]) * approval < np.ptp(bounds["bads_avoided"]) / 6
    )


def purchase(bank, vendor, **options):
    options |= {"bundle": OWN_BUNDLES, "segment": "file", "peer": THEIR_BUNDLES}
    return evaluate(with_groups(bank), vendor, **BY_PART, **TERMS, sizes="all", **options)


@pytest.fixture(scope="module")
def usual():
    return purchase(*people(), noise_seed=b"of the rounding")


@pytest.fixture(scope="module")
def pooled():
    return gain.Pooled(*people())


def test_selection_runs_within_each_bundle(usual, pooled):
    found = {b.name: (b.defined_by, b.offered, b.features) for b in usual.result.gain.bundles}
    assert found == {
        "copy": ("initiator", ["echo", "plan"], ["echo", "plan"]),
        "nothing new": ("initiator", ["resold"], []),
        "small": ("participant", ["sparse"], ["sparse"]),
    }
    assert usual["echo"].entry is None
    assert_bundles(usual.result, pooled)
    gain.assert_agrees(usual.result, pooled)


def test_the_gain_within_each_level(usual, pooled):
    segments = usual.result.gain.segments
    assert [(s.name, s.gain is not None) for s in segments] == [
        ("file=rare", False),
        ("file=thick", True),
        ("file=thin", True),
        ("file=", True),
    ]
    assert_segments(usual.result, segments, pooled, with_groups(people()[0]).file)
    assert any("no gain is measured for: 'file=rare'" in note for note in usual.notes)
    assert "file" not in usual.values("kept")


@pytest.mark.parametrize("changes", [{}, {"approval": 0.43, "price": 30}, {"good_weight": 6}])
def test_money_follows_from_the_stored_result_for_any_terms(changes, usual, pooled, tmp_path):
    fedscreen.Result(usual.result).save(tmp_path)
    record = fedscreen.Result.load(tmp_path).record
    found = value.worth(record, leading(record), value.terms_of(record.settings["job"] | changes))
    assert (found == record.value) == (not changes)
    assert_money(record, found, pooled, **TERMS | changes)


@thorough
@pytest.mark.parametrize("is_joined", [False, True])
def test_with_noise_the_intervals_cover_the_plaintext_answers(is_joined, pooled, monkeypatch):
    if is_joined:
        always_join(monkeypatch)
    job = purchase(*people(), exact=False)
    result = job.result
    assert_bundles(result, pooled)
    assert_segments(result, result.gain.segments, pooled, with_groups(people()[0]).file)
    assert_money(result, result.value, pooled, **TERMS)
    assert result.promise == 70 and {"bundles", "segments"} < set(result.learnt)
    (note,) = (note for note in job.notes if "traffic" in note)
    announced = float(note.split("about ")[1].split()[0])
    assert announced == pytest.approx(len(job.transcript.everything()) / 1e6, rel=0.1)


@thorough
def test_bundles_and_segments_change_nothing_of_the_headline():
    bank, vendor = people(4000)
    options = {"exact": False, "noise_seed": b"same"}
    plain = evaluate(bank, vendor, **BY_PART, sizes="all", **options).result
    full = purchase(bank, vendor, **options).result
    assert (full.features, full.gain.models) == (plain.features, plain.gain.models)


@thorough
def test_many_periods_are_joined_into_a_few_runs(pooled):
    bank, vendor = people()
    months = pd.Series(np.char.mod("2024-%02d", 1 + bank.id % 11))
    job = evaluate(bank.assign(day=months), vendor, **BY_PART, time="day", sizes="all", exact=False)
    periods = job.result.gain.periods
    assert [period.name for period in periods] == [
        *(f"2024-{first:02}..2024-{first + 1:02}" for first in (1, 3, 5, 7)),
        "2024-09..2024-11",
    ]
    assert_segments(job.result, periods, pooled, months)


@thorough
def test_a_segment_that_no_feature_can_move_has_the_gain_of_the_match():
    bank, vendor = people(3000, match=(0.5, 0.8))
    result = evaluate(
        bank.assign(side=bank.b > 0), vendor[["id"]], **BY_PART, segment="side"
    ).result
    plain = gain.Pooled(bank, vendor[["id"]])
    for segment, within in zip(result.gain.segments, (bank.b <= 0, bank.b > 0), strict=True):
        assert_rise(segment, plain.measures(0, within=within.to_numpy()), is_exact=True)


@thorough
@pytest.mark.parametrize("columns", [["strong"], ["strong", "sparse"]])
def test_a_blank_row_is_no_hit_and_comes_with_every_bundle(columns):
    bank, hits = people(6000, match=(0.85, 0.55))
    hits = hits[["id", *columns]]
    options = BY_PART | TERMS | {"bundle": {"whole": columns}, "sizes": "all"}
    absent, blank = (
        evaluate(bank, vendor, **options).result
        for vendor in (hits, bank[["id"]].merge(hits, how="left"))
    )
    assert blank.value.hit_rate == absent.value.hit_rate < 0.85
    assert blank.gain.has_blank_rows == (len(columns) > 1)
    assert blank.gain.bundles[0].gain == pytest.approx(blank.gain.models[0].gain, abs=0.0011)


BANK, VENDOR = people(2000)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"segment": "a"}, InputError, "2 to 20 levels, and 'a' has more"),
        ({"segment": "one"}, InputError, "'one' has only one"),
        ({"segment": "fiel"}, InputError, "no column 'fiel', which --segment names"),
        ({"segment": "y"}, RefusedError, "no level of 'y' has 30 held-out bads"),
        ({"segment": "file", "exact": False}, RefusedError, "no level of 'file' has 100 held-out"),
        ({"price": 1, "approval": 0.5}, InputError, "--price needs --loss and --profit"),
    ],
)
@pytest.mark.thorough_after(2)
def test_what_cannot_be_measured_stops_the_job_before_it_connects(options, error, message):
    job = attempt("evaluate", with_groups(BANK).assign(one=1), VENDOR, **BY_PART | options)
    assert isinstance(job.result, error) and message in str(job.result)
    assert not job.transcript.messages("initiator")


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ("x=plan,plna", "'x' names 'plna', which the participant does not offer"),
        ("x=a", "'x' names 'a', which the participant does not offer"),
        ("small=plan", "The participant has a bundle named 'small'"),
        (["x=plan", "y=participant:PLAN"], "'x' and 'y' have the same features"),
    ],
)
@pytest.mark.thorough_after(1)
def test_a_bundle_that_does_not_fit_the_offer_spends_no_approval(bundle, message):
    job = attempt("evaluate", BANK, VENDOR, THEIR_BUNDLES, **BY_PART, bundle=bundle, exact=False)
    assert isinstance(job.result, InputError) and message in str(job.result)
    assert job.transcript.kinds("initiator") == {"Hello", "InitiatorScreen", "Abort"}
    assert any("for a bundle. That falls with a larger sample" in note for note in job.notes)


def test_segments_are_checked_again_if_the_participant_counts_fewer_people():
    """Three rows are one person to it, and then no level has 100 held-out bads."""
    bank, vendor = (
        side.assign(id=side.id // 3, loan=side.id % 3) for side in people(3000, match=1)
    )
    key = ["id", "loan"]
    options = {"id": key, "person": key, "segment": "side", "exact": False}
    job = attempt(
        "evaluate", bank.assign(side=bank.b > 0), vendor, {"person": "id"}, **BY_PART, **options
    )
    assert isinstance(job.result, RefusedError) and "no level of 'side' has" in str(job.result)
    assert job.transcript.kinds("initiator") == {"Hello", "InitiatorScreen", "Abort"}


@pytest.mark.parametrize("is_exact", [False, pytest.param(True, marks=thorough)])
def test_a_sample_too_small_for_the_headline_or_its_value_is_said_to_be(is_exact):
    job = attempt("evaluate", BANK, VENDOR, **BY_PART, **TERMS, bundle="stop=here", exact=is_exact)
    for words in ("for the headline,", "can move those avoided by 9,"):
        assert any(words in note for note in job.notes) != is_exact


@thorough
def test_a_note_on_noise_comes_again_only_if_the_offer_changes_it():
    job = evaluate(BANK, VENDOR, **BY_PART, **TERMS, peer=THEIR_BUNDLES, exact=False)
    (again,) = (note for note in job.notes if "offer changes the noise" in note)
    assert "for a bundle" in again and sum("those avoided" in note for note in job.notes) == 1


def test_bundles_take_turns_at_half_of_the_room():
    assert entry.candidates(range(900), []) == [*range(250)]
    bundles = [range(100, 500), range(500, 898), [899]]
    assert entry.candidates(range(900), bundles) == [*range(175), *range(500, 574), 899]


@thorough
def test_a_bundle_is_measured_though_stronger_features_would_fill_the_room(monkeypatch):
    monkeypatch.setattr(entry, "MAX_MODEL_COLUMNS", 2)
    result = evaluate(*people(6000), **BY_PART, bundle="weak=plan").result
    assert result.gain.bundles[0].features == ["plan"]


def test_a_partner_hears_of_no_bundle_with_a_feature_that_it_is_not_offered():
    peer = {"columns": ["plan"], "bundles": {"basic": "plan", "premium": ["plan", "strong"]}}
    job = attempt("evaluate", BANK, VENDOR, peer, **BY_PART, bundle="stop=here")
    assert job.transcript.messages("participant")[1]["bundles"] == [["basic", [0]]]
    assert "The bundle 'premium' is left out, as 'strong' is not on offer." in job.peer_notes


def test_a_participants_bundle_must_name_its_columns():
    job = attempt("evaluate", BANK, VENDOR, {"bundles": {"basic": "plna"}}, **BY_PART)
    assert "no column 'plna', which the bundle 'basic' names" in str(job.answered)


PUBLIC = {
    "taiwan": {
        "label": "default",
        "segment": "SEX",
        "bundle": [
            "status=PAY_2,PAY_4,PAY_6",
            "payments=PAY_AMT1,PAY_AMT2,PAY_AMT3,PAY_AMT4,PAY_AMT5,PAY_AMT6",
            "bills=BILL_AMT2,BILL_AMT4,BILL_AMT6",
        ],
    },
    "lendingclub": {
        "label": "loan_status",
        "segment": "term",
        "time": "issue_d",
        "bundle": [
            "seeking=acc_open_past_24mths,inq_last_12m",
            "limits=total_bc_limit,tot_hi_cred_lim,bc_open_to_buy,mort_acc",
        ],
    },
}


@thorough
@pytest.mark.parametrize("name", PUBLIC)
def test_public_data(name, real_data):
    options = PUBLIC[name]
    bank, vendor = (pd.read_csv(real_data / name / f"{side}.csv") for side in ("bank", "vendor"))
    bank["part"] = np.where(np.random.default_rng(0).random(len(bank)) < 0.4, "test", "train")
    exact, noisy = (
        evaluate(bank, vendor, **options, **TERMS, holdout_where="part=test", exact=is_exact).result
        for is_exact in (True, False)
    )
    theirs = [feature for feature in exact.features if feature.party == "participant"]
    passed = [f.name for f in theirs if f.entry or f.reason in ("vif", "no-gain")]
    own = bank.drop(columns=[options["segment"], "issue_d"], errors="ignore")
    own = own.rename(columns={options["label"]: "y"})
    pooled = gain.Pooled(own, vendor, bins_of=exact)
    pooled = pooled.among(passed, len(theirs))
    for result in (exact, noisy):
        assert len(result.gain.bundles) == len(options["bundle"])
        assert [segment.gain is not None for segment in result.gain.segments] == [True, True]
        assert_bundles(result, pooled)
        assert_segments(result, result.gain.segments, pooled, bank[options["segment"]].astype(str))
        assert_money(result, result.value, pooled, **TERMS)
        if "time" in options:
            months = pd.to_datetime(bank.issue_d).dt.strftime("%Y-%m")
            assert len(result.gain.periods) > 1
            assert_segments(result, result.gain.periods, pooled, months)
