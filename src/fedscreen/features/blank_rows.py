"""A vendor's blank row for each person that it does not know, which says what a no-hit does.

Every feature's WOE would carry that one fact, tie it to its own slope, and look collinear with the
rest. So in `evaluate` it gets a column of its own, and each feature the WOE of the other rows.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config.settings import Job
from fedscreen.privacy.guards import SUPPORT
from fedscreen.results.features import ChanceTests, Feature
from fedscreen.stats import fitting
from fedscreen.stats.fine_counts import FineCounts, merging_of
from fedscreen.tables.features import Column

_TOGETHER = 0.95  # of one feature's blanks


def telling_feature(columns: Sequence[Column], rows: Ints) -> int | None:
    """A feature that is blank almost only where all the others are too, in these rows."""
    are_all_blank = np.ones(len(rows), bool)
    blanks = []
    for column in columns:
        is_blank = np.isnan(column.read(rows).numbers)
        are_all_blank &= is_blank
        blanks.append(is_blank.sum())
        if are_all_blank.sum() < SUPPORT:
            return None
    is_telling = len(columns) > 1 and are_all_blank.sum() >= _TOGETHER * min(blanks)
    return int(np.argmin(blanks)) if is_telling else None


def apart(features: Sequence[Feature], telling: int, job: Job) -> list[Feature]:
    """The features as fitted on the other rows, and last the blank rows as one more.

    Their tests by period stay as they were. Nothing changes if either part is too small.
    """
    counts = FineCounts.stored_in(features[telling])
    if counts is None or counts.kinds[-1] != "missing" or len(counts.kinds) < 2:
        return list(features)
    blank = counts.totals[:, -1]  # goods and bads
    if min(blank.sum(), *(counts.totals.sum(axis=1) - blank)) < SUPPORT:
        return list(features)
    is_blank = np.equal(counts.kinds, "missing").astype(np.int64)
    flag = copy(features[telling])
    flag.kind = "number"
    flag.chance_tests = copy(flag.chance_tests or ChanceTests())
    flag.chance_tests.freedom = 1
    others = [_without(feature, blank, job) for feature in features]
    return [*others, fitting.with_bins(flag, counts, is_blank, job)]


def held_out(features: Sequence[Feature], telling: int | None) -> tuple[int, int]:
    """The held-out goods and bads that have such a row. A lone feature's blanks are all such."""
    if len(features) == 1:
        telling = 0
    bins = [] if telling is None else features[telling].bins or []
    blank = next((each for each in bins if each.kind == "missing"), None)
    return (blank.goods_holdout or 0, blank.bads_holdout or 0) if blank else (0, 0)


def _without(feature: Feature, blank: Ints, job: Job) -> Feature:
    counts = FineCounts.stored_in(feature)
    if counts is None or counts.kinds[-1] != "missing":
        return feature
    own_blanks = counts.totals[:, -1] - blank
    counts.totals[:, -1] = own_blanks if own_blanks.sum() >= SUPPORT else 0
    return fitting.with_bins(feature, counts, merging_of(feature), job)
