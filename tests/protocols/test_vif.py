"""VIF and selection through the whole two-party job, by each method."""

import re
from pathlib import Path

import numpy as np
import oracle
import pytest
from oracle import assert_vifs
from parties import attempt, normal, screen
from statsmodels.datasets import longley

from fedscreen.errors import InputError
from fedscreen.results.features import Feature
from fedscreen.stats.selection import precedence
from fedscreen.stats.stepwise import VifRules, eliminate
from fedscreen.stats.vif import PlainSweep

thorough = pytest.mark.thorough
SEALED, REGRESSION = (pytest.param(method, marks=thorough) for method in ("sealed", "regression"))
always_every_method = pytest.mark.parametrize("method", ["open", "sealed", "regression"])
every_method = pytest.mark.parametrize("method", ["open", SEALED, REGRESSION])
sweeping = pytest.mark.parametrize("method", ["open", SEALED])
CORRELATION_ERROR = 5e-9
A, B, C = (
    np.tile(v, 100).astype(float) for v in ([1, 2, 3, 4, 5], [2, 1, 4, 3, 5], [1, 0, 0, 1, 1])
)


@every_method
@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e9, 1), (0, 1e-12), (0, 1e300)])
def test_vif_ignores_origin_and_units(method, shift, unit):
    job = screen({"a": A * unit + shift}, {"b": B * unit + shift}, method=method)
    assert_vifs(job, "vif", {"a": 25 / 9, "b": 25 / 9})
    assert_vifs(job, "vif_local", {"a": 1, "b": 1})


@every_method
def test_columns_keep_their_names_in_any_order(method):
    job = screen({"a": A, "c": C}, {"b": B}, columns=["c", "a"], method=method)
    assert [f.name for f in job.result.features] == ["c", "a", "b"]
    assert_vifs(job, "vif", {"c": 54 / 49, "a": 275 / 98, "b": 275 / 98})


@always_every_method
def test_an_exact_dependency_is_dropped_first(method):
    job = screen({"a": A, "c": C}, {"not_c": 1 - C}, method=method)
    assert [(s.name, s.vif) for s in job.result.steps] == [("not_c", 1e6)]
    assert (job["not_c"].vif, job["not_c"].reason, job["not_c"].kept) == (1e6, "vif", False)
    assert_vifs(job, "vif_final", {"a": 12 / 11, "c": 12 / 11})
    # Regression marks every member of the dependency.
    others = 1e6 if method == "regression" else 12 / 11
    assert_vifs(job, "vif", {"a": 12 / 11, "c": others, "not_c": 1e6})
    assert job["not_c"].collinear_with == "c"


@every_method
def test_of_twins_the_participants_goes(method):
    job = screen({"a": A}, {"a": A}, method=method, tell_kept=True)
    assert [(f.party, f.kept) for f in job.result.features] == [
        ("initiator", True),
        ("participant", False),
    ]
    assert job.answered.kept == []


@every_method
@thorough
def test_a_million_row_flag_on_both_sides(method):
    flag = {"flag": np.random.default_rng(0).random(1_000_000) < 0.1, "id": np.arange(1_000_000)}
    job = screen(flag, flag, method=method)
    assert [(s.party, s.vif) for s in job.result.steps] == [("participant", 1e6)]
    assert_vifs(job, "vif_final", {"flag": 1})


@always_every_method
def test_longley(method):
    columns = {name: np.tile(v.to_numpy(), 100) for name, v in longley.load().exog.items()}
    published = [135.5324, 1788.5135, 33.6189, 3.5889, 399.1510, 758.9806]
    expected, names = oracle.vifs(columns), list(columns)
    assert [round(vif, 4) for vif in expected.values()] == published
    job = screen(
        {n: columns[n] for n in names[:3]}, {n: columns[n] for n in names[3:]}, method=method
    )
    steps, final = oracle.stepwise(columns)
    if method == "open":
        # An error e in correlation (k, l) moves VIF j by 2e·inverse[j, k]·inverse[j, l]. Here that
        # is large even for a small VIF, so the bound cannot follow from the VIF alone.
        inverse = np.abs(np.linalg.inv(np.corrcoef(list(columns.values()))))
        bounds = 2 * CORRELATION_ERROR * inverse[:, :3].sum(axis=1) * inverse[:, 3:].sum(axis=1)
        assert np.all(np.abs([job[name].vif - expected[name] for name in names]) < bounds)
    else:
        assert_vifs(job, "vif", expected)
    assert_vifs(job, "vif_final", final)
    assert job.steps == steps


@every_method
def test_missing_values_and_codes_take_the_mean(method):
    ours, theirs = normal("a b"), normal("c")
    theirs["c"] += ours["a"]
    ours["a"][:50], theirs["c"][30:120] = np.nan, np.nan
    expected = oracle.vifs(ours | theirs)
    ours["a"][:20], ours["a"][20:25], theirs["c"][30:60] = -999, np.inf, -999
    job = screen(ours, theirs, special=[-999], method=method)
    assert_vifs(job, "vif", expected)
    assert job.values("coverage") == {"a": 555 / 600, "b": 1, "c": 510 / 600}


@every_method
@pytest.mark.parametrize("owner", ["initiator", "participant", "nobody"])
def test_a_side_may_have_no_features(method, owner):
    columns, constant = normal("a b c"), {"same": np.ones(600)}
    columns["c"] = columns["a"] + 0.2 * columns["c"] + 0.1 * columns["b"]
    columns["twin"] = columns["b"]
    job = screen(
        *(columns if owner == role else constant for role in ("initiator", "participant")),
        method=method,
    )
    steps, final = oracle.stepwise(columns) if owner != "nobody" else ([], {})
    assert job.steps == steps
    assert_vifs(job, "vif_final", final)
    assert job["same"].reason == "constant"


@every_method
def test_keep_decides_who_goes(method):
    ours, theirs = normal("a b"), normal("a c")
    theirs["a"] = ours["a"] + 0.1 * theirs["a"]
    job = screen(ours, theirs, keep="participant:a", method=method)
    assert [(s.name, s.party) for s in job.result.steps] == [("a", "initiator")]
    both = screen(ours, theirs, keep=["A", "participant:a"], method=method)
    assert both.steps == []
    assert both["a"].vif_final >= 20


@sweeping
def test_keep_features_are_swept_first_and_marked_if_collinear(method):
    ours = normal("a b")
    job = screen(ours, {"twin": ours["a"], "copy": ours["a"]}, keep=["twin", "copy"], method=method)
    assert job.steps == ["a"]
    assert (job["copy"].kept, job["copy"].marks) == (True, ["keep", "exactly-collinear"])


@pytest.mark.parametrize(
    ("method", "split"), [("open", 4), pytest.param("sealed", 0, marks=thorough), ("sealed", 9)]
)
def test_survivors_of_a_long_chain_of_near_dependencies(method, split):
    e = np.random.default_rng(0).standard_normal((9, 600))
    columns = [("x0", e[0]), *((f"x{i}", e[i - 1] + 0.1 * e[i]) for i in range(1, 9))]
    ids = {"id": range(600)}
    job = screen(dict(columns[:split]) | ids, dict(columns[split:]) | ids, method=method)
    final = job.values("vif_final")
    assert_vifs(job, "vif_final", oracle.vifs({name: dict(columns)[name] for name in final}))
    assert job.steps == oracle.stepwise(dict(columns))[0]


def test_an_unknown_keep_name_stops_the_job_before_any_data_is_used():
    job = attempt("screen", normal("a"), normal("b"), keep="nope")
    assert isinstance(job.result, InputError)
    assert "pad corrections" not in job.transcript.kinds("initiator")


def test_constant_counts_blanks_and_codes_as_values():
    half = np.arange(600) < 300
    ours = {
        "one": np.ones(600),
        "blank": np.full(600, np.nan),
        "or_blank": np.where(half, 1, np.nan),
    }
    job = screen(ours, {"or_code": np.where(half, 1, -999), "word": ["x"] * 600}, special=-999)
    assert job.values("reason") == dict.fromkeys(("one", "blank", "word"), "constant")
    assert job.values("not_assessed").keys() == {"or_blank", "or_code"}


def text_data():
    rng, ours, theirs = np.random.default_rng(1), normal("x", 2000), normal("y", 2000)
    ours["grade"] = np.array(list("ABCDE"))[
        np.digitize(ours["x"] + 0.3 * rng.standard_normal(2000), [-1, -0.3, 0.3, 1])
    ]
    theirs["region"] = np.where(
        rng.random(2000) < 0.7, ours["grade"], rng.choice(["N", "S", None], 2000)
    )
    return ours, theirs


@sweeping
def test_text_features_get_the_generalised_vif(method):
    ours, theirs = text_data()
    job = screen(ours, theirs, method=method, max_vif=100)
    assert_vifs(job, "vif", oracle.vifs(ours | theirs))
    assert job.values("df") == {"x": 1, "grade": 4, "y": 1, "region": 7}


@sweeping
def test_a_text_feature_is_dropped_whole(method):
    ours, theirs = text_data()
    job = screen(ours, theirs, method=method, max_vif=1.5, keep="x")
    rest = {name: values for name, values in (ours | theirs).items() if name != "grade"}
    assert job.steps == ["grade"]
    assert_vifs(job, "vif_final", oracle.vifs(rest))


@sweeping
@pytest.mark.parametrize("coarse_owner", [0, 1])
def test_a_function_of_a_text_feature_is_collinear(method, coarse_owner):
    """Pooling the rare levels of `fine` leaves `coarse` one independent column."""
    fine = np.random.default_rng(0).integers(1, 17, 2000)
    fine[:20], fine[20:40] = 0, 17
    sides = [{"coarse": [f"G{v // 3}" for v in fine], "parity": fine % 2 * (fine % 17 > 0)}]
    sides.insert(1 - coarse_owner, {"fine": [f"S{v}" for v in fine]} | normal("x", 2000))
    job = screen(*sides, method=method)
    assert job.values("reason") == {"coarse": "vif", "parity": "vif"}
    assert job.values("collinear_with") == {"coarse": "fine", "parity": "fine"}
    assert (job["coarse"].vif, job["coarse"].df, job["fine"].df) == (1e6, 1, 16)
    pooled = [f"S{v % 17}" for v in fine]
    assert_vifs(job, "vif_final", oracle.vifs({"fine": pooled} | normal("x", 2000)))


@sweeping
def test_one_shared_level_only_lowers_the_degrees_of_freedom(method):
    rng, is_blank = np.random.default_rng(0), np.arange(900) < 100
    a, b = (np.where(is_blank, None, rng.choice(list(levels), 900)) for levels in ("pqrs", "xyz"))
    job = screen({"a": a}, {"b": b}, method=method)
    assert (job.values("df"), job.steps) == ({"a": 4, "b": 2}, [])


@pytest.mark.parametrize("run", range(12))
@thorough
def test_noise_does_not_decide_a_dependency_with_a_small_member(run):
    z = normal("principal interest fee other", 3000)
    parts = {
        "principal": 1e4 * z["principal"],
        "interest": 500 * z["interest"],
        "fee": 30 * z["fee"],
    }
    ours = {"total": sum(parts.values()), "principal": parts.pop("principal")}
    for method in ("sealed", "open"):
        job = screen(ours, parts | {"other": z["other"]}, method=method)
        assert job.steps == oracle.stepwise(ours | parts)[0] == ["fee", "total"]


@every_method
def test_a_drop_names_the_feature_with_the_largest_partial_correlation(method):
    z = normal("a b c d e")
    ours, theirs = {"a": z["a"], "b": z["b"]}, {"a": z["c"], "d": z["d"]}
    ours["mix"] = z["c"] + 0.5 * z["a"] + 0.2 * z["d"] + 0.2 * z["e"]
    job = screen(ours, theirs, method=method)
    assert job.values("collinear_with") == {"mix": "participant:a"}


@thorough
def test_rare_levels_are_pooled_and_a_rare_pool_joins_the_commonest():
    def levels(*sizes):
        return np.repeat([f"L{i}" for i in range(len(sizes))], sizes)

    theirs = {
        "pooled": levels(400, 160, 20, 20),
        "joined": levels(400, 180, 10, 10)[::-1],
        "flat": levels(580, 20),
    }
    theirs["pooled"] = np.random.default_rng(0).permutation(theirs["pooled"])
    job = screen(normal("x"), theirs)
    assert job.values("df") == {"x": 1, "pooled": 2, "joined": 1}
    assert job["flat"].kept and "support" in job["flat"].not_assessed


def test_many_even_levels_get_the_true_reason():
    job = screen(normal("x", 1500), {"zip3": [f"Z{i % 150}" for i in range(1500)]})
    assert job["zip3"].not_assessed_code == "levels" and "levels" in job["zip3"].not_assessed


@sweeping
def test_text_features_that_share_a_level_but_for_two_rows(method):
    rng, is_retired = np.random.default_rng(0), np.arange(1500) < 350
    income = np.where(is_retired, "pension", rng.choice(["wage", "trade", "state"], 1500))
    ours = {
        "income": income,
        "employer": np.where(is_retired, "none", rng.choice(list("abcde"), 1500)),
    }
    income[:2] = "wage"
    job = screen(ours, normal("x", 1500), method=method)
    assert_vifs(job, "vif", oracle.vifs(ours | normal("x", 1500)))
    assert job.values("collinear_with") == {"income": "employer"}


def test_max_correlation_drops_before_vif():
    ours, theirs = normal("a b"), normal("c d")
    theirs["c"], theirs["d"] = ours["a"] + 0.5 * theirs["c"], theirs["d"] * 0.9 - ours["b"]
    job = screen(ours, theirs, method="open", max_correlation=0.8)
    r = np.corrcoef(list((ours | theirs).values()))
    assert np.abs(np.array(job.result.correlations.matrix) - r).max() < CORRELATION_ERROR
    assert job.values("reason") == {"c": "correlation"}
    assert (job["c"].correlated_with, job["c"].limit) == ("a", 0.8)
    assert job["c"].value == pytest.approx(r[0, 2], abs=CORRELATION_ERROR)
    assert_vifs(job, "vif", oracle.vifs(ours | {"d": theirs["d"]}))


class Fixed:
    def __init__(self, vifs):
        self.collinear, self.df = {}, {}
        self.live = dict(enumerate(vifs))

    def vifs(self):
        return dict(self.live)

    def drop(self, feature):
        self.live = {}


@pytest.mark.parametrize(
    ("vifs", "ivs", "dropped"),
    [
        ((5.0004, 1, 1), (None,) * 3, []),
        ((5.0006, 1, 1), (None,) * 3, [0]),
        ((9.0008, 9, 1), (None,) * 3, [1]),
        ((9.0010, 9, 1), (None,) * 3, [0]),
        ((9, 9, 9), (None,) * 3, [2]),
        ((9, 9, 9), (0.1, 0.2, 0.2), [0]),
        ((9, 9, 9), (0.1, 0.1 + 1e-10, 0.2), [1]),
    ],
)
def test_the_tie_rule(vifs, ivs, dropped):
    parties = ("initiator", "initiator", "participant")
    features = [Feature("f", party, iv=iv) for party, iv in zip(parties, ivs, strict=True)]
    rules = VifRules(5, None, frozenset(), frozenset(range(3)), precedence(features), False)
    assert [step.feature for step in eliminate(Fixed(vifs), rules).steps] == dropped


def test_the_worked_example_of_the_sweep():
    page = (Path(__file__).parents[2] / "docs/specification/protocols.md").read_text("utf-8")
    rows = re.findall(r"^ +(?:age|income|limit)((?: +-?\d\.\d+){3})$", page, re.MULTILINE)
    start, *steps = np.array([row.split() for row in rows], float).reshape(5, 3, 3)
    sweep = PlainSweep(start)
    for column, shown in zip((0, 1, 2, 2), steps, strict=True):
        sweep.toggle(column)
        assert sweep.matrix == pytest.approx(shown, abs=0.00501)
    assert -steps[2] == pytest.approx(np.linalg.inv(start), abs=0.00501)
