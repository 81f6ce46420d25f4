"""What a gain is worth to the lender, from the two ROCs that a result stores.

Everything is a share of all applicants, with each held-out good counted `good_weight` times. At one
approval rate, each bad that a model avoids gives its place to a good, and so earns loss + profit.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from msgspec.structs import replace

from fedscreen.arrays import Floats
from fedscreen.errors import InputError
from fedscreen.privacy.promise import ROC_BANDS
from fedscreen.results.gain import Model, Performance, Value
from fedscreen.results.records import Evaluation
from fedscreen.stats import roc

_RATES = np.linspace(0, 1, 2_001)[1:]  # of approval, at which equal bad rates are sought


@dataclass(frozen=True)
class Terms:
    approval: float
    loss: float | None = None
    profit: float | None = None
    price: float | None = None
    good_weight: float = 1


def terms_of(settings: Mapping[str, Any]) -> Terms | None:
    """From the keys of [job]. None if they do not ask for a value."""
    given = {f.name: settings[f.name] for f in fields(Terms) if settings.get(f.name) is not None}
    amounts = [name for name in ("loss", "profit", "price") if name in given]
    if not amounts:
        return Terms(**given) if "approval" in given else None
    if lacking := [name for name in ("approval", "loss", "profit") if name not in given]:
        raise InputError(f"--{amounts[-1]} needs --{' and --'.join(lacking)} too.")
    return Terms(**given)


def worth(record: Evaluation, model: Model | None, terms: Terms | None) -> Value | None:
    """None with no terms, or for a model whose ROC did not open."""
    if not (model and model.roc and terms):
        return None
    held = record.holdout
    weights = np.array([terms.good_weight, 1])
    classes = weights * [held.rows - held.bads, held.bads]  # goods and bads
    applicants = float(classes.sum())
    shares = classes / applicants
    matched = np.array([held.matched - held.matched_bads, held.matched_bads])
    hits = (matched - [held.blank_goods, held.blank_bads]).clip(0)
    hit_rate = float(weights @ hits / applicants)

    before = _Approving(record.gain.baseline, shares)
    after = _Approving(model, shares)
    rate = terms.approval
    bads_before = float(before.bads(rate))
    avoided = bads_before - float(after.bads(rate))
    half = roc.Z * math.sqrt(_variance(record, model, before, after, terms)) / applicants
    bounds = (avoided - half, min(avoided + half, bads_before))
    # Where bad rates are flat, the own model too can approve more at this one.
    own_most = before.most_at(bads_before / rate, 0)
    extra = [after.most_at(bads_before / rate, fewer) - own_most for fewer in (0, -half, half)]
    value = Value(
        approval=rate,
        loss=terms.loss,
        profit=terms.profit,
        price=terms.price or 0.0,
        good_weight=terms.good_weight,
        hit_rate=round(hit_rate, 4),
        baseline_bad_rate=round(bads_before / rate, 5),
        bad_rate=round((bads_before - avoided) / rate, 5),
        bads_avoided=round(avoided, 6),
        bads_avoided_low=round(bounds[0], 6),
        bads_avoided_high=round(bounds[1], 6),
        extra_approvals=round(extra[0], 4),
        extra_approvals_low=round(extra[1], 4),
        extra_approvals_high=round(extra[2], 4),
    )
    if terms.loss is None or terms.profit is None:
        return value
    earned = np.array([avoided, *bounds]) * (terms.loss + terms.profit)
    net = (earned - value.price * hit_rate).round(4).tolist()
    break_even = (earned / hit_rate).round(4).tolist() if hit_rate else [None] * 3
    return replace(
        value,
        per_applicant=net[0],
        low=net[1],
        high=net[2],
        break_even_price=break_even[0],
        break_even_low=break_even[1],
        break_even_high=break_even[2],
    )


def noise_variance(deviation: float) -> float:
    """Of one class's count below a cut-off, at most: a running sum of bands with a known total."""
    return ROC_BANDS * deviation**2 / 4


class _Approving:
    """What one score approves, as the approval rate rises."""

    def __init__(self, performance: Performance, shares: Floats) -> None:
        self._of_classes = 1 - np.array([(1, 1), *performance.roc[::-1], (0, 0)])
        self._rates = self._of_classes @ shares
        self._bads = self._of_classes[:, 1] * shares[1]

    def bads(self, rates: Floats | float) -> Floats:
        return np.asarray(np.interp(rates, self._rates, self._bads))

    def share_of_goods(self, rate: float) -> float:
        return float(np.interp(rate, self._rates, self._of_classes[:, 0]))

    def marginal_bad_rate(self, rate: float) -> float:
        """Among those near the cut-off."""
        around = np.clip([rate - 0.05, rate + 0.05], 0, 1)
        return float(np.ptp(self.bads(around)) / np.ptp(around))

    def most_at(self, bad_rate: float, fewer_bads: float) -> float:
        """The highest approval rate that keeps to this bad rate."""
        is_within = self.bads(_RATES) - fewer_bads <= bad_rate * _RATES + 1e-12
        return float(_RATES[is_within].max(initial=0))


def _variance(
    record: Evaluation, model: Model, before: _Approving, after: _Approving, terms: Terms
) -> float:
    """Of the count of bads avoided. It rests on the people whom only one of the scores approves.

    Both cut-offs move to keep the approval rate, so each such person counts by how far their label
    is from the bad rate at the cut-off.
    """
    bads = record.holdout.bads
    goods = record.holdout.rows - bads
    approved = before.share_of_goods(terms.approval)
    swaps = [2 * approved * (1 - approved), 0.5]  # of unrelated scores, if none were stored
    if model.swaps:
        by_class = np.transpose([(0, 0), *model.swaps])
        swaps = [np.interp(approved, [0, *roc.APPROVAL_RATES], each) for each in by_class]
    marginal = np.mean([each.marginal_bad_rate(terms.approval) for each in (before, after)])
    of_each = np.array([terms.good_weight * marginal, 1 - marginal]) ** 2
    people = np.multiply(swaps, [goods, bads])
    if record.noise and model.features:
        # A band's rows are spread within it by a guess.
        people += noise_variance(record.noise) + np.array([goods, bads]) / ROC_BANDS / 6
    return float(of_each @ people)
