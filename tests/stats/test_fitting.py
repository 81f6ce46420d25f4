import numpy as np
import oracle
import pandas as pd
import pytest
import scorecard
from fitted import cases, counts, fit
from parties import normal

from fedscreen.config.settings import Job
from fedscreen.errors import InputError
from fedscreen.stats import fitting
from fedscreen.stats.bins import Bins
from fedscreen.stats.fine_counts import FineCounts, merging_of


@pytest.mark.parametrize(
    ("table", "special", "iv"),
    [
        ({0: (660, 40), 1: (240, 60)}, (), 0.47236),
        ({-9999: (100, 100), -8888: (180, 20), 1: (520, 80)}, (-9999, -8888, -7777), 0.74260),
        ({9999: (450, 50), np.nan: (400, 100)}, (9999,), 0.15901),
        ({1: (900, 50), np.nan: (0, 50)}, (), 3.74399),
        ({0: (4655, 245), 1: (20, 80)}, (), 1.04750),
    ],
)
def test_small_cases(table, special, iv):
    feature = fit(*cases(table), special=special)
    assert feature.iv == pytest.approx(iv, abs=5e-6)
    assert sorted((b.goods, b.bads) for b in feature.bins) == sorted(table.values())


def test_woe_noise_ks_auc_and_lift():
    feature = fit(*cases({0: (660, 40), 1: (240, 60)}))
    woes = np.log([0.4 / (660 / 900), 0.6 / (240 / 900)])
    assert [b.woe for b in feature.bins] == pytest.approx(woes)
    assert feature.iv_noise == pytest.approx(1 / 100 + 1 / 900)
    assert (feature.ks, feature.auc, feature.lift) == pytest.approx((1 / 3, 2 / 3, 2))


def test_good_weight_corrects_bad_rates_and_lift_but_not_iv():
    data = cases({0: (450, 50), 1: (300, 200)})
    weighted = fit(*data, good_weight=10)
    assert [b.bad_rate for b in weighted.bins] == pytest.approx([50 / 4550, 200 / 3200])
    assert weighted.lift == pytest.approx(200 / 3200 / (250 / 7750))
    assert weighted.iv == fit(*data).iv


def test_a_risky_tail_keeps_its_own_bin():
    x = normal("x", 20_000)["x"]
    is_tail = x > np.quantile(x, 0.995)
    label = np.random.default_rng(0).random(20_000) < np.where(is_tail, 0.86, 0.05)
    last = fit(x, label).bins[-1]
    assert last.rows <= 125 and last.bad_rate > 0.7


def test_levels_come_in_order_of_bad_rate_and_few_blanks_join_the_largest():
    feature = fit(*cases({"b": (300, 200), "a": (380, 20), None: (10, 10)}))
    assert [(b.label, b.rows) for b in feature.bins] == [("a", 400), ("b + missing", 520)]


def three_periods():
    z = normal("x noise", 3000)
    period = np.arange(3000) // 1000
    return z["x"] + 0.3 * period, z["x"] + z["noise"] > 1, period


def test_each_periods_psi_and_iv():
    x, label, period = three_periods()
    feature = fit(x, label, period)
    psis = {f"P{p}": oracle.psi(x[period == 0], x[period == p], x) for p in (1, 2)}
    assert feature.periods == pytest.approx(psis) and feature.psi == max(feature.periods.values())
    means = scorecard.job_woes(feature, pd.Series(x)).groupby([period, label]).mean().unstack()
    assert list(feature.iv_by_period.values()) == pytest.approx(list(means[True] - means[False]))


def test_the_stored_fine_bins_give_the_same_record_again():
    feature = fit(*three_periods())
    stored = FineCounts.stored_in(feature, ["P0", "P1", "P2"])
    assert fitting.refit(feature, stored, merging_of(feature), Job()) == feature
    fewer = fitting.refit(feature, stored, fitting.merge(stored, Job(bins=3)), Job(bins=3))
    assert fewer == fit(*three_periods(), bins=3) != feature


def by_hand(wanted):
    fine = counts(*cases(dict.fromkeys([1, 2, 3, 4, np.nan], (50, 10))))
    return fitting.merge_by_hand("x", fine, wanted).tolist()


def test_fine_bins_merge_by_cuts_or_by_label():
    assert by_hand(Bins("cuts", (1, 3))) == [0, 1, 1, 2, 3]
    assert by_hand(Bins("levels", levels=("(1, 2]", "(2, 3]"), groups=(0, 0))) == [0, 1, 1, 2, 3]


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (Bins("cuts", (1.5,)), "would split the fine bin"),
        (Bins("levels", levels=("P9",), groups=(0,)), "no fine bin 'P9'"),
        (Bins("levels", levels=("(1, 2]", "(3, inf)"), groups=(0, 0)), "not neighbours"),
    ],
)
def test_cuts_that_do_not_fit_the_fine_bins_are_refused(wanted, words):
    with pytest.raises(InputError, match=words):
        by_hand(wanted)
