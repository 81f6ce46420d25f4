"""A person counts once, however many rows they have."""

import gain
import numpy as np
import oracle
import pandas as pd
import pytest
from parties import attempt, evaluate, normal, screen, stability
from reading import WORKERS, load
from scipy import special

import fedscreen
from fedscreen import Result
from fedscreen.errors import InputError, RefusedError
from fedscreen.report.jobs import sentences
from fedscreen.tables import dates, people

KEY, BOTH = ["id", "month"], ["id", "card"]


def persons(count):
    z, rng = normal("a v n0 n1 n2 n3 n4 n5", count), np.random.default_rng(0)
    y = rng.random(count) < special.expit(-1 + 0.8 * z["a"] + 0.9 * z["v"])
    bank = pd.DataFrame({"id": range(count), "y": y, "a": z.pop("a")})
    return bank, pd.DataFrame(z).assign(id=range(count))


def monthly(table, months=12):
    return pd.concat([table.assign(month=f"2024-{month + 1:02}") for month in range(months)])


@pytest.mark.thorough
def test_copying_rows_changes_no_verdict_and_no_interval():
    bank, vendor = persons(1500)
    once = evaluate(bank, vendor, label="y", match="shared").result
    job = evaluate(monthly(bank), monthly(vendor), id=KEY, label="y", match="shared")
    (model,), (plain,) = job.result.gain.models, once.gain.models
    assert model.features == plain.features == ["v"] and job.result.holdout == once.holdout
    assert (model.low, model.high) == pytest.approx((plain.low, plain.high), abs=0.005)
    assert job.values("iv") == {feature.name: feature.iv for feature in once.features}
    assert (job.result.people, job.result.rows_set_aside) == (1500, 16_500)
    assert "1,500 people; 16,500 more were set aside" in " ".join(sentences(job.result))


def people_in(table, period=None, **options):
    """As the initiator finds them before it connects."""
    found, data = load(table, id=KEY, label="y", **options)
    is_bad = found.label.read().numbers == 1
    parts = people.parts_that_bind(found.keys, [is_bad], WORKERS)
    periods = period and dates.periods(found.source, found.time, data, period)
    return people.find(found.keys, parts, found.label, periods, WORKERS)


def test_the_chosen_row_has_a_label_and_depends_on_no_order_or_spelling():
    rows = monthly(persons(900)[0], 3).assign(a=normal("a", 2700)["a"])
    rows["y"] = rows.y.astype(float).mask((rows.month == "2024-01") & (rows.id % 2 == 0))
    chosen = []
    for spelt in (rows, rows[::-1].replace("-", "", regex=True)):
        _, turns = people_in(spelt).of(np.arange(2700))
        chosen.append(spelt[turns == 0].sort_values("id"))
    assert chosen[0].id.tolist() == list(range(900)) and chosen[0].y.notna().all()
    assert chosen[0].a.tolist() == chosen[1].a.tolist()


def steady_book():
    """Each month a quarter of the people leave, and the others stay all year."""
    bank, vendor = persons(4500)
    stays = bank.id < 900
    vendor["tenure"] = vendor.n0 + 2.5 * stays
    rows = monthly(bank.merge(vendor))
    rows = rows[(rows.id < 900) | (rows.month.str[-2:].astype(int) == 1 + rows.id % 12)]
    return rows[[*KEY, "y", "a"]], rows[[*KEY, "v", "tenure"]]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "open"},
        *(
            pytest.param(o, marks=pytest.mark.thorough)
            for o in ({}, {"match": "shared"}, {"label": None})
        ),
    ],
)
def test_tables_by_period_count_each_person_once_in_each(options):
    bank, vendor = steady_book()
    job = screen(bank, vendor, id=KEY, time="month", **{"label": "y"} | options)
    assert job.result.period_rows == {f"2024-{month + 1:02}": 1200 for month in range(12)}
    assert job.result.matched_rows == job.result.match.overall.matched == 4500
    assert max(job.values("psi").values()) < 0.03
    once = bank.merge(vendor).drop_duplicates("id")
    if options.get("method"):
        oracle.assert_vifs(job, "vif", oracle.vifs({n: once[n] for n in job.values("vif")}))
        oracle.assert_counts(job["v"], once.v, once.y)
    elif not options:
        again = Result(job.result).select(min_iv=0.021).record.features
        assert [(f.iv, f.psi) for f in again] == [(f.iv, f.psi) for f in job.result.features]


@pytest.mark.thorough
def test_a_baseline_from_a_panels_result_shows_no_drift_in_the_same_rows():
    bank, vendor = steady_book()
    dated, undated = (screen(bank, vendor, id=KEY, label="y", time=t) for t in ("month", None))
    frozen = fedscreen.baseline(Result(dated.result), columns="tenure")
    assert max(stability(frozen, vendor, time="month")["tenure"].periods.values()) < 0.03
    with pytest.raises(InputError, match="with --time"):
        fedscreen.baseline(Result(undated.result))


def test_a_person_counts_once_in_a_longer_period_too():
    bank, _ = steady_book()
    _, turns = people_in(bank, "quarter", time="month").of(np.arange(len(bank)))
    counted = pd.PeriodIndex(bank.month[turns != people.SET_ASIDE], freq="M").quarter
    assert counted.value_counts().tolist() == [900 + 3 * 300] * 4


def test_the_guards_count_people():
    bank, vendor = persons(200)
    job = attempt("screen", monthly(bank), monthly(vendor), id=KEY)
    assert isinstance(job.result, RefusedError) and "has 200" in str(job.result)


@pytest.mark.parametrize(
    ("ours", "theirs", "count"),
    [
        (BOTH, "id", 1200),
        *(
            pytest.param(*case, marks=pytest.mark.thorough)
            for case in [(BOTH, BOTH, 2400), (BOTH, None, 1200), ("id", BOTH, 1200)]
        ),
    ],
)
def test_either_sides_person_binds(ours, theirs, count):
    both = [pd.concat([side.assign(card="a"), side.assign(card="b")]) for side in persons(1200)]
    options = {"id": ["id", "card"], "label": "y", "person": ours, "peer": {"person": theirs}}
    result = evaluate(*both, **options, exact=False).result
    assert result.people == result.matched_rows == count
    assert result.holdout.rows == result.holdout.matched


def test_two_persons_with_no_part_in_common_are_refused_before_any_data_is_used():
    both = [side.assign(card=side.id + 7) for side in persons(600)]
    job = attempt(
        "screen", *both, id=["id", "card"], person="id", peer={"person": "card"}, exact=False
    )
    assert isinstance(job.result, InputError) and "tags" not in job.transcript.kinds("participant")


@pytest.mark.thorough
def test_on_panels_the_jobs_interval_covers_the_truth_about_95_times_in_100():
    """With one flag and the match there are four scores, in an order that no sample mistakes."""

    def sample(count, seed):
        rng = np.random.default_rng(seed)
        flag, is_known = rng.random((2, count)) < 0.5
        y = rng.random(count) < special.expit(-2 + 1.6 * flag + 0.7 * is_known)
        return pd.DataFrame({"id": range(count), "y": y, "flag": flag}), is_known

    everyone, is_known = sample(2_000_000, 0)
    flag, y = everyone.flag.to_numpy(), everyone.y.to_numpy()
    truth, covered = gain.measures(2 * flag + is_known, flag * 1, y, y | True).gain, []
    for seed in range(1, 201):
        bank, is_known = sample(2000, seed)
        files = monthly(bank, 4), monthly(bank[["id"]][is_known], 4)
        found = evaluate(*files, id=KEY, label="y").result.gain.match
        covered.append(found.low <= truth <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("spelling", ["Jan-2{}", "JAN202{}", "2025-W0{}", "2025m{}", "{}"])
def test_a_period_in_the_key_is_known_by_its_spelling_or_else_by_the_labels(spelling):
    bank = pd.concat([persons(600)[0].assign(month=spelling.format(m)) for m in (1, 2, 3)])
    assert people_in(bank).count == 600


def test_numbers_that_repeat_across_branches_are_different_people():
    bank, _ = persons(900)
    assert people_in(bank.assign(month=bank.id % 3, id=bank.id // 3)).count == 900


def test_a_job_finds_people_by_their_labels_where_the_key_does_not_say():
    bank, vendor = (pd.concat([t.assign(month=m) for m in (1, 2, 3)]) for t in persons(600))
    assert screen(bank, vendor[[*KEY, "v"]], id=KEY, label="y").result.people == 600


def test_people_are_digested_once_in_a_job_and_again_in_the_next():
    table = {"id": ["a", "a", "b"], "day": ["2024-01-05", "2024-02-05", "2024-01-05"], "x": [1] * 3}
    keys = load(table, id=["id", "day"])[0].keys
    for _ in range(2):
        with WORKERS.in_new_folder() as workers:
            assert keys.words([0], workers) == keys.words([0], workers)
            rows, most = people.one_each(keys, (0,), workers)
        assert (rows[1:].tolist(), most) == ([2], 2)
