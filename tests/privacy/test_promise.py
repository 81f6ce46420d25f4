"""Eight ways to read a person from what opens. Each works without its protection, and not with it.

Where a job gives one reading, a few jobs give the deviation of that reading, and so how often the
best guess from it would be right.
"""

import hashlib
import itertools
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from counts import opened_counts
from parties import attempt, evaluate, normal, screen, stability
from scipy.special import expit

from fedscreen.errors import RefusedError
from fedscreen.mpc import comparison
from fedscreen.privacy import noise, promise
from fedscreen.privacy.promise import Promise

protected = pytest.mark.parametrize("is_protected", [True, False])
ONLY_COUNTS = {"label": "y", "min_iv": 100, "match": "shared"}


def assert_chance(chance, is_protected, promised=0.7):
    assert chance <= promised if is_protected else chance > 0.85


def chance_of(errors, step):
    """Of the best guess between two values that put a reading this far apart."""
    return NormalDist().cdf(abs(step) / 2 / (np.sqrt(np.mean(np.square(errors))) + 1e-9))


def flags(rows, count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((rows, count)) < 0.5).add_prefix("f") * 1


def hints(rows, seed=0):
    """300 flags that each agree with one fact nine times in ten."""
    rng = np.random.default_rng(seed)
    fact = np.arange(rows) % 2 == 0
    return pd.DataFrame(fact[:, None] ^ (rng.random((rows, 300)) < 0.1)).add_prefix("f") * 1


def carriers(labels, vendor, **options):
    """Each flag's ones by group, from the counts of a job."""
    counts = opened_counts("screen", {"y": labels}, dict(vendor), **ONLY_COUNTS, **options)
    zeros, ones, _ = counts.reshape(vendor.shape[1], 3, 2).transpose(1, 0, 2)
    sizes = [np.sum(np.equal(labels, kind)) for kind in (0, 1)]
    return (ones - zeros + sizes) / 2


def without_strangers(monkeypatch):
    monkeypatch.setattr(noise, "_SIGNS", noise._SIGNS * 0)


@pytest.mark.parametrize(
    ("deviation", "tables", "aucs", "chance"),
    [(3, 1, 0, 60), (3, 3, 0, 66), (3, 1, 1, 67), (3, 2, 2, 70), (3, 2, 12, 70), (6, 2, 2, 61)],
)
def test_the_promise_follows_from_what_opens(deviation, tables, aucs, chance):
    found = Promise(deviation, tables, aucs)
    assert found.chance == chance and f"{chance} times in 100" in found.text
    assert Promise(0, tables, aucs).text is None


@protected
def test_1_a_blank_label_where_each_bins_whole_size_is_known(is_protected):
    vendor = flags(600, 300)
    counted = carriers([np.nan, *[0, 1] * 299, 0], vendor, exact=not is_protected).sum(axis=1)
    assert_chance(np.mean((vendor.sum() - counted > 0.5) == vendor.iloc[0]), is_protected)


@protected
@pytest.mark.thorough
def test_1_with_300_columns_that_hint_at_one_fact(is_protected, monkeypatch):
    if not is_protected:
        without_strangers(monkeypatch)
    vendor, labels = hints(600), [np.nan, *[0, 1] * 299, 0]
    errors = [
        np.mean(carriers(labels, vendor, exact=False).sum(axis=1) - vendor[1:].sum())
        for _ in range(6)
    ]
    assert_chance(chance_of(errors, 0.8), is_protected)


@protected
def test_2_one_persons_36_rows_as_all_the_bads(is_protected):
    people = pd.DataFrame(normal("u v w", 400)).assign(id=range(400))
    months = [f"{2021 + month // 12}-{month % 12 + 1:02}" for month in range(36)]
    vendor, key = pd.concat([people.assign(month=month) for month in months]), ["id", "month"]
    bank = vendor[key].assign(y=vendor.id == 0)
    options = {"id": key, "person": key, "binning": "quantile", "exact": not is_protected}
    job = attempt("screen", bank, vendor, **ONLY_COUNTS, **options)
    if is_protected:
        assert isinstance(job.result, RefusedError) and "has 1 bad" in str(job.result)
        assert "tags" not in job.transcript.kinds("participant")
    else:
        deciles = [np.argmax([cell.bads for cell in job[name].bins]) for name in "uvw"]
        assert deciles == list((people.rank().iloc[0, :3] - 1) // 40)


@pytest.mark.parametrize("trick", ["respelt", "months by number"])
def test_2_nor_can_those_rows_pass_as_36_people(trick):
    ids = [hashlib.md5(bytes([n % 256, n // 256])).hexdigest() for n in range(400)]
    people = pd.DataFrame(normal("u v", 400)).assign(id=["abcdef" + ids[0][6:], *ids[1:]])
    months = range(36) if trick != "respelt" else pd.period_range("2021-01", periods=36, freq="M")
    vendor, key = pd.concat([people.assign(month=str(month)) for month in months]), ["id", "month"]
    bank = vendor[key].assign(y=vendor.index == 0)
    if trick == "respelt":
        cases = itertools.product(*zip("abcdef", "ABCDEF", strict=True))
        bank["id"] = [
            "0x" + ("".join(next(cases)) + i[6:] if y else i)
            for i, y in zip(bank.id, bank.y, strict=True)
        ]
    person = "id" if trick == "respelt" else key
    job = attempt("screen", bank, vendor, id=key, person=person, label="y", exact=False)
    assert isinstance(job.result, RefusedError) and "has 1 bad" in str(job.result)


def psis(baseline, sample, **options):
    return pd.Series(stability(baseline, sample, **options).values("psi"))


@protected
@pytest.mark.thorough
def test_3_stability_again_after_one_applicant_is_added(is_protected):
    sample, baseline = flags(1001, 300), (flags(1000, 300, 1) & flags(1000, 300, 2))
    before, after = (psis(baseline, s, exact=not is_protected) for s in (sample[:-1], sample))
    assert_chance(np.mean((after > before) == sample.iloc[-1]), is_protected)


@protected
@pytest.mark.thorough
def test_3_with_300_columns_that_hint_at_one_fact(is_protected, monkeypatch):
    if not is_protected:
        without_strangers(monkeypatch)
    sample, baseline = hints(1002), (flags(1000, 300, 1) & flags(1000, 300, 2))
    either = sample[:-1], sample.drop(1000)
    exact = [psis(baseline, s).mean() for s in either]
    errors = [
        psis(baseline, either[0], exact=False, peer={"secret": bytes([n])}).mean() - exact[0]
        for n in range(8)
    ]
    assert_chance(chance_of(errors, exact[0] - exact[1]), is_protected)


@protected
@pytest.mark.parametrize(
    "attack", ["parity", pytest.param("knowing everyone else", marks=pytest.mark.thorough)]
)
def test_4_three_jobs_whose_sum_has_one_odd_cell(attack, is_protected):
    vendor, part = flags(600, 200), np.arange(600) % 6
    part[0] = -1
    bads = [np.isin(part, some) * 1 for some in ([0, 1], [1, 2], [0, 2, -1])]
    counts = np.array([carriers(y, vendor, exact=not is_protected) for y in bads])
    guess = counts[..., 1].sum(axis=0) % 2 > 0.5
    if attack != "parity":
        others = [vendor[1:][y[1:] == y[0]].sum() for y in bads]
        own = [table[:, y[0]] for table, y in zip(counts, bads, strict=True)]
        guess = np.mean(np.subtract(own, others), axis=0) > 0.5
    assert_chance(np.mean(guess == vendor.iloc[0]), is_protected, 0.66 + 0.07)  # 200 trials


@protected
@pytest.mark.thorough
def test_5_the_auc_where_one_held_out_bad_alone_can_move(is_protected):
    rng, row = np.random.default_rng(0), np.arange(2330)
    x, score = np.where(row < 2000, rng.integers(0, 3, 2330), 1), rng.standard_normal(2330)
    y = np.where(row < 2000, rng.random(2330) < expit(1.5 * x + score - 2), row < 2030)
    score[2000:] = [-1, *[2] * 29, *[-1] * 300]
    bank = {"y": y, "s": score, "held": row >= 2000}

    def auc(value, exact):
        x[2000] = value
        options = {"holdout_where": "held=true", "keep": "x", "sizes": 1, "exact": exact}
        job = evaluate(bank, {"x": x}, label="y", **options)
        return job.result.gain.models[0].auc

    low, high = auc(0, True), auc(2, True)
    errors = [auc(0, not is_protected) - low for _ in range(6 if is_protected else 1)]
    assert high - low == pytest.approx(1 / 30, abs=0.002)
    assert_chance(chance_of(errors, high - low), is_protected)


@protected
@pytest.mark.parametrize("aim", ["a bin", "a level"])
@pytest.mark.thorough
def test_6_a_bin_or_level_for_one_person_in_300_correlated_columns(aim, is_protected, monkeypatch):
    """Without the rule on rare bins, the noise averages out."""
    if not is_protected:
        monkeypatch.setattr(promise, "SURE", 0.3)
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1001, 1)) + 0.5 * rng.standard_normal((1001, 300))
    values[0] = 9
    sample = pd.DataFrame(values).add_prefix("f")
    baseline = sample[1:].copy()
    baseline[:200] = 9
    options = {"cuts": {name: [0, 8.9, 9.1] for name in sample}}
    if aim == "a level":
        sample, baseline = (
            t.map(lambda v: "his" if v > 8 else "ab"[v > 0]) for t in (sample, baseline)
        )
        options = {}
    there, absent = (
        [
            psis(baseline, rows, exact=False, peer={"secret": bytes([n])}, **options).mean()
            for n in range(5)
        ]
        for rows in (sample[:-1], sample[1:])
    )
    errors = [*(there - np.mean(there)), *(absent - np.mean(absent))]
    step = np.mean(there) - np.mean(absent)
    assert_chance(chance_of(errors, step), is_protected)


@protected
@pytest.mark.thorough
def test_7_a_vif_that_reopens_under_many_blinds(is_protected, monkeypatch):
    seen, open_where = [], comparison.Comparer.open_where

    def recording(self, *arguments):
        found = open_where(self, *arguments)
        if found is not None and len(found) == 42 and np.isfinite(found).any():
            seen.append(np.log(found[:2]).mean())
        return found

    monkeypatch.setattr(comparison.Comparer, "open_where", recording)
    junk = pd.DataFrame(normal(" ".join(f"j{i}" for i in range(40)), 1200))
    junk.iloc[:, 20:] = junk.iloc[:, :20].to_numpy() + 0.3 * junk.iloc[:, 20:]
    readings, x = [], normal("x", 1200)["x"]
    for x[0] in (0.4, 4):
        ours = dict(junk) | {"x": np.append(np.nan, x[1:])}
        keep = ["initiator:x", "participant:x"]
        job = screen(ours, {"x": x}, keep=keep, match="shared", exact=not is_protected)
        assert len(job.steps) == 20 and "vif-over" in job["x"].marks
        readings.append(np.array(seen))
        seen.clear()
    error = np.concatenate([r - r.mean() for r in readings]).std() / len(readings[0]) ** 0.5
    step = readings[0].mean() - readings[1].mean()
    assert abs(step) < 3 * 2**0.5 * error if is_protected else step > 8 * error


def test_8_cover_lists_in_two_spellings_would_meet_at_the_customers():
    ids = np.array([f"139{number:08}" for number in range(40_000)])
    hashed = [hashlib.md5(text.encode()).hexdigest() for text in ids]
    bank, covered = {"id": ids[:400]} | normal("a", 400), []
    for theirs, options in ((ids, {}), (hashed, {"id_hash": "md5"})):
        job = screen(bank, {"id": theirs} | normal("b", 40_000), match="cover", cover=5, **options)
        covered.append(job.result.match.cover.covered / 40_000)
    assert 400 / (400 + 39_600 * covered[0] * covered[1]) > 3 * 400 / (40_000 * covered[0])


@pytest.mark.thorough
def test_8_a_cover_list_in_another_spelling_is_refused_whatever_the_audit_log(pair):
    cover = ("--match", "cover")
    pair.serve("--jobs", "3")
    assert pair.screen(*cover) == pair.screen(*cover, "--label", "y") == 0
    for log in pair.bank.folder.glob("*.jsonl"):
        log.unlink()
    assert pair.screen(*cover, "--id-hash", "md5") == 3 and "--match hidden" in pair.bank.output
    assert pair.vendor.audit[-1]["disclosed"] == [] and pair.screen() == pair.vendor.finish() == 0
