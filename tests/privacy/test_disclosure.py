"""Ways to read a person from what a party receives. Each works only with its rule off."""

import itertools

import msgspec
import numpy as np
import oracle
import pytest
from parties import attempt, normal, repeated, screen, stability
from readings import (
    advantage,
    assert_advantage,
    assert_alike,
    drop_order,
    let_one_row_decide,
    show_every_digit,
)
from views import protected

from fedscreen.config import settings
from fedscreen.errors import RefusedError
from fedscreen.features import histograms
from fedscreen.jobs import stability as stability_job
from fedscreen.protocols.hidden_raw import vetting
from fedscreen.protocols.vif import lone_rows
from fedscreen.stats import suspect_values

thorough = pytest.mark.thorough


@pytest.fixture(params=["hidden", pytest.param("shared", marks=thorough), "hidden, rule off"])
def is_guarded(request, monkeypatch):
    """Both kinds of match have their own way to the digits."""
    monkeypatch.setattr(settings.Job, "match_kind", request.param.split(",")[0])
    return "off" not in request.param


def rare_flags(rng, rows, count=24):
    """Flags of 30 to 100 carriers that lean on one factor. Row 0 has every other one."""
    factor, flags = rng.standard_normal(rows), {}
    for i in range(count):
        score = rng.uniform(0, 0.5) * factor + rng.standard_normal(rows)
        flags[f"f{i}"] = score > np.sort(score[1:])[-rng.integers(32, 101)]
        flags[f"f{i}"][0] = i % 2
    return flags


@pytest.mark.parametrize(
    ("rows", "runs"), [(1000, 1), *(pytest.param(n, 4, marks=thorough) for n in (1000, 10_000))]
)
def test_a_shared_column_with_one_blank(rows, runs, is_guarded, monkeypatch):
    """Dropping the twin lowers the VIF of each flag that the blank's owner has."""
    if not is_guarded:
        show_every_digit(monkeypatch)
    readings, truth = [], []
    for seed in range(runs if is_guarded else 1):
        flags, ours = rare_flags(np.random.default_rng(seed), rows), normal("age b", rows, seed)
        theirs = flags | {"twin": ours["age"].copy()}
        theirs["twin"][0], ours["age"][0] = 2, np.nan
        job = screen(ours, theirs)
        assert len(job.steps) == 1
        readings += [job[name].vif / job[name].vif_final for name in flags]
        truth += [flag[0] for flag in flags.values()]
    assert_advantage(readings, truth, is_guarded)


@pytest.mark.parametrize(
    ("leverage", "runs"),
    [(0.45, 1), *(pytest.param(h, 3, marks=thorough) for h in (0.15, 0.45, 0.99))],
)
def test_one_row_with_leverage(leverage, runs, is_guarded, monkeypatch):
    if not is_guarded:
        show_every_digit(monkeypatch)
    readings, truth, rows = [], [], 20_000
    for seed in range(runs if is_guarded else 1):
        flags, ours = rare_flags(np.random.default_rng(seed), rows), normal("a b", rows, seed)
        ours["a"][0] = (rows * leverage / (1 - leverage)) ** 0.5
        job = screen(ours, flags)
        readings += [job[name].vif / job[name].vif_local for name in flags]
        truth += [flag[0] for flag in flags.values()]
    assert_advantage(readings, truth, is_guarded)


@protected
@pytest.mark.parametrize(
    ("rows", "runs"), [(600, 1), *(pytest.param(n, 10, marks=thorough) for n in (600, 3000))]
)
def test_two_flags_that_differ_in_one_row(rows, runs, is_protected, monkeypatch):
    """Together they add that row as a column, which raises own VIFs in a pattern of its own."""
    if not is_protected:
        show_every_digit(monkeypatch)
    named, runs = 0, runs if is_protected else min(runs, 2)
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x = 0.5 * rng.standard_normal((14, rows)) + 0.87 * rng.standard_normal(rows)
        flag = rng.random(rows) < 0.1
        person = rng.choice(np.flatnonzero(~flag))
        ours = {f"x{i}": column for i, column in enumerate(x)}
        job = screen(ours, {"f": flag, "g": flag | (np.arange(rows) == person)})
        unit = (x.T - x.mean(axis=1)) / x.std(axis=1) / rows**0.5
        duals = np.linalg.solve(unit.T @ unit, unit.T).T
        patterns = duals**2 / (1 - (unit * duals).sum(axis=1, keepdims=True))
        guesses = set()
        for key in ("vif_final", "vif_local"):
            rises = [job[name].vif - (getattr(job[name], key) or np.nan) for name in ours]
            guesses.add(np.nansum((patterns - rises) ** 2, axis=1).argmin())
        named += person in guesses
    assert named <= runs / 10 if is_protected else named == runs


def definitions(job):
    return {m["name"]: m["bins"] for m in job.transcript.messages() if m["type"] == "InitiatorBins"}


def ignore_identifiers(monkeypatch):
    monkeypatch.setattr(suspect_values, "HUNDREDS", 10**9)


@protected
@pytest.mark.parametrize("is_offered", [True, False])
def test_names_and_numbers_in_monthly_snapshots(is_offered, is_protected, monkeypatch):
    if not is_protected:
        ignore_identifiers(monkeypatch)
    rng = np.random.default_rng(0)
    people = {
        "name": [f"Person {i}" for i in range(300)],
        "phone": rng.integers(13 * 10**9, 19 * 10**9, 300),
        "account": rng.integers(10**7, 10**8, 300),
    }
    ours = {name: np.tile(values, 12) for name, values in people.items()} | normal("x", 3600)
    if not is_protected and not is_offered:
        monkeypatch.setattr(stability_job, "find_name", lambda names, name: 0)
    peer = {"columns": list(ours) if is_offered else ["x"]}
    sent = definitions(attempt("stability", ours, ours, peer=peer))
    read = [v for name in sent.keys() - {"x"} for v in sent[name]["levels"] + sent[name]["numbers"]]
    assert set(read) <= set(itertools.chain(*people.values()))
    assert not read if is_protected else len(read) >= 50


def test_a_column_that_is_not_on_offer_is_not_even_named():
    job = stability(normal("x secret"), normal("x secret"), peer={"columns": ["x"]})
    assert b"secret" not in job.transcript.everything()
    assert job["secret"].reason_code == "absent"


@protected
def test_account_numbers_and_a_column_with_eleven_values(is_protected, monkeypatch):
    if not is_protected:
        ignore_identifiers(monkeypatch)
        monkeypatch.setattr(histograms, "SMALL_CELL", 0)
    ours = {
        "account": np.random.default_rng(0).integers(10**7, 10**8, 600),
        "rare": np.where(np.arange(600) < 11, normal("x")["x"], np.nan),
    }
    sent = definitions(stability(ours, ours))
    read = {name: len(set(ours[name]) & set(bins["numbers"])) for name, bins in sent.items()}
    assert read == ({"rare": 0} if is_protected else {"account": 9, "rare": 9})


def spiked(seed, vif, people=12, rows=3000):
    """Pairs of columns that differ in one person each, so that the second has this own VIF."""
    rng = np.random.default_rng(seed)
    flag = rng.random(rows) < 0.02
    flag[:people] = rng.permutation(people) % 2
    base = np.vstack([np.zeros((people, people)), rng.standard_normal((rows - people, people))])
    base[people:] -= base[people:].mean(axis=0)
    base = np.linalg.qr(base)[0]
    spikes = np.eye(rows, people)
    spikes[people:] -= 1 / (rows - people)
    spikes /= np.linalg.norm(spikes, axis=0)
    ours = {f"a{i}": base[:, i] for i in range(people)}
    ours |= {f"b{i}": base[:, i] + spikes[:, i] / (vif - 1) ** 0.5 for i in range(people)}
    return ours, {"flag": flag}, flag[:people]


@pytest.mark.parametrize("vif", [42, pytest.param(50_000, marks=thorough)])
def test_near_collinear_columns_that_magnify_the_last_digits(vif, is_guarded, monkeypatch):
    if not is_guarded:
        show_every_digit(monkeypatch)
    ours, theirs, truth = spiked(0, vif)
    job = screen(ours, theirs)
    people = range(len(truth))
    assert_alike([job[f"b{i}"].vif for i in people], truth, is_guarded)
    at_drop = {int(step.name[1:]): step.vif for step in job.result.steps}
    assert_alike([at_drop[i] for i in people], truth, is_guarded)


@protected
@pytest.mark.parametrize(
    ("vif", "options", "reading"),
    [
        pytest.param(4.97, {}, lambda job, i: job[f"b{i}"].kept, id="limit"),
        pytest.param(50_000, {}, drop_order, id="order, over", marks=thorough),
        pytest.param(42, {}, drop_order, id="order", marks=thorough),
        pytest.param(2.485, {}, lambda job, i: job[f"b{i}"].vif, id="digit", marks=thorough),
        pytest.param(
            99.4, {}, lambda job, i: "vif-over" in job[f"b{i}"].marks, id="ceiling", marks=thorough
        ),
        pytest.param(
            496_000,
            {"keep": "flag"},
            lambda job, i: job[f"b{i}"].df,
            id="dependence",
            marks=thorough,
        ),
    ],
)
def test_own_vifs_set_at_a_boundary(vif, options, reading, is_protected, monkeypatch):
    """The participant's flag is inverted for those people in a second job."""
    if not is_protected:
        let_one_row_decide(monkeypatch)
    ours, theirs, truth = spiked(1, vif, people=6)
    inverse = {"flag": theirs["flag"] ^ (np.arange(3000) < len(truth))}
    jobs = screen(ours, theirs, **options), screen(ours, inverse, **options)
    first, second = ([reading(job, i) for i in range(len(truth))] for job in jobs)
    assert first == second if is_protected else advantage(first + second, [*truth, *~truth]) > 0.5


def view(job, role="initiator"):
    """What the other side can read of this role's frames: kinds, sizes and plain messages."""
    return [
        (m["step"], m["shape"]) if "step" in m else m
        for m in job.transcript.messages(role)
        if m["type"] != "Hello"
    ]


def small_groups(defaulters, rows=1200, count=300, size=20):
    rng = np.random.default_rng(0)
    flags = {f"f{i}": rng.permutation(rows) < size for i in range(count)}
    return {"y": np.random.default_rng(defaulters).permutation(rows) < 61}, flags


@thorough
def test_flags_of_a_few_people_do_not_tell_the_participant_who_defaulted():
    ours, theirs = small_groups(1)
    options = {"label": "y", "min_iv": 0.03, "binning": "quantile", "values": "raw"}
    told = screen(ours, theirs, tell_kept=True, **options)
    votes = np.sum([theirs[name] for name in told.answered.kept], axis=0)
    assert ours["y"][votes > 0].mean() > 4 * ours["y"].mean()

    first, second = (screen(*small_groups(seed), **options) for seed in (1, 2))
    assert first.values("reason") != second.values("reason")
    assert view(first) == view(second)
    assert first.answered == second.answered
    assert [
        note.replace(first.result.job_id, second.result.job_id) for note in first.peer_notes
    ] == second.peer_notes
    assert first.answered.kept is None and "kept-list" in told.result.learnt


@pytest.mark.parametrize("method", [pytest.param("sealed", marks=thorough), "open"])
def test_the_participant_sees_the_same_whichever_features_pass_or_are_dropped(method):
    z = normal("a b c d e f g h noise", 1500)
    theirs = {name: z[name] for name in "abcdefgh"} | {"t": np.char.mod("L%d", z["h"] // 0.8)}
    jobs = []
    for drivers, own in (("abc", z["a"]), ("dh", z["d"] + 0.2 * z["noise"]), ("g", z["noise"])):
        label = sum(z[name] for name in drivers) + z["noise"] > 1
        jobs.append(screen({"y": label, "own": own}, theirs, label="y", min_iv=0.1, method=method))
    assert len({str(job.values("reason")) for job in jobs}) == 3
    assert {len(job.steps) for job in jobs} == {0, 1, 2}
    for role in ("initiator", "participant"):
        assert view(jobs[0], role) == view(jobs[1], role) == view(jobs[2], role)


@pytest.mark.parametrize(
    ("drops", "rounds"),
    [pytest.param(0, 8, marks=thorough), pytest.param(8, 8, marks=thorough), (9, 16)],
)
def test_drops_are_padded_to_a_power_of_two(drops, rounds):
    ours = normal(" ".join("abcdefghi"))
    theirs = {
        name: ours[name] * (i < drops) + 0.1 * normal("n", seed=i)["n"]
        for i, name in enumerate(ours)
    }
    job = screen(ours, theirs)
    asked = [m for m in job.transcript.messages() if m.get("step") == "companions"]
    assert (len(job.steps), len(asked)) == (drops, rounds)


def long_offer(drivers, **options):
    theirs = normal(" ".join(f"x{i}" for i in range(70)), 2000)
    theirs["x69"] = theirs["x1"] + 0.3 * theirs["x69"]
    label = sum(theirs[f"x{i}"] for i in drivers) > 0
    ours = {"y": label, "own": theirs["x5"] + label}
    return ours, theirs, screen(ours, theirs, label="y", min_iv=0.2, values="raw", **options)


@thorough
def test_the_participant_sees_the_same_whichever_of_a_long_offer_pass():
    jobs = []
    for drivers, passing in (([1, 5, 68], {1, 5, 68, 69}), ([0, 30], {0, 30})):
        ours, theirs, job = long_offer(drivers)
        columns = {"own": ours["own"]} | {f"x{i}": theirs[f"x{i}"] for i in sorted(passing)}
        oracle.assert_vifs(job, "vif", oracle.vifs(columns))
        assert job.steps == oracle.stepwise(columns, ivs=job.values("iv"))[0]
        jobs.append(job)
    for role in ("initiator", "participant"):
        assert view(jobs[0], role) == view(jobs[1], role)
    assert "moved rows" in jobs[0].transcript.kinds("participant")


def test_only_regression_shows_a_list_and_a_policy_can_forbid_that():
    data, never = ({"y": [0, 1] * 300}, normal("x")), {"never": ["entering-list"]}
    assert "entering-list" not in screen(*data, label="y", own_policy=never).result.learnt
    assert "entering-list" in screen(*data, label="y", method="regression").answered.disclosed
    job = attempt("screen", *data, label="y", method="regression", own_policy=never)
    assert isinstance(job.result, RefusedError) and "'entering-list' under never" in str(job.result)


def test_own_vifs_set_at_a_boundary_with_the_help_of_a_shared_column(is_guarded, monkeypatch):
    if not is_guarded:
        monkeypatch.setattr(lone_rows, "_LARGE_FRACTION", 1)
        monkeypatch.setattr(vetting, "_leverage_bits_in_match", lambda reaches, ratio: reaches[0])
    rng, rows, people = np.random.default_rng(0), 3000, 12
    age, flag = rng.standard_normal(rows), rng.random(rows) < 0.05
    age[:people], flag[:people] = 0, np.arange(people) % 2
    spikes = np.eye(people, rows) * np.linalg.norm(age)

    def vif(size):  # of a column, if nobody in it has the flag
        return np.linalg.inv(np.corrcoef([*(age + size * spikes), age]))[0, 0]

    size = min(np.linspace(0.8, 0.83, 301), key=lambda size: abs(vif(size) - 2.494))
    ours = {f"b{i}": age + size * spike for i, spike in enumerate(spikes)}
    job = screen(ours, {"age": age, "flag": flag}, max_vif=50)
    assert_alike([job[name].vif for name in ours], flag[:people], is_guarded)
    assert {job[name].own_vif_stood_in for name in ours} == {is_guarded}


@protected
@pytest.mark.parametrize("aim", ["code", "cuts"])
def test_a_bin_that_asks_whether_one_amount_is_there(aim, is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(histograms, "_MANY_VALUES", 10**9)
    amounts = (5000 + 1000 * normal("x", 2000)["x"]).round(2)

    def psi(target):
        ours = repeated((target - 0.001, 100), (target, 100), *((9000 + i, 10) for i in range(20)))
        options = {"special": [target]} if aim == "code" else {"bins": 4}
        return stability({"x": ours}, {"x": amounts}, peer={"special": []}, **options)["x"].psi

    present, absent = psi(amounts[7]), psi(amounts[7] + 0.005)
    assert (abs(present - absent) < 0.01) == is_protected


def test_the_participant_refuses_more_groups_than_the_request_can_fill():
    def tamper(sender, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        return [
            msgspec.msgpack.encode(
                (turn, message | {"groups": 4} if "groups" in message else message)
            )
        ]

    job = attempt("screen", {"y": [0, 1] * 300}, normal("x"), label="y", tamper=tamper)
    assert "more groups" in str(job.answered)
