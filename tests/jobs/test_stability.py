import msgspec
import numpy as np
import oracle
import pytest
from parties import attempt, normal, repeated, stability

from fedscreen.errors import FedscreenError, InputError, RefusedError


def test_each_kind_of_column_has_the_plaintexts_psi():
    ours = {
        "number": np.repeat(np.arange(1, 101), 10),
        "text": repeated(("A", 500), ("B", 500)),
        "lost": repeated(("A", 500), ("B", 500)),
        "narrow": np.tile([0.1, 0.2], 500),
    }
    theirs = {
        "number": ours["number"] + 20,
        "text": repeated(("A", 400), ("B", 400), ("C", 200)),
        "lost": repeated((np.nan, 1000)),
        "narrow": ours["narrow"].astype("f4").astype("f8"),
    }
    psis = {"number": 0.43944, "text": 1.23993, "lost": 14.49795, "narrow": 0}
    assert stability(ours, theirs, bins=4).values("psi") == pytest.approx(psis, abs=1e-5)


def dated(days, drift=0.0, seed=0):
    dates = repeated(*days.items())
    return {
        "day": dates,
        "x": normal("x", len(dates), seed)["x"] + drift * np.linspace(0, 1, len(dates)),
    }


@pytest.mark.parametrize(
    ("period", "names"),
    [
        ("day", ["2018-04-30", "2018-12-31", "2021-01-03"]),
        ("week", ["2018-W18", "2019-W01", "2020-W53"]),
        ("month", ["2018-04", "2018-12", "2021-01"]),
        ("quarter", ["2018-Q2", "2018-Q4", "2021-Q1"]),
        ("year", ["2018", "2021"]),
    ],
)
def test_periods_against_the_fixed_baseline(period, names):
    ours, theirs = (
        normal("x", 1000),
        dated({"2018-04-30": 400, "2018-12-31": 400, "2021-01-03": 200}, 2, 1),
    )
    drift = stability(ours, theirs, time="day", period=period)["x"]
    assert list(drift.periods) == names
    assert drift.psi == pytest.approx(oracle.psi(ours["x"], theirs["x"]), abs=1e-5)
    assert drift.periods[names[-1]] == pytest.approx(
        oracle.psi(ours["x"], theirs["x"][800:]), abs=1e-5
    )
    assert (drift.band, drift.period_bands[names[-1]]) == ("shifted", "small-sample")


def test_same_period_baseline():
    ours = dated({"2024-01-05": 400, "2024-02-05": 400, "2024-03-05": 50}, 1)
    theirs = dated({"2024/2/9": 500, "2024/3/9": 500, "2024/4/9": 500}, 1, seed=1)
    job = stability(ours, theirs, time="day", baseline="same-period")
    expected = oracle.psi(ours["x"][400:800], theirs["x"][:500], learnt_from=ours["x"])
    assert job["x"].periods == pytest.approx({"2024-02": expected}, abs=1e-5)
    assert b"2024-03" not in job.transcript.everything()


def test_no_period_in_common_has_a_reason():
    job = stability(
        dated({"2024-01-05": 400}),
        dated({"2025-01-05": 400}, seed=1),
        time="day",
        baseline="same-period",
    )
    assert job["x"].periods == {}
    assert "no period in common" in job.result.periods_reason


@pytest.mark.parametrize("strays", [1, 150])
def test_rows_in_no_answered_period_count_in_the_overall_psi(strays):
    ours = normal("x", 1000)
    theirs = dated({"2024-01-05": 400, "2024-02-05": strays // 2, None: strays - strays // 2}, 5, 1)
    drift = stability(ours, theirs, time="day")["x"]
    assert list(drift.periods) == ["2024-01"]
    assert drift.psi == pytest.approx(oracle.psi(ours["x"], theirs["x"]), abs=1e-5)


def test_absent_and_mistyped_columns_get_a_reason():
    ours = normal("ok absent number key") | {"word": ["a", "b"] * 300}
    theirs = {
        " OK ": ours["ok"],
        "number": ["a", "b"] * 300,
        "word": ours["ok"],
        "key": ours["key"],
    }
    job = stability(ours, theirs, peer={"id": "key"})
    assert job.values("psi") == pytest.approx({"ok": 0}, abs=1e-5)
    assert {n: "lacks" in why for n, why in job.values("reason").items()} == {
        "absent": True,
        "key": True,
        "number": False,
        "word": False,
    }


def test_special_codes_and_the_coarse_mark():
    ours = {"x": repeated((-999, 200), (1, 800)), "lumpy": [0] * 950 + list(range(1, 51))}
    theirs = {"x": repeated((-999, 300), (-1, 100), (1, 600)), "lumpy": ours["lumpy"]}
    job = stability(ours, theirs, special=-999, peer={"special": [-1]})
    assert job["x"].psi == pytest.approx(
        oracle.divergence([200, 800, 0], [300, 600, 100]), abs=1e-5
    )
    assert job.values("marks") == {"x": [], "lumpy": ["coarse"]}


def test_the_participant_sends_no_count_and_receives_no_result():
    theirs = dated({"2024-01-05": 437, "2024-02-05": 211}, 1, 1)
    transcript = stability(
        normal("x", 1000), theirs, time="day", policy={"allow": ["stability"]}
    ).transcript
    assert transcript.kinds("participant") == {
        *("Hello", "ParticipantColumns", "ParticipantAnswers", "ParticipantDone"),
        *("reply polynomials", "masked sums", "rounded PSI", "base offer", "masked choices"),
    }
    assert transcript.messages("participant")[2] == {
        "type": "ParticipantAnswers",
        "features": ["answered"],
        "periods": ["2024-01", "2024-02"],
        "small_periods": ["2024-02"],
        "small_sample": False,
        "unanswered_periods": [],
        "has_many_undated": False,
        "sizes": [512, 512, 256],
    }
    assert oracle.looks_uniform(transcript.payload("reply polynomials"))
    assert transcript.kinds("initiator") == {
        "Hello",
        "InitiatorStability",
        "InitiatorAsking",
        "InitiatorBins",
        "ciphertexts",
        *("base replies", "masked choices"),
        "InitiatorDone",
    }
    assert oracle.looks_uniform(transcript.payload("ciphertexts"))
    assert transcript.messages("initiator")[-1] == {"type": "InitiatorDone"}


def test_no_level_under_ten_rows_is_named():
    ours = {"x": repeated(("common", 581), ("just-enough", 10), ("too-rare", 9))}
    wire = stability(ours, ours).transcript.everything()
    assert b"just-enough" in wire and b"too-rare" not in wire


@pytest.mark.parametrize(
    "change",
    [
        {"numbers": [2.0, 1.0]},
        {"numbers": [1.0, 1.0]},
        {"numbers": [float("nan")]},
        {"numbers": [0.0, float("inf")]},
        {"numbers": list(map(float, range(127)))},
        {"special": list(map(float, range(200)))},
        {"special": [1.0, 1.0]},
        {"levels": ["a"]},
        {"rule": "levels", "numbers": [], "levels": ["a", "a"]},
        {"name": "x"},
        {"name": " X"},
    ],
)
def test_hostile_bin_definitions_are_refused(change):
    def tamper(sender, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        if message.get("name") == "y":
            (message if "name" in change else message["bins"]).update(change)
        return [msgspec.msgpack.encode((turn, message))]

    job = attempt("stability", normal("x y"), normal("x y"), tamper=tamper)
    for error in (job.result, job.answered):
        assert isinstance(error, RefusedError) and "bin definitions" in str(error)
    assert "ParticipantAnswers" not in job.transcript.kinds("participant")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"policy": {"allow": ["vif"]}}, RefusedError, "'stability'"),
        (
            {"policy": {"finest_period": "month"}, "time": "day", "period": "week"},
            RefusedError,
            "finest_period",
        ),
        ({"time": "day", "peer": {"time": None}}, InputError, "time under [data]"),
    ],
)
def test_refusals_reach_both_sides_before_any_bins_are_sent(options, kind, words):
    data = dated({"2024-01-05": 600})
    job = attempt("stability", data, data, **options)
    for error in (job.result, job.answered):
        assert isinstance(error, kind) and words in str(error)
    assert "InitiatorBins" not in job.transcript.kinds("initiator")


def test_an_unreadable_date_names_its_row():
    job = attempt("stability", normal("x"), dated({"2024-01-05": 599, "45296": 1}), time="day")
    assert isinstance(job.result, FedscreenError)
    assert "column 'day', row 600: '45296' is not a date" in str(job.answered)


def test_with_no_column_in_common_nothing_is_disclosed():
    job = attempt("stability", normal("x"), normal("y"))
    assert isinstance(job.result, InputError) and "offers none" in str(job.result)
    assert job.transcript.kinds("initiator") == {"Hello", "InitiatorStability", "Abort"}


def test_a_participant_under_its_own_min_rows_stops_before_it_listens():
    job = attempt("stability", normal("x"), normal("x"), policy={"min_rows": 601})
    assert isinstance(job.answered, RefusedError) and "min_rows" in str(job.answered)
    assert not job.transcript.messages("participant")


def test_a_serial_number_and_a_month_are_no_features():
    def sample(first, months):
        return normal("x", seed=first) | {"id": first + np.arange(600), "month": months * 200}

    job = stability(sample(100_001, [202401, 202402, 202403]), sample(200_001, [202404] * 3))
    assert {c.name: c.reason for c in job.result.left_out} == {"id": "identifier", "month": "date"}
    assert job.values("band") == {"x": "stable"}
