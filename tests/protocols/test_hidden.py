"""Under a hidden match the numbers are those of the matched rows in the clear."""

import numpy as np
import oracle
import pandas as pd
import pytest
from oracle import assert_vifs
from parties import attempt, normal, repeated, screen

from fedscreen.errors import InputError, RefusedError
from fedscreen.jobs import estimate
from fedscreen.mpc import product
from fedscreen.protocols.match import alignment
from fedscreen.protocols.vif import entry

RAW = {"binning": "quantile", "values": "raw"}


def assert_as_in_the_clear(job, matched, label=None):
    assert job.result.matched_rows == len(matched)
    for feature in job.result.features:
        if feature.party == "participant" and label is not None:
            oracle.assert_counts(feature, matched[feature.name], label)
    columns = {name: oracle.pooled(matched[name]) for name in job.values("vif")}
    steps, final = oracle.stepwise(columns, ivs=job.values("iv"))
    assert job.steps == steps
    assert_vifs(job, "vif", oracle.vifs(columns))
    assert_vifs(job, "vif_final", final)
    sides = (
        {n: c for n, c in columns.items() if job[n].party == p}
        for p in ("initiator", "participant")
    )
    assert_vifs(job, "vif_local", {n: v for side in sides for n, v in oracle.vifs(side).items()})


@pytest.mark.parametrize(
    ("name", "options", "top_fifth_of"),
    [
        ("taiwan", {"label": "default", "min_iv": 0}, None),
        ("taiwan", {"label": "default", "min_iv": 0}, "BILL_AMT2"),
        ("lendingclub", {"label": "loan_status", "time": "issue_d"}, None),
        (
            "lendingclub",
            {"label": "loan_status", "min_iv": 0, "exclude": "sub_grade"},
            "bc_open_to_buy",
        ),
        ("german", {"label": "creditability", "bad": "bad"}, None),
    ],
)
@pytest.mark.thorough
def test_public_data(name, options, top_fifth_of, real_data):
    bank, vendor = (
        pd.read_csv(real_data / name / f"{side}.csv", dtype={"id": str})
        for side in ("bank", "vendor")
    )
    if top_fifth_of:
        bank = bank[bank["id"].isin(vendor.nlargest(len(vendor) // 5, top_fifth_of)["id"])]
    job, matched = screen(bank, vendor, **RAW | options), bank.merge(vendor, on="id")
    assert_as_in_the_clear(job, matched, matched[options["label"]] == options.get("bad", 1))
    assert "precision" not in job.values("not_assessed_code").values()
    assert len(job.values("vif")) > len(job.result.features) / 2
    for column in vendor.columns[1:]:
        filled = matched[column].notna()
        assert job[column].coverage == (round(filled.mean(), 3) if (~filled).sum() >= 10 else 1)


@pytest.mark.thorough
def test_german_with_the_vendors_largest_loans_as_customers(real_data):
    """A fifth would be under the size guard, so the file is its own three copies."""
    bank, vendor = (
        pd.concat([table.assign(id=table["id"] + 1000 * copy) for copy in range(3)])
        for table in (pd.read_csv(real_data / "german" / f"{s}.csv") for s in ("bank", "vendor"))
    )
    bank = bank[bank["id"].isin(vendor.nlargest(600, "credit_amount")["id"])]
    job, matched = (
        screen(bank, vendor, label="creditability", bad="bad", **RAW),
        bank.merge(vendor, on="id"),
    )
    assert_as_in_the_clear(job, matched, matched["creditability"] == "bad")
    assert len(job.values("vif")) >= 12


def population(rows, seed=0):
    """A vendor's file, and the columns that a bank would have for the same people."""
    z = normal("risk wealth a b c d e f", rows, seed)
    vendor = {
        "score": z["risk"] + 0.3 * z["a"],
        "income": np.exp(10 + z["wealth"] / 2),
        "late": np.where(z["b"] > 1, np.nan, np.maximum(z["risk"] + z["c"], 0) // 0.7),
        "flag": (z["d"] + z["risk"] > 1.5).astype(int),
        "plan": np.where(z["e"] > 1.5, None, np.char.mod("P%d", (z["wealth"] + z["f"]) // 1.5)),
    }
    bank = {
        "y": z["risk"] + z["f"] - z["wealth"] / 2 > 1.2,
        "own": z["risk"],
        "worth": z["wealth"] + z["a"],
    }
    return (pd.DataFrame(side | {"id": np.arange(rows)}) for side in (bank, vendor))


def run(bank, vendor, **options):
    job, matched = (
        screen(bank, vendor, label="y", min_iv=0, **RAW | options),
        bank.merge(vendor, on="id"),
    )
    return job, matched, matched["y"]


@pytest.mark.thorough
def test_two_hundred_vendor_rows_to_each_of_the_lenders():
    bank, vendor = population(640_000)
    job, *clear = run(bank[::200], vendor)
    assert_as_in_the_clear(job, *clear)
    assert len(job.values("vif")) == 7 and job.steps and job["score"].vif_digits == 2


@pytest.mark.parametrize("match", ["hidden", "cover", "shared"])
@pytest.mark.thorough_after(1)
def test_in_many_partitions_and_chunks(match, monkeypatch):
    monkeypatch.setattr(alignment, "PARTITION_IDS", 3000)
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 30)
    bank, vendor = population(20_000)
    cover = {"cover": 4} if match == "cover" else {}
    assert_as_in_the_clear(*run(bank[:1500], vendor[300:], match=match, **cover))


@pytest.mark.parametrize(
    ("rows", "values"),
    [([3999], [1e12]), ([0], [1e12]), ([3998, 3999], [1e7, -1e300]), (range(3700, 4000), [1e12])],
    ids=["unmatched", "matched", "two sizes", "an undeclared code"],
)
@pytest.mark.thorough_after(1)
def test_an_extreme_value_moves_no_vif(rows, values):
    bank, vendor = population(4000)
    vendor.loc[list(rows), "score"] = np.resize(values, len(rows))
    job, *clear = run(bank[:3500], vendor)
    assert_as_in_the_clear(job, *clear)
    assert len(job.values("vif")) == 7


@pytest.mark.parametrize("cause", ["a narrow match", "a lesser extreme in it"])
@pytest.mark.thorough_after(1)
def test_what_fixed_point_cannot_measure_is_not_assessed(cause):
    bank, vendor = population(4000)
    if cause == "a narrow match":
        vendor.loc[:999, "score"] *= 1e-4
    else:
        vendor.loc[[0, 3999], "score"] = 1e6, 1e12
    job, *clear = run(bank[:1000], vendor)
    assert job.values("not_assessed_code") == {"score": "precision"}
    assert job["score"].kept and job["score"].vif is None and job["score"].iv > 0.1
    assert_as_in_the_clear(job, *clear)


@pytest.mark.thorough
def test_less_precision_lowers_the_ceiling_and_still_finds_a_dependency():
    z = normal("a b c d", 40_000)
    z["b"][:20_000] *= 0.03
    z["c"][:20_000] = z["a"][:20_000] - 30 * z["b"][:20_000]
    job = screen({"a": z["a"][:20_000]}, {name: z[name] for name in "bcd"})
    assert (job.steps, job["c"].marks) == (["c"], ["exactly-collinear"])
    assert 100 < job.result.vif_ceiling < 20_000 // 30


def test_the_rule_on_shares_is_the_rule_in_the_clear():
    """Each column is ordinary over the vendor's file, and at an edge over the first 600 rows."""
    rng, place = np.random.default_rng(0), np.arange(2000)
    noise = rng.standard_normal(2000)

    def column(*runs, rest=noise):
        return [*repeated(*runs), *rest[600:]]

    levels = rng.choice(list("abcde"), 2000)
    theirs = {
        "f29": column((1, 29), (0, 571), rest=place % 2),
        "f30": column((0, 570), (1, 30), rest=place % 2),
        "rare is common": column((7, 571), (0, 29), rest=place % 2),
        "spread29": [*noise[:29], *column((0, 600), rest=noise * (place % 3 == 0))[29:]],
        "spread30": [*column((0, 570), rest=noise * 0)[:570], *noise[570:]],
        "present30": np.where((place >= 30) & (place < 600), np.nan, noise),
        "present31": np.where((place >= 31) & (place < 600), np.nan, noise[::-1]),
        "constant": column((3, 600)),
        "blank": column((np.nan, 600)),
        "coded": column((-999, 600)),
        "few absent": [*repeated((np.nan, 9), (-999, 9)), *rng.standard_normal(1982)],
        "ten absent": [*repeated((np.nan, 10), (-999, 9)), *rng.standard_normal(1981)],
        "nine present": column((np.nan, 591), (1, 9)),
        "t29": column(("a", 271), ("b", 300), ("c", 29), rest=levels),
        "t30": column(("c", 30), ("b", 100), ("e", 270), (None, 200), rest=levels),
        "pool30": column(("d", 100), ("a", 15), ("b", 470), ("only here", 15), rest=levels),
        "one level": column(("b", 571), ("a", 29), rest=levels),
        "constant text": column(("e", 600), rest=levels),
    }
    hidden, shared = (
        screen(normal("x"), theirs, special=-999, match=match) for match in ("hidden", "shared")
    )
    for key in ("reason", "not_assessed_code", "coverage", "df", "vif", "vif_local", "vif_final"):
        assert hidden.values(key) == shared.values(key), key
    assert hidden.values("not_assessed_code").keys() >= {
        "f29",
        "spread29",
        "present30",
        "one level",
    }
    assert hidden.values("vif").keys() >= {"f30", "spread30", "present31"}
    assert [hidden[name].df for name in ("t29", "t30", "pool30")] == [1, 3, 2]


@pytest.mark.parametrize("match", ["hidden", "cover", "shared"])
@pytest.mark.thorough_after(1)
def test_the_match_needs_300_rows(match):
    ids = [f"k{i}" for i in range(1000)]
    ours, theirs = normal("a") | {"id": ids[:600]}, normal("b")
    assert screen(ours, theirs | {"id": ids[300:900]}, match=match).result.matched_rows == 300
    job = attempt("screen", ours, theirs | {"id": ids[301:901]}, match=match)
    assert all(isinstance(e, RefusedError) and "300" in str(e) for e in (job.result, job.answered))
    assert "299" in str(job.result) and "299" not in str([job.answered, job.peer_notes])
    assert "matched rows" not in job.transcript.kinds("initiator")


@pytest.mark.thorough
def test_a_small_bin_joins_a_neighbour_or_the_largest():
    label = np.arange(600) % 2
    rest = np.arange(1400)
    theirs = {
        "n": [*repeated((1, 200), (2, 9), (3, 10), (4, 372), (5, 4), (np.nan, 5)), *(rest % 6)],
        "t": [
            *repeated(("a", 90), ("b", 9), ("c", 1), ("d", 491), (None, 9)),
            *np.array(list("abcd"))[rest % 4],
        ],
    }
    job = screen({"y": label}, theirs, label="y", **RAW)
    assert [(b.label, b.rows) for b in job["n"].bins] == [
        ("(-inf, 1]", 200),
        ("(1, 3]", 19),
        ("(3, inf)", 381),
    ]
    assert {b.label: b.rows for b in job["t"].bins} == {"a": 90, "d": 500, "other": 10}


@pytest.mark.thorough
def test_a_sparse_feature_keeps_its_iv():
    z = normal("x noise", 20_000)
    theirs = {"x": np.where(np.arange(20_000) % 17 == 0, z["x"], np.nan)}
    ours = {"y": (z["x"] + z["noise"] > 0.5)[:2000]}
    hidden, shared = (
        screen(ours, theirs, label="y", match=m, **RAW)["x"] for m in ("hidden", "shared")
    )
    assert len(hidden.bins) > 5 and hidden.iv > shared.iv / 2


def test_columns_that_are_awkward_without_their_extremes():
    sparse = repeated((0, 1968), *((value, 4) for value in range(1, 8)), (8, 1), (1e9, 3))
    largest = [*normal("x", 1999)["x"], np.finfo(float).max]
    job = screen(normal("a", 1990), {"sparse": sparse, "largest": largest})
    assert job.values("not_assessed_code") == {"sparse": "support"} and job["largest"].vif == 1


@pytest.mark.thorough
def test_the_top_fifth_keeps_its_iv_and_a_single_fine_bin_is_coarse():
    z = normal("x noise", 50_000)
    order = np.argsort(-z["x"])
    vendor = pd.DataFrame({"x": z["x"][order], "id": range(50_000)})
    bank = pd.DataFrame({"y": vendor["x"] + z["noise"] > 2.5, "id": range(50_000)})
    hidden, shared = (
        screen(bank[:10_000], vendor, label="y", match=m, **RAW)["x"] for m in ("hidden", "shared")
    )
    assert hidden.iv == pytest.approx(shared.iv, rel=0.1) and "coarse" not in hidden.marks
    middle = bank[25_100:25_700].assign(y=[True, False] * 300)
    assert screen(middle, vendor, label="y")["x"].marks == ["coarse"]


def test_both_sides_columns_go_into_slots(monkeypatch):
    monkeypatch.setattr(entry, "MAX_SEALED_COLUMNS", 16)
    label = np.arange(3000) % 2
    noise = normal(" ".join(f"{side}{i}" for side in "ab" for i in range(12)), 3000)
    columns = {name: x + label * (1.5 - int(name[1:]) / 12) for name, x in sorted(noise.items())}
    columns["b1"][::7], columns["b11"][::5] = np.nan, np.nan
    columns["b0"] = np.char.mod("L%d", np.digitize(columns["b0"], [1]))
    ours, theirs = ({n: c for n, c in columns.items() if n[0] == side} for side in "ab")
    job = screen(
        pd.DataFrame(ours | {"y": label, "id": range(3000)})[:2000],
        theirs | {"id": range(3000)},
        label="y",
        **RAW,
    )
    for side in (ours, theirs):
        strongest = sorted(side, key=lambda name: -job[name].iv)[:8]
        assert side.keys() & job.values("vif").keys() == set(strongest)
    assert_as_in_the_clear(job, pd.DataFrame(columns)[:2000])


@pytest.mark.parametrize("match", ["hidden", "cover", "shared"])
@pytest.mark.thorough
def test_both_sides_see_the_traffic_before_any_data_is_used(match):
    options = {"match": match, "cover": 3 if match == "cover" else None}
    job = screen(
        normal("a b c d e f g h i j", 9000), normal("k l m n o p q r s t", 80_000), **options
    )
    (ours,), (theirs,) = (
        [n for n in notes if "traffic" in n] for notes in (job.notes, job.peer_notes)
    )
    assert ours == theirs and job.notes.index(ours) < len(job.notes) - 1
    announced = float(ours.split("about ")[1].split()[0])
    assert announced == pytest.approx(len(job.transcript.everything()) / 1e6, rel=0.08)


def test_a_costly_hidden_match_must_be_asked_for(monkeypatch):
    monkeypatch.setattr(estimate, "MOST_UNASKED", 1e6)
    job = attempt("screen", normal("a"), normal("b"), own_policy={"never": ["shared"]})
    assert isinstance(job.result, RefusedError) and isinstance(job.answered, RefusedError)
    choices = str(job.result).splitlines()[1:]
    assert [line.split()[1] for line in choices] == ["hidden:", "cover:", "shared:"]
    assert all(" MB" in line for line in choices) and "forbids" in choices[2]
    assert "InitiatorStart" not in job.transcript.kinds("initiator")
    assert screen(normal("a"), normal("b"), match="hidden").result.match.kind == "hidden"


@pytest.mark.parametrize(
    ("options", "words"),
    [({"method": "open", "match": "hidden"}, "--match shared"), ({"cover": 30}, "--match cover")],
)
def test_settings_that_do_not_go_together(options, words):
    with pytest.raises(InputError, match=words):
        attempt("screen", normal("a"), normal("b"), **options)
