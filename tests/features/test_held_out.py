"""Gains and their intervals on the held-out rows, for a model that is given and not fitted."""

from pathlib import Path
from types import SimpleNamespace

import gain
import numpy as np
import pytest
from parties import protocol
from scipy import special, stats

from fedscreen.config import settings
from fedscreen.features.held_out import Addition, HeldOut
from fedscreen.features.own_model import OwnModel
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain import ranking
from fedscreen.protocols.gain.ranking import BANDS, Ranked, RankingSizes
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.woe_tables import WoeTable, WoeValues
from fedscreen.results.gain import Holdout
from fedscreen.stats import value
from fedscreen.store import pool
from fedscreen.store.scratch import store

WOES = 0.6 * stats.norm.ppf((np.arange(8) + 0.5) / 8)


def sample(rows, rng, thin=0):
    """The own model knows `own`. Those who match are riskier, and have a feature of eight bins.

    If there are `thin` rows, they come first and have its end bins, and the others its middle ones.
    """
    own = -1.8 + 0.8 * rng.standard_normal(rows)
    is_matched, bins = rng.random(rows) < 0.75, rng.integers(0, 8, rows)
    if thin:
        bins = np.where(np.arange(rows) < thin, 7 * (bins % 2), 3 + bins % 2)
    with_match = own + 0.6 * is_matched
    whole = with_match + WOES[bins] * is_matched
    is_bad = rng.random(rows) < special.expit(whole)
    return SimpleNamespace(
        own=own, with_match=with_match, whole=whole, is_matched=is_matched, bins=bins, is_bad=is_bad
    )


def plain(rows, after, before):
    return gain.measures(getattr(rows, after), getattr(rows, before), rows.is_bad, rows.is_matched)


TRAINING = sample(20_000, np.random.default_rng(0))
CLASSES = np.array(
    [np.bincount(TRAINING.bins[TRAINING.is_matched & (TRAINING.is_bad == c)]) for c in (0, 1)]
)
TABLE = WoeTable.of(WOES, CLASSES, np.zeros(8), np.arange(8))


def held_out(workers, rows):
    """The initiator's view of these rows, and the model with the feature."""
    count, scratch = len(rows.own), workers.scratch
    order = RowOrder.of(scratch, [np.arange(count)])
    own, with_match = (
        OwnModel(
            features=[],
            widths=[],
            sample=SimpleNamespace(rows=order, held=order),
            parts=[(store(scratch, np.ones(count)), None)],
            bads=store(scratch, rows.is_bad),
            people=Path(),
            terms=[],
            odds=store(scratch, odds),
        )
        for odds in (rows.own, rows.with_match)
    )
    held = HeldOut(workers, own, with_match, order.subset(rows.is_matched), good_weight=1)
    addition = Addition(
        names=["f"], own_changes=np.zeros(1), coefficients={0: TABLE.length}, variance=WOES.var()
    )
    return held, held.banded(addition, {0: TABLE})


def ranked(rows, sizes):
    """The model, through the protocol."""
    their_parts = np.random.default_rng(1).integers(0, BANDS, 4000).astype(np.uint8)

    def initiator(session):
        held, model = held_out(session.workers, rows)
        parts = (bands_of(model, rows) - their_parts[rows.is_matched]) % BANDS
        ours = held.rows_to_rank(model, parts, spread_of(rows), sizes, held.everyone)
        (found,) = ranking.measure(session, [sizes], [ours], None, None)
        return held.result(model, ours, sizes, found)

    def participant(session):
        parts = store(session.workers.scratch, their_parts)
        return ranking.measure(session, [sizes], None, parts, Noise(0, bytes(32)))

    model, nothing = protocol(initiator, participant)
    assert nothing == [None]
    return model


def bands_of(model, rows):
    added = model.coefficients[0] * TABLE.woes[rows.bins[rows.is_matched]]
    return np.rint(model.own_scores + added).astype(np.uint8)


def spread_of(rows):
    shares = np.empty((0, len(rows.own)))
    return WoeValues(shares, 8, {}, np.flatnonzero(rows.is_matched), False).spread


@pytest.mark.parametrize(
    "most_rows", [2**17 - 1, pytest.param(2**22 - 1, marks=pytest.mark.thorough)]
)
def test_the_shorter_words_of_a_long_sample_give_the_same_figures(most_rows):
    rows = sample(4000, np.random.default_rng(1))
    short, long = (RankingSizes(4000, most, 1e-9, "headline") for most in (most_rows, 4000))
    assert short.has_short_words and not long.has_short_words
    assert ranked(rows, short) == ranked(rows, long)


def test_ranking_on_shares_gives_the_auc_and_delongs_interval():
    rows = sample(4000, np.random.default_rng(1))
    model = ranked(rows, RankingSizes(positions=4000, most_rows=4000, auc_noise=0, kind="headline"))
    for rise, before in ((model, "own"), (model.beyond_match, "with_match")):
        expected = plain(rows, "whole", before)
        assert rise.gain == pytest.approx(expected.gain, abs=0.002)
        assert rise.high - rise.low == pytest.approx(expected.high - expected.low, rel=0.06)
    assert model.auc_matched == pytest.approx(expected.auc_matched, abs=0.002)


@pytest.mark.parametrize("thin", [0, 8000])
def test_a_segments_interval_is_as_wide_as_delongs_where_the_values_vary_more(thin):
    rows = sample(30_000, np.random.default_rng(4), thin)
    members = np.arange(30_000) < 8000
    columns = rows.whole, rows.own, rows.is_bad, rows.is_matched
    expected = gain.measures(*(column[members] for column in columns))
    found, overall = (Ranked(m.gain, None) for m in (expected, gain.measures(*columns)))
    sizes = RankingSizes(positions=30_000, most_rows=30_000, auc_noise=1e-9, kind="segment")
    with pool.start(settings.Compute(threads=1)) as workers:
        held, model = held_out(workers, rows)
    rise = held.rise_within(held.cohort(members), model, sizes, found, overall)
    assert rise.high - rise.low == pytest.approx(expected.high - expected.low, rel=0.15)


@pytest.mark.thorough
def test_the_interval_covers_the_truth_about_95_times_in_100():
    """Under noise the variance does not open, so the interval rests on the likely scores."""
    rng = np.random.default_rng(2)
    everyone = sample(300_000, rng)
    pairs = ("with_match", "own"), ("whole", "own"), ("whole", "with_match")
    truths = [plain(everyone, *pair).gain for pair in pairs]
    sizes = RankingSizes(positions=3000, most_rows=3000, auc_noise=2, kind="model")
    covered = []
    with pool.start(settings.Compute(threads=1)) as workers:
        for _ in range(600):
            rows = sample(3000, rng)
            held, model = held_out(workers, rows)
            noise = rng.normal() * sizes.auc_noise / held.everyone.smaller_class
            opened = Ranked(round(plain(rows, "whole", "own").gain + noise, 3), np.empty((2, 0)))
            found = held.result(model, None, sizes, opened)
            rises = held.match, found, found.beyond_match
            covered.append([r.low <= t <= r.high for r, t in zip(rises, truths, strict=True)])
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.92 and coverage.max() <= 0.98, coverage


@pytest.mark.thorough
def test_the_intervals_of_a_value_and_a_segment_cover_the_truth():
    """From ten noisy bands, and with goods weighted only afterwards."""
    rng = np.random.default_rng(3)
    terms = {"approval": 0.7, "loss": 10, "profit": 1, "price": 0.1, "good_weight": 5}
    everyone = sample(500_000, rng)
    columns = everyone.whole, everyone.own, everyone.is_bad, everyone.is_matched
    truths = gain.money(*columns, **terms)
    in_segment = gain.measures(*(column[everyone.own > -1.8] for column in columns)).gain
    sizes = RankingSizes(positions=4000, most_rows=4000, auc_noise=1.8, kind="headline")
    covered = []
    with pool.start(settings.Compute(threads=1)) as workers:
        for _ in range(200):
            rows = sample(4000, rng)
            held, model = held_out(workers, rows)
            bands = bands_of(model, rows)
            ours = held.rows_to_rank(model, bands, spread_of(rows), sizes, held.everyone)
            is_bad = rows.is_bad[rows.is_matched]
            counts = np.array(
                [np.bincount(ours.wide_band_of[bands], c, 10) for c in (~is_bad, is_bad)]
            )
            found = held.result(model, ours, sizes, Ranked(0, counts + rng.normal(0, 3, (2, 10))))
            record = SimpleNamespace(
                holdout=Holdout("", 4000, rows.is_bad.sum(), "", len(is_bad), is_bad.sum()),
                gain=SimpleNamespace(baseline=held.own),
                noise=3,
            )
            bounds = gain.bounds(value.worth(record, found, value.Terms(**terms)))

            cohort = held.cohort(rows.own > -1.8)
            columns = rows.whole, rows.own, rows.is_bad, rows.is_matched
            opened = gain.measures(*(column[cohort.members] for column in columns)).gain
            opened += rng.normal() * sizes.auc_noise / cohort.smaller_class
            overall = Ranked(plain(rows, "whole", "own").gain, counts)
            rise = held.rise_within(cohort, model, sizes, Ranked(opened, counts), overall)
            are_within = [low <= truths[key] <= high for key, (low, high) in bounds.items()]
            covered.append([*are_within, rise.low <= in_segment <= rise.high])
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.91 and coverage.max() <= 0.99, coverage
