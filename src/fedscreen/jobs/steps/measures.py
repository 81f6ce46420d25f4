"""What the initiator works out from a feature's bin counts: IV, WOE, and PSI by period."""

import numpy as np

from fedscreen.jobs.steps.profile import Binned
from fedscreen.jobs.steps.sample import Sample
from fedscreen.model.arrays import Ints
from fedscreen.model.errors import ProtocolError
from fedscreen.model.records import Bin, Feature
from fedscreen.protocols.counts import Indicators, ParticipantBins
from fedscreen.stats import divergence
from fedscreen.stats.bins import cross_count
from fedscreen.workers.scratch import fetch


def count_own(binned: Binned, groups: Indicators) -> Ints:
    """Rows of each group in each bin, for a feature on the initiator's own side."""
    bins, size, tables = fetch(binned.path, np.uint8), len(binned.rows), {}
    for path in dict(groups.cells):
        codes = fetch(path, groups.dtype)
        tables[path] = cross_count(bins, size, codes, int(codes.max()) + 1)
    return np.array([tables[path][code] for path, code in groups.cells], np.int64).reshape(-1, size)


def measure(
    feature: Feature, shape: Binned | ParticipantBins, counts: Ints, sample: Sample
) -> None:
    labels = shape.labels or [
        kind
        if kind in ("missing", "other")
        else f"{'code' if kind == 'special' else 'bin'} {number}"
        for number, kind in enumerate(shape.kinds, 1)
    ]
    feature.bins = [Bin(*cells) for cells in zip(labels, shape.kinds, shape.rows, strict=True)]
    if shape.coarse:
        feature.marks.append("coarse")
    if sample.bads is not None:
        _against_label(feature, feature.bins, counts[0], np.array(shape.rows) - counts[0])
        counts = counts[1:]
    if sample.period_rows:
        _over_time(feature, feature.bins, dict(zip(sample.period_rows, counts, strict=True)))


def _against_label(feature: Feature, bins: list[Bin], bads: Ints, goods: Ints) -> None:
    if not (bads.any() and goods.any()):
        raise ProtocolError("the bin counts are impossible")
    terms, woes = divergence.terms(bads, goods), divergence.log_ratios(bads, goods)
    overall = bads.sum() / (bads + goods).sum()
    for cell, bad, good, term, woe in zip(
        bins, bads.tolist(), goods.tolist(), terms, woes, strict=True
    ):
        cell.bads, cell.goods, cell.iv, cell.woe = bad, good, float(term), float(woe)
        cell.bad_rate, cell.lift = bad / cell.rows, float(bad / cell.rows / overall)
    feature.iv, feature.iv_noise = float(terms.sum()), divergence.iv_noise(bads, goods)
    feature.ks, feature.auc = divergence.ks_and_auc(bads, goods)
    feature.lift = max(cell.lift or 0.0 for cell in bins)
    if feature.iv > divergence.LEAK_IV:
        feature.marks.append("possible-leak")


def _over_time(feature: Feature, bins: list[Bin], periods: dict[str, Ints]) -> None:
    filled = [cell.kind in ("value", "other") for cell in bins]
    feature.coverage_by_period = {
        name: float(counts[filled].sum() / counts.sum()) for name, counts in periods.items()
    }
    (_, base), *later = periods.items()
    if later:
        feature.periods = {
            name: float(divergence.terms(counts, base).sum()) for name, counts in later
        }
        feature.psi = max(feature.periods.values())
