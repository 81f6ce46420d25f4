"""What a label and a time column add to `screen`."""

import struct

import numpy as np
import oracle
import pytest
from fitted import cases
from parties import attempt, normal, repeated, screen

from fedscreen.errors import InputError, RefusedError
from fedscreen.features import profile


def test_codes_and_blanks_have_their_own_bins_on_either_side():
    table = {-9999: (100, 100), -8888: (180, 20), np.nan: (520, 80)}
    values, label = cases(table)
    job = screen({"y": label, "a": values}, {"b": values}, label="y", special=[-9999, -8888, -7777])
    assert job.values("iv") == pytest.approx({"a": 0.74260, "b": 0.74260}, abs=5e-6)
    assert [(b.goods, b.bads) for b in job["b"].bins] == list(table.values())


def evaluation(rows=3000):
    z = normal("risk noise other extra", rows)
    label = (z["risk"] + z["extra"] + z["noise"] > 1.5).astype(int)
    month = np.arange(rows) * 3 // rows
    ours = {"y": label, "day": [f"2024-0{m + 1}-15" for m in month], "own": z["risk"]}
    theirs = {
        "flat": np.zeros(rows),
        "weak": np.arange(rows) % 2,
        "drifting": z["extra"] + month,
        "echo": z["risk"] + 0.3 * z["other"],
        "useful": np.where(np.arange(rows) % 1000 < 100 + 50 * month, np.nan, z["extra"]),
    }
    return ours, theirs


@pytest.mark.parametrize("method", ["sealed", "open", "regression"])
def test_one_reason_for_each_drop_with_its_value_and_limit(method):
    ours, theirs = evaluation()
    job = screen(ours, theirs, label="y", time="day", method=method)
    (collinear,) = job.steps
    assert job.values("reason") == {
        "flat": "constant",
        "weak": "iv",
        "drifting": "psi",
        collinear: "vif",
    }
    assert job.values("limit") == {"weak": 0.02, "drifting": 0.25, collinear: 5}
    assert job.values("vif").keys() == {"own", "echo", "useful"}
    x = theirs["drifting"]
    expected = {f"2024-0{m + 1}": oracle.psi(x[:1000], x[1000 * m :][:1000], x) for m in (1, 2)}
    assert job["drifting"].periods == pytest.approx(expected)
    assert job["drifting"].value == job["drifting"].psi == max(job["drifting"].periods.values())
    assert job["useful"].coverage_by_period == {"2024-01": 0.9, "2024-02": 0.85, "2024-03": 0.8}


def test_match_rates_keep_unmatched_apart_from_empty():
    ids = [f"k{i}" for i in range(1000)]
    ours = {
        "id": ids,
        "y": [1, 0, 0, 0] * 150 + [1, 0] * 150 + [None] * 100,
        "day": ["2024-01-01"] * 400 + ["2024-02-01"] * 600,
    }
    job = screen(
        ours,
        {"id": ids[:600] + ids[900:], "x": [np.nan] * 150 + [*range(55)] * 10},
        label="y",
        time="day",
    )
    match = job.result.match
    assert (job.result.input.blank_labels, match.overall.rows, match.overall.matched) == (
        100,
        1000,
        700,
    )
    assert {name: g.rate for name, g in match.by_period.items()} == {"2024-01": 1, "2024-02": 0.5}
    assert {name: g.rate for name, g in match.by_label.items()} == {
        "bad": 0.5,
        "good": 0.75,
        "unlabelled": 1,
    }
    assert (match.bad_rate_matched, match.bad_rate_unmatched, job["x"].coverage) == (
        0.25,
        0.5,
        0.75,
    )


@pytest.mark.parametrize("edges", [[], ["bin-edges"]])
def test_cut_points_and_level_names_need_bin_edges(edges):
    ours = {"y": [0, 1] * 300}
    theirs = {"level": ["platinum"] * 350 + ["gold"] * 250, "amount": np.arange(600) + 0.123456}
    job = screen(
        ours,
        theirs,
        label="y",
        binning="quantile",
        policy={"allow": ["vif", "bin-counts", "exact-counts", *edges]},
    )
    wire = job.transcript.everything()
    assert (b"platinum" in wire, struct.pack(">d", 59.123456) in wire) == (bool(edges),) * 2
    assert [b.label for b in job["level"].bins] == (
        ["platinum", "gold"] if edges else ["bin 1", "bin 2"]
    )


def test_the_participant_sees_no_label_date_or_woe():
    ours, theirs = evaluation()
    sent = screen(ours, theirs, label="y", time="day").transcript.messages("initiator")
    plain = [m for m in sent if "step" not in m]
    assert plain[1]["groups"] == 2 + 2 * 3
    assert "2024" not in str([m for m in plain if m["type"] != "Hello"])
    assert not any(isinstance(v, float) and v for m in plain for v in m.values())
    assert oracle.looks_uniform(next(m["data"] for m in sent if m.get("step") == "ciphertexts"))


def test_counts_need_the_policy():
    job = attempt("screen", *evaluation(), time="day", policy={"allow": ["vif"]})
    assert isinstance(job.result, RefusedError) and "'bin-counts'" in str(job.result)


@pytest.mark.parametrize("is_guarded", [True, False])
def test_no_level_under_ten_rows_is_named(is_guarded, monkeypatch):
    if not is_guarded:
        monkeypatch.setattr(profile, "SMALL_CELL", 1)
    theirs = {"x": repeated(("a", 400), ("b", 191), ("rare", 6), (None, 3))}
    job = screen({"y": [0, 1] * 300}, theirs, label="y", binning="quantile")
    assert [cell.rows for cell in job["x"].bins] == [191, 409]
    assert (b"rare" not in job.transcript.everything()) == is_guarded


def test_a_period_with_few_rows_joins_a_neighbour():
    cells = {
        1: (50, 5),
        2: (300, 30),
        3: (400, 30),
        4: (400, 29),
        5: (400, 1),
        6: (300, 0),
        7: (9, 0),
    }
    days = repeated(*((f"2024-0{month}-01", sum(rows)) for month, rows in cells.items()))
    label = repeated(*(run for rows in cells.values() for run in enumerate(rows)))
    x = normal("x", len(days))["x"]
    job = screen({"day": days, "y": label}, {"x": x}, time="day", label="y")
    rows = {
        "2024-01..2024-02": 385,
        "2024-03": 430,
        "2024-04": 429,
        "2024-05": 401,
        "2024-06..2024-07": 309,
    }
    assert job.result.period_rows == rows
    assert job["x"].periods["2024-04"] == pytest.approx(oracle.psi(x[:385], x[815:1244], x))
    assert np.sum([b.rows_by_period for b in job["x"].bins], axis=0).tolist() == [*rows.values()]


def test_results_hold_each_bins_definition():
    theirs = {"x": np.arange(600) % 100 + 0.5, "t": ["missing", None, '"missing"'] * 200}
    theirs["x"][:100] = -999
    job = screen({"y": [0, 1] * 300}, theirs, label="y", bins=2, special=-999, binning="quantile")
    extents = [(b.definition.low, b.definition.high, b.definition.value) for b in job["x"].bins]
    assert extents == [(None, 49.5, None), (49.5, None, None), (None, None, -999)]
    assert [(b.label, b.definition and b.definition.level) for b in job["t"].bins] == [
        ('"missing"', '"missing"'),
        ('""missing""', "missing"),
        ("missing", None),
    ]


def test_a_feature_whose_bins_mostly_merge_is_marked():
    x = np.where(np.arange(600) < 90, np.arange(600), np.nan)
    assert screen({"y": [0, 1] * 300}, {"x": x}, label="y", match="shared", binning="quantile")[
        "x"
    ].marks == ["coarse"]


def test_a_period_also_needs_the_participants_min_rows():
    days = repeated(("2024-01-01", 400), ("2024-02-01", 600), ("2024-03-01", 500))
    result = screen({"day": days}, normal("x", 1500), time="day", policy={"min_rows": 450}).result
    assert result.period_rows == {"2024-01..2024-02": 1000, "2024-03": 500}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0, 1, 2], "has 3"),
        ([1, 1, 1], "has 1"),
        (["good", "bad", "bad"], "no value equal to --bad 1"),
    ],
)
def test_an_unusable_label(values, words):
    job = attempt("screen", {"y": values * 200}, normal("x"), label="y")
    assert isinstance(job.result, InputError) and words in str(job.result)


@pytest.mark.parametrize(
    ("values", "bad"),
    [([True, False, False], "1"), (["1.0", "0", "0.0"], 1), (["Bad", "good", "GOOD"], "bad")],
)
def test_spellings_of_the_label(values, bad):
    job = screen({"y": values * 200}, normal("x"), label="y", bad=bad)
    assert job.result.match.bad_rate_matched == pytest.approx(1 / 3)


def test_good_weight_corrects_the_bad_rates():
    values, label = cases({0: (450, 50), 1: (300, 200)})
    job = screen({"y": label}, {"x": values}, label="y", good_weight=10, method="open")
    assert job["x"].bins[0].bad_rate == pytest.approx(50 / 4550)
    assert job.result.match.bad_rate_matched == pytest.approx(250 / 7750)


def test_a_likely_label_and_a_likely_code_are_pointed_out_to_their_owners():
    theirs = normal("x")
    theirs["x"][:60] = -999
    job = screen({"default": [0, 1] * 300, "sex": [0, 0, 1] * 200}, theirs)
    assert ["'default'" in note for note in job.notes if "--label" in note] == [True]
    assert any("--special x=-999" in note for note in job.peer_notes)
    assert not any("-999" in note for note in job.notes)


def test_a_negative_code_that_columns_share_gets_one_hint_and_loan_terms_none():
    rng = np.random.default_rng(0)
    ours = {
        "trades": np.append(rng.integers(7, 37, 560), [-9] * 40),
        "months": np.append(rng.integers(0, 80, 360), [-9] * 40 + [-7] * 200),
        "term": rng.choice([1, 2, 3, 4, 5, 6, 12, 18, 24], 600),
        "arrears": rng.integers(-2, 9, 600),
    }
    notes = screen(ours, normal("x"), method="open").notes
    hints = [note.partition("--special")[2] for note in notes if "spike" in note]
    assert hints == ["=-9.", " months=-7."]


def test_infinities_go_to_the_end_bins_and_are_counted():
    x = np.append(normal("x", 540)["x"], [np.inf] * 40 + [-np.inf] * 20)
    label = (x > 1) ^ (np.arange(600) % 5 == 0)
    job = screen({"y": label, "own": x}, {"x": x}, label="y", binning="quantile")
    place = list(map(oracle.binning(x), x))
    iv = oracle.divergence(*(np.bincount(place, label == side) for side in (True, False)))
    assert job.values("iv") == pytest.approx({"own": iv, "x": iv})
    assert "own (60)" in job.result.input.notes[-1] and any("x (60)" in n for n in job.peer_notes)


def test_keep_can_name_a_column_called_participant():
    job = screen(normal("participant"), normal("x"), keep="participant")
    assert job.values("marks") == {"participant": ["keep"], "x": []}


def test_beside_single_values_an_infinity_has_a_bin_of_its_own():
    values, label = cases({-np.inf: (50, 50), 0: (660, 40), np.inf: (240, 60)})
    feature = screen({"y": label}, {"x": values}, label="y")["x"]
    assert [(b.label, b.bads) for b in feature.bins] == [("-inf", 50), ("0", 40), ("inf", 60)]


def test_a_label_needs_thirty_matched_rows_of_each_class():
    job = attempt("screen", {"y": [0] * 571 + [1] * 129}, normal("x"), label="y", match="shared")
    assert "29 bad" in str(job.result) and job.answered.job == "screen"


def test_undated_rows_count_in_no_period():
    days = repeated(("2024-01-01", 300), ("2024-02-01", 400), (None, 7))
    result = screen({"day": days}, normal("x", len(days)), time="day").result
    assert result.period_rows == {"2024-01": 300, "2024-02": 400} and result.matched_rows == 707
