"""Σ (p - q)·ln(p/q), which is both PSI and IV, and what else follows from bin counts."""

import numpy as np

from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.records import Band

SMALL_SAMPLE = 300  # with no drift at all, 40% of 100-row samples pass a PSI of 0.1
PSI_FROM = {"watch": 0.1, "shifted": 0.25}
LEAK_IV = {"participant": 0.5, "initiator": 3.0}  # a lender's own score often passes 2


def ratios(counts: Ints) -> Floats:
    """Each bin's share of the rows. An empty bin counts as half a row, with the total unchanged."""
    shares: Floats = np.where(counts > 0, counts, 0.5) / counts.sum()
    return shares


def log_ratios(first: Ints, second: Ints) -> Floats:
    """With bads and goods, the weight of evidence."""
    return np.where(first + second > 0, np.log(ratios(first) / ratios(second)), 0.0)


def terms(first: Ints, second: Ints) -> Floats:
    """Each bin's part of the divergence. A bin that is empty on both sides adds nothing."""
    return (ratios(first) - ratios(second)) * log_ratios(first, second)


def band(psi: float, small_sample: bool) -> Band:
    if small_sample:
        return "small-sample"
    return (
        "stable"
        if psi < PSI_FROM["watch"]
        else "watch"
        if psi <= PSI_FROM["shifted"]
        else "shifted"
    )


def ks_and_auc(bads: Ints, goods: Ints) -> tuple[float, float]:
    """Of the score that ranks the bins by their bad rate."""
    order = np.argsort(-bads / (bads + goods))
    caught = np.cumsum([0, *bads[order]]) / bads.sum()
    refused = np.cumsum([0, *goods[order]]) / goods.sum()
    return float(np.max(caught - refused)), float(np.trapezoid(caught, refused))
