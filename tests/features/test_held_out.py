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
from fedscreen.store import pool
from fedscreen.store.scratch import store

WOES = 0.6 * stats.norm.ppf((np.arange(8) + 0.5) / 8)


def sample(rows, rng):
    """The own model knows `own`. Those who match are riskier, and have a feature of eight bins."""
    own = -1.8 + 0.8 * rng.standard_normal(rows)
    is_matched, bins = rng.random(rows) < 0.75, rng.integers(0, 8, rows)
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


def test_ranking_on_shares_gives_the_auc_and_delongs_interval():
    rng = np.random.default_rng(1)
    rows = sample(4000, rng)
    sizes = RankingSizes(positions=4000, most_rows=4000, auc_noise=0, is_headline=True)
    their_parts = rng.integers(0, BANDS, 4000).astype(np.uint8)

    def initiator(session):
        held, model = held_out(session.workers, rows)
        added = model.coefficients[0] * TABLE.woes[rows.bins[rows.is_matched]]
        bands = np.rint(model.own_scores + added).astype(np.uint8)
        parts = (bands - their_parts[rows.is_matched]) % BANDS
        values = WoeValues(np.empty((0, 4000)), 8, {}, np.flatnonzero(rows.is_matched), False)
        ours = held.rows_to_rank(model, parts, values, sizes)
        return held.result(model, ours, sizes, ranking.measure(session, sizes, ours, None, None))

    def participant(session):
        parts = store(session.workers.scratch, their_parts)
        return ranking.measure(session, sizes, None, parts, Noise(0, bytes(32)))

    model, nothing = protocol(initiator, participant)
    assert nothing is None
    for rise, before in ((model, "own"), (model.beyond_match, "with_match")):
        expected = plain(rows, "whole", before)
        assert rise.gain == pytest.approx(expected.gain, abs=0.002)
        assert rise.high - rise.low == pytest.approx(expected.high - expected.low, rel=0.06)
    assert model.auc_matched == pytest.approx(expected.auc_matched, abs=0.002)


@pytest.mark.thorough
def test_the_interval_covers_the_truth_about_95_times_in_100():
    """Under noise the variance does not open, so the interval rests on the likely scores."""
    rng = np.random.default_rng(2)
    everyone = sample(300_000, rng)
    pairs = ("with_match", "own"), ("whole", "own"), ("whole", "with_match")
    truths = [plain(everyone, *pair).gain for pair in pairs]
    sizes = RankingSizes(positions=3000, most_rows=3000, auc_noise=2, is_headline=False)
    covered = []
    with pool.start(settings.Compute(threads=1)) as workers:
        for _ in range(600):
            rows = sample(3000, rng)
            held, model = held_out(workers, rows)
            noise = rng.normal() * sizes.auc_noise / held.smaller_class
            opened = Ranked(round(plain(rows, "whole", "own").gain + noise, 3), np.empty((2, 0)))
            found = held.result(model, None, sizes, opened)
            rises = held.match, found, found.beyond_match
            covered.append([r.low <= t <= r.high for r, t in zip(rises, truths, strict=True)])
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.92 and coverage.max() <= 0.98, coverage
