"""`evaluate` on the files that lenders really have: selective coverage, odd scores, dead feeds."""

import json

import fitted
import gain
import numpy as np
import pandas as pd
import pytest
from books import book
from gain import BY_PART
from parties import evaluate, normal
from scipy import special

import fedscreen
from fedscreen.config.settings import Job
from fedscreen.report.jobs import sentences
from fedscreen.results.chosen import leading
from fedscreen.results.features import Feature
from fedscreen.stats import chance, divergence, fitting, logistic, optimal_bins, roc, selection
from fedscreen.stats.divergence import Histogram
from fedscreen.stats.fine_counts import FineCounts


def noise(count, ids, rng):
    return pd.DataFrame(rng.standard_normal((len(ids), count))).add_prefix("n").assign(id=list(ids))


@pytest.mark.parametrize("columns", [2, 40])
@pytest.mark.thorough_after(1)
def test_a_gain_that_is_all_from_the_match_is_credited_to_no_feature(columns):
    bank, _, rng = book()
    vendor = noise(columns, bank.id[rng.random(len(bank)) < np.where(bank.y, 0.5, 0.1)], rng)
    result = evaluate(bank, vendor, **BY_PART).result
    plain, (model,) = gain.Pooled(bank, vendor[["id", "n0"]]).measures(0), result.gain.models
    assert plain.gain > 0.08 and model.features == [] and model.beyond_match.gain == 0
    assert (model.gain, model.low, model.high) == pytest.approx(
        (plain.gain, plain.low, plain.high), abs=0.001
    )
    assert sentences(result)[0].startswith("Knowing only who matched raises held-out AUC")


@pytest.mark.thorough
def test_a_no_hit_gives_the_same_total_whether_it_is_left_out_or_blank(tmp_path):
    bank, c, rng = book(12_000)
    is_hit = rng.random(len(bank)) < np.where(bank.y, 0.35, 0.9)
    blank = bank[["id"]].assign(ratio=np.where(is_hit, c, np.nan))
    absent, present = (evaluate(bank, v, **BY_PART).result for v in (blank[is_hit], blank))
    first, second = absent.gain.models[-1], present.gain.models[-1]
    assert first.gain == pytest.approx(second.gain, abs=0.005) and present.gain.match.gain == 0
    assert first.gain == pytest.approx(absent.gain.match.gain + first.beyond_match.gain)
    headline = sentences(absent)[0]
    assert f"who matched gives {absent.gain.match.gain:+.3f}" in headline
    assert f"the features add {first.beyond_match.gain:+.3f}" in headline
    for lang in ("zh", "en"):
        fedscreen.Result(absent).save(tmp_path, lang)
    assert "additive scorecard" in (tmp_path / "report.html").read_text()
    stored = json.loads((tmp_path / "result.json").read_text())
    del stored["gain"]["terms"]  # the own model's coefficients, which owe nothing to the vendor
    assert not {"coefficient", "leverage", "adjusted_r2"} & set(json.dumps(stored).split('"'))


def test_a_scores_terms_are_the_same_under_any_monotonic_rescaling():
    score, is_training = normal("s")["s"].round(2), np.arange(600) % 3 > 0

    def columns(values):
        return list(logistic.score_columns(values, (), is_training).values())

    plain = columns(score)
    for rescale in (special.expit, np.exp, lambda s: s**3):
        assert np.array_equal(columns(rescale(score)), plain)
    line, *bends = columns(650 - 40 * score)
    assert np.allclose([-line, *bends[::-1]], plain)


@pytest.mark.parametrize(
    ("code", "special_codes"), [(np.nan, None), (-1, None), (-1, -1), (9002, None)]
)
@pytest.mark.thorough_after(1)
def test_a_scores_blanks_and_codes_have_terms_of_their_own(code, special_codes):
    bank, c, rng = book(12_000)
    is_coded = rng.random(len(bank)) < np.where(bank.y, 0.25, 0.07)
    bank["score"] = np.where(is_coded, code, (650 - 50 * bank.a).round())
    vendor = bank[["id"]].assign(no_score=is_coded * 1, c=c)
    job = evaluate(bank, vendor, **BY_PART, score="score", special=special_codes)
    own = pd.DataFrame({"a": np.where(is_coded, 0, bank.a), "coded": is_coded * 1})
    y, is_held = bank.y.to_numpy(), (bank.part == "test").to_numpy()
    both = own.assign(c=gain.woes(vendor.c, vendor.c, bank.y, ~is_held)[0])
    before, after = (gain.baseline_odds(x, y, ~is_held)[is_held] for x in (own, both))
    plain = gain.measures(after, before, y[is_held], np.ones(is_held.sum(), bool))
    (model,) = job.result.gain.models
    assert job.result.gain.baseline.auc == pytest.approx(plain.auc - plain.gain, abs=0.002)
    assert model.features == ["c"] and model.gain == pytest.approx(plain.gain, abs=0.003)


@pytest.mark.parametrize("memory", [0, 2])
@pytest.mark.thorough
def test_a_score_that_was_fitted_on_the_training_rows_is_named_in_the_headline(memory):
    bank, c, _ = book(4000)
    bank["score"] = bank.a + memory * bank.y * (bank.part != "test")
    result = evaluate(bank, bank[["id"]].assign(c=c), **BY_PART, score="score").result
    assert ("as if it had been fitted on them" in sentences(result)[0]) == bool(memory)


@pytest.mark.thorough
def test_of_one_real_column_among_200_only_that_enters():
    bank, c, rng = book(1500)
    job = evaluate(bank, noise(200, bank.id, rng).assign(real=c), **BY_PART)
    assert [model.features for model in job.result.gain.models] == [["real"]]


@pytest.mark.parametrize(
    "fine_bins", [(30, True), (8, True), (13, False)], ids=["numbers", "counts", "levels"]
)
@pytest.mark.thorough_after(1)
def test_the_bar_allows_for_fitted_bins_and_for_the_candidates(fine_bins):
    (count, are_ordered), rng, found = fine_bins, np.random.default_rng(0), []
    for _ in range(1000):
        goods, bads = (rng.multinomial(rows, np.ones(count) / count) for rows in (4000, 1000))
        merged_bin_of = optimal_bins.merged_bin_of(
            Histogram.of(goods), Histogram.of(bads), count, are_ordered, 10
        )
        iv = divergence.total(
            *(Histogram.of(np.bincount(merged_bin_of, rows)) for rows in (bads, goods))
        )[0]
        found.append(iv / (1 / 4000 + 1 / 1000))
    freedom = optimal_bins.freedom(count * are_ordered, count * (not are_ordered))
    assert np.mean(found) == pytest.approx(freedom, rel=0.2)
    assert np.mean(np.array(found) > chance.entry_bar(freedom, 5)) <= 0.05 / 5


def shows_a_gain_beyond_the_match(seed, coverage):
    """The product's bins, tests, bar and interval, in the clear, for 200 random columns."""
    bank, _, rng = book(3000, seed)
    y, is_held = bank.y.to_numpy(), (bank.part == "test").to_numpy()
    is_matched = rng.random(3000) < np.where(y, *coverage)
    odds = gain.baseline_odds(bank[["a"]].assign(matched=is_matched * 1), y, ~is_held)
    fits, woes, bars = is_matched & ~is_held, {}, {}
    for name, codes in enumerate(rng.integers(0, 30, (200, 3000))):
        totals = np.array([np.bincount(codes[fits & own], minlength=30) for own in (~y, y)])
        deciles = totals.reshape(2, 10, 3).sum(axis=2)
        if (
            min(
                chance.no_relation(*totals, np.zeros(30)),
                chance.no_relation(*deciles, np.zeros(10)),
            )
            > 0.1
        ):
            continue  # it fails the test for noise, and binning them all would be slow
        counts = FineCounts(
            rule="cuts",
            kinds=("value",) * 30,
            extents=(None,) * 30,
            totals=totals,
            by_period=np.zeros((0, 2, 30), int),
            periods=[],
            training_periods=0,
            is_coarse=False,
            variances=np.zeros((2, 30)),
        )
        merged_bin_of = fitting.merge(counts, Job())
        offered = fitting.OfferedRows([], np.zeros(0), np.zeros((0, 1)), np.array([fits.sum()]))
        feature = fitting.fit(Feature("", "participant", kind="number"), counts, offered, Job())
        if not selection.failed_alone([feature], fitted.rules()):
            woes[name] = fitting.woes(feature)[merged_bin_of[codes]]
            bars[name] = selection.entry_bar(feature, 200)
    theirs, own = pd.DataFrame(woes, bank.index), bank[["a"]]
    order, _, step = gain.forward(own[fits], theirs[fits], odds[fits], y[fits], bank.id[fits], bars)
    added = np.column_stack([np.ones(3000), own, theirs[order]]) @ step(len(order)) * is_matched
    before, after = (roc.placements(scores[is_held], y[is_held]) for scores in (odds, odds + added))
    change = after - before, y[is_held]
    return bool(order), roc.rise(roc.auc(*change), roc.variance(*change)).is_shown


@pytest.mark.thorough
@pytest.mark.parametrize("coverage", [(0.7, 0.7), (0.8, 0.3)], ids=["random", "predictive"])
def test_of_100_worthless_vendors_at_most_5_show_a_gain_beyond_the_match(coverage):
    entered, shown = np.sum([shows_a_gain_beyond_the_match(n, coverage) for n in range(100)], 0)
    assert shown <= 5 and entered <= 10


def dated(rows=9000):
    bank, c, rng = book(rows)
    month = 1 + bank.id % 6
    bank = bank.drop(columns="part").assign(day=np.char.mod("2024-%02d-15", month))
    return bank, c, month.to_numpy(), rng


@pytest.mark.parametrize("split", ["time", "column"])
@pytest.mark.parametrize("fault", ["blank", "shifted", "unmatched"])
@pytest.mark.thorough_after(1)
def test_a_feed_that_broke_in_the_held_out_periods_does_not_enter(fault, split, tmp_path):
    bank, c, month, rng = dated()
    late = {"blank": np.nan, "shifted": c + 2, "unmatched": c}[fault]
    vendor = bank[["id"]].assign(feed=np.where(month > 4, late, c), sound=c + rng.normal(size=9000))
    if fault == "unmatched":
        vendor = vendor[(month <= 4) | (rng.random(9000) < 0.3)]
    options = {"time": "day", "holdout_from": "2024-05"}
    if split == "column":
        bank, options = bank.assign(day=month > 4), {"holdout_where": "day=true"}
    job = evaluate(bank, vendor, label="y", **options)
    assert job["feed"].reason == ("coverage" if fault == "unmatched" else "psi")
    assert job.result.gain.models[-1].features == ([] if fault == "unmatched" else ["sound"])
    assert job["feed"].coverage_holdout == (fault != "blank") and job["sound"].psi_holdout < 0.05
    fedscreen.Result(job.result).save(tmp_path)
    assert "Development against held out" in (tmp_path / "report.html").read_text()


@pytest.mark.thorough
def test_a_match_that_ends_before_the_last_periods_is_named_in_the_headline():
    bank, c, month, _ = dated()
    vendor = bank[["id"]].assign(c=c)[month <= 5]
    result = evaluate(bank.assign(y=bank.y.mask(month > 5)), vendor, label="y", time="day").result
    assert "the match rate fell to 0.0% in 2024-06" in sentences(result)[0]


@pytest.mark.thorough
def test_held_out_labels_drop_no_feature():
    bank, c, month, _ = dated()
    vendor = bank[["id"]].assign(c=np.where(month > 4, -c, c))
    feature = evaluate(bank, vendor, label="y", time="day", holdout_from="2024-05")["c"]
    assert feature.kept and feature.iv_by_period["2024-06"] < -0.2


@pytest.mark.thorough
def test_a_feature_with_too_little_support_is_not_said_to_add_nothing():
    bank, _, _ = book(3000)
    carriers = bank.id[bank.y & (bank.part != "test")][:25]
    vendor = bank[["id"]].assign(flag=bank.id.isin(carriers) * 1)
    job = evaluate(bank, vendor, **BY_PART, binning="quantile")
    assert job["flag"].reason == "support"
    assert "Passed their tests, but could not be tried: 1." in sentences(job.result)


def test_no_interval_is_printed_with_no_width(tmp_path):
    bank, _, rng = book(2000)
    result = fedscreen.Result(evaluate(bank, noise(2, bank.id, rng), **BY_PART).result)
    both = fedscreen.compare({"a": result, "b": result}).tables["vendors"]
    assert all(low != high for low, high in both.select("low", "high").texts())
    assert result.record.gain.match.low < 0 < result.record.gain.match.high


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.thorough
def test_blank_rows_in_a_vendor_of_many_features_give_about_the_same_total(exact):
    rng, z = np.random.default_rng(0), pd.DataFrame(normal("c d e f g h", 20_000))
    is_hit = rng.random(20_000) < 0.85
    bank = pd.DataFrame({"id": z.index, "a": normal("a", 20_000)["a"], "part": "x"})
    bank.loc[::3, "part"] = "test"
    bank["y"] = rng.random(20_000) < special.expit(
        0.6 * bank.a + np.where(is_hit, 0.35 * z.sum(axis=1) - 2.6, 0)
    )
    vendors = z.assign(id=z.index)[is_hit], z.where(pd.Series(is_hit), axis=0).assign(id=z.index)
    absent, blank = (evaluate(bank, v, **BY_PART, exact=exact).result for v in vendors)
    # The weakest has about a tenth of the χ², so noise decides whether it makes the shortlist.
    first, second = absent.gain.models[-1], blank.gain.models[-1]
    assert len(first.features) == len(second.features) == 6 and len(leading(blank).features) >= 5
    assert second.gain == pytest.approx(first.gain, abs=0.01)
    assert "which of its rows have no value at all" in sentences(blank)[0]
