"""The gain on pooled plaintext, written from the conventions, and files to measure it on."""

import hashlib
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scorecard
from parties import normal
from scipy import optimize, special, stats


@dataclass
class Measures:
    auc: float
    gain: float
    low: float
    high: float
    ks: float
    auc_matched: float


def woes(values, learnt_from, label, is_training):
    """For every row, under the training rows' bins."""
    codes = scorecard.fine_codes(values, learnt_from)
    column, iv = scorecard.woe_column(codes[is_training], label[is_training])
    return codes.map(column.groupby(codes[is_training]).first()).to_numpy(float), iv


def baseline_odds(x, label, is_training):
    x, y = np.column_stack([np.ones(len(x)), x]), label[is_training]

    def loss(beta):
        odds, spared = x[is_training] @ beta, np.append(0, beta[1:])
        value = np.logaddexp(0, odds).sum() - odds @ y + spared @ spared / 2
        return value, x[is_training].T @ (special.expit(odds) - y) + spared

    beta = optimize.minimize(loss, np.zeros(x.shape[1]), jac=True, method="BFGS", tol=1e-10).x
    return x @ beta


def score_terms(score, is_training):
    """For a score with no blanks and no ties."""
    line = special.logit((stats.rankdata(score) - 0.5) / len(score)) * 3**0.5 / np.pi
    line = line.clip(*np.sort(line[is_training])[[29, -30]])
    return pd.DataFrame([line, *(abs(line - at) / 4 for at in (-1, 0, 1))]).T


def bar(values, learnt_from, candidates):
    fine = scorecard.fine_codes(values, learnt_from)
    ordered = fine[values.notna()].nunique() * pd.api.types.is_numeric_dtype(values)
    freedom = fine.nunique() - 1 if ordered <= 2 else 1.4 * np.log(ordered) + values.isna().any()
    return stats.chi2.isf(0.025 / candidates, freedom)


def digest(key):
    found = hashlib.blake2s(str(key).encode(), digest_size=16, person=b"fedscrID").digest()
    return int.from_bytes(found[:8], "little")


def forward(own, theirs, odds, label, ids, bars, max_vif=5):
    """All over the matched training rows: the order of entry, each χ², and each model's step."""
    weights = special.expit(odds) * special.expit(-odds)
    order = np.lexsort([np.array(list(map(digest, ids)), np.uint64), odds.round(9)])
    steps = np.floor(np.cumsum(weights[order]) / weights.max() + 0.5)
    curved = order[np.diff(steps, prepend=0) > 0]

    def newton(names):
        x = np.column_stack([np.ones(len(own)), own, theirs[names]])
        inverse = np.linalg.pinv(x[curved].T @ x[curved])
        slope = x.T @ (label - special.expit(odds))
        step = inverse @ slope * len(curved) / weights.sum()
        return step, step @ slope, inverse[-1, -1] * x[curved, -1].var() * len(curved)

    def step_of(size):
        """Less the step that the own columns would take with no feature."""
        return newton(entered[:size])[0] - np.pad(newton([])[0], (0, size))

    entered, added = [], []
    while True:
        trials = {name: newton([*entered, name]) for name in theirs if name not in entered}
        rises = {
            name: chi2 - newton(entered)[1]
            for name, (step, chi2, vif) in trials.items()
            if step[-1] > 0 and vif <= max_vif and chi2 - newton(entered)[1] > bars[name]
        }
        if not rises:
            return entered, added, step_of
        entered.append(max(rises, key=lambda name: rises[name] ** 0.5 - bars[name] ** 0.5))
        added.append(rises[entered[-1]])


def placements(scores, label):
    """Each good's and each bad's share of the other class that it is rightly ranked against."""
    both = stats.rankdata(scores)
    goods, bads = (both[own] - stats.rankdata(scores[own]) for own in (~label, label))
    return 1 - goods / len(bads), bads / len(goods)


def measures(scores, before, label, is_matched):
    after = placements(scores, label)
    changes = [a - b for a, b in zip(after, placements(before, label), strict=True)]
    half = 1.96 * np.sqrt(sum(change.var(ddof=1) / len(change) for change in changes))
    gain, ks = changes[1].mean(), stats.ks_2samp(scores[label], scores[~label]).statistic
    alone = placements(scores[is_matched], label[is_matched])[1].mean()
    return Measures(after[1].mean(), gain, gain - half, gain + half, ks, alone)


def money(scores, before, label, is_matched, approval, loss, profit, price=0, good_weight=1):
    """By lending to the applicants in order of each score, and adding up the books."""
    weights = np.where(label, 1, good_weight) / np.where(label, 1, good_weight).sum()
    books = []
    for each in (before, scores):
        by_score = pd.DataFrame({"all": weights, "bads": weights * label}).groupby(each.round(9))
        books.append(by_score.sum().cumsum())
    old, new = (np.interp(approval, book["all"], book.bads) for book in books)
    old_earnings, earnings = ((approval - bads) * profit - bads * loss for bads in (old, new))
    hits = weights[is_matched].sum()
    own_most, most = (b["all"][b.bads / b["all"] <= old / approval].max() for b in books)
    return {
        "baseline_bad_rate": old / approval,
        "bad_rate": new / approval,
        "bads_avoided": old - new,
        "extra_approvals": most - own_most,
        "per_applicant": earnings - old_earnings - price * hits,
        "break_even_price": (earnings - old_earnings) / hits,
    }


def bounds(value):
    """Of each figure of `money`, in a result's value."""
    return {
        "bads_avoided": (value.bads_avoided_low, value.bads_avoided_high),
        "extra_approvals": (value.extra_approvals_low, value.extra_approvals_high),
        "per_applicant": (value.low, value.high),
        "break_even_price": (value.break_even_low, value.break_even_high),
    }


class Pooled:
    """`bank` has id, y, part and its features; `vendor` has id and the features that pass."""

    def __init__(self, bank, vendor, score=None, bins_of=None):
        """`woes` cannot bin the rare values of public data, which takes the `bins_of` a result."""

        def column(side, name, counted):
            if bins_of is None:
                return woes(rows[name], side[name], rows.y.astype(bool), counted)[0]
            (feature,) = (feature for feature in bins_of.features if feature.name == name)
            return scorecard.job_woes(feature, rows[name], counted)

        rows = bank.merge(vendor.assign(matched=True), how="left", on="id")
        self.label, self.is_held = rows.y.to_numpy(bool), (rows.part == "test").to_numpy()
        self.is_matched = rows.matched.notna().to_numpy()
        if score:
            self.own = score_terms(rows[score], ~self.is_held)
        else:
            names = bank.columns.drop(["id", "y", "part"])
            self.own = pd.DataFrame({n: column(bank, n, ~self.is_held) for n in names})
        self.odds = baseline_odds(self.own, self.label, ~self.is_held)
        with_match = self.own.assign(matched=self.is_matched * 1.0)
        self.match_odds = baseline_odds(with_match, self.label, ~self.is_held)
        fits, offered = self.is_matched & ~self.is_held, vendor.columns.drop("id")
        self.theirs = pd.DataFrame({n: column(vendor, n, fits) for n in offered}, rows.index)
        self.rows = rows
        self._vendor = vendor
        self._select(self._bars(offered, len(offered)))

    def _bars(self, names, candidates):
        fits = self.is_matched & ~self.is_held
        return {n: bar(self.rows[n][fits], self._vendor[n], candidates) for n in names}

    def _select(self, bars):
        fits = self.is_matched & ~self.is_held
        self.candidates = list(bars)
        self.order, self.added, self.step = forward(
            self.own[fits],
            self.theirs.loc[fits, self.candidates],
            self.match_odds[fits],
            self.label[fits],
            self.rows.id[fits],
            bars,
        )
        return self

    def among(self, names, offered):
        """Had only these passed, of so many on offer."""
        return copy(self)._select(self._bars(names, offered))

    def with_all(self, names):
        """With no bar to pass."""
        return copy(self)._select(dict.fromkeys(names, 0))

    def scores(self, size):
        """With the match and so many features; with None, the baseline."""
        if size is None:
            return self.odds
        x = np.column_stack([np.ones(len(self.own)), self.own, self.theirs[self.order[:size]]])
        return self.match_odds + np.where(self.is_matched, x @ self.step(size), 0)

    def measures(self, size, over=None, within=True):
        columns = self.scores(size), self.scores(over), self.label, self.is_matched
        return measures(*(column[self.is_held & within] for column in columns))

    def money(self, size, **terms):
        columns = self.scores(size), self.odds, self.label, self.is_matched
        return money(*(column[self.is_held] for column in columns), **terms)


BY_PART = {"label": "y", "holdout_where": "part=test"}


def people(rows=12_000, seed=0, match=0.85):
    """`match` is the vendor's coverage, or its coverage of the goods and of the bads."""
    z, rng = normal("a b c d e f g", rows, seed), np.random.default_rng(seed)
    odds = -1.6 + 0.7 * z["a"] + 0.4 * z["b"] + 0.6 * z["c"] + 0.35 * z["d"] + 0.3 * z["e"]
    bank = pd.DataFrame(
        {
            "id": range(rows),
            "y": rng.random(rows) < special.expit(odds),
            "part": np.where(rng.random(rows) < 0.35, "test", "train"),
            "a": z["a"],
            "b": z["b"],
        }
    )
    vendor = pd.DataFrame(
        {
            "id": range(rows),
            "sparse": np.where(z["g"] > 1, np.nan, z["d"]),
            "strong": z["c"] + 0.3 * z["a"],
            "echo": z["c"] + 0.3 * z["a"] + 0.1 * z["f"],
            "plan": np.char.mod("P%d", np.digitize(z["e"], [-1, 0, 1])),
            "resold": z["a"],
        }
    )
    return bank, vendor[rng.random(rows) < np.broadcast_to(match, 2)[bank.y * 1]]


def assert_agrees(result, pooled):
    entries = sorted((f.entry.rank, f.name, f.entry) for f in result.features if f.entry)
    assert [name for _, name, _ in entries] == pooled.order
    assert [entry.chi2 for *_, entry in entries] == pytest.approx(pooled.added, rel=0.051)
    shares = np.array(pooled.added) / sum(pooled.added)
    assert [entry.share for *_, entry in entries] == pytest.approx(shares, abs=0.02)
    before = pooled.measures(None)
    found = result.gain.baseline
    assert (found.auc, found.ks) == pytest.approx((before.auc, before.ks), abs=0.00051)
    for model in (result.gain.match, *result.gain.models):
        plain = pooled.measures(len(model.features))
        assert model.features == pooled.order[: len(model.features)]
        for key in ("auc", "auc_matched", "gain", "low", "high"):
            assert getattr(model, key) == pytest.approx(getattr(plain, key), abs=0.002), key
        assert model.ks == pytest.approx(plain.ks, abs=0.015)
    for model in result.gain.models:
        for rise, over in ((model, None), (model.beyond_match, 0)):
            plain = pooled.measures(len(model.features), over)
            assert rise.gain == pytest.approx(plain.gain, abs=0.002)
            assert rise.high - rise.low == pytest.approx(plain.high - plain.low, rel=0.06)
