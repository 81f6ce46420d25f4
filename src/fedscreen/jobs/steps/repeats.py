"""Near repeats: two jobs whose rows differ by a few people would give those people away.

A group is sketched as 1,024 sums, each ID adding 1 or -1 to one of them by a keyed hash. Sketches
add as their groups do. So if some sum of one job's groups is within k rows of a sum of another's,
as a quarter is of three months, their sketches differ in at most k places.
"""

from collections.abc import Sequence

import numpy as np

from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.randomness import derive
from fedscreen.jobs.steps.sample import Groups, Sample
from fedscreen.model.arrays import KEY_RECORD, Floats, Ints
from fedscreen.model.errors import Cause, RefusedError
from fedscreen.model.guards import GROUP_ROWS
from fedscreen.tables.keys import Keys
from fedscreen.workers.scratch import fetch

_BUCKETS = 1024
_MOST_GROUPS = 768  # in one regression, which needs well over as many buckets


def sketch(key: bytes, keys: Keys, sample: Sample) -> bytes:
    tables = (sample.periods, sample.totals)
    return b"".join(_sketch(key, keys, sample.rows.rows(), some) for some in tables)


def _sketch(key: bytes, keys: Keys, rows: Ints, table: Groups) -> bytes:
    sums = np.zeros((table.sizes.size + 1) * _BUCKETS)
    group_of = np.full(rows.max() + 2, -1, np.int32)  # the last stands for every later row
    group_of[rows] = table.read()
    for path in keys.files:
        records = fetch(path, KEY_RECORD)
        groups = group_of.take(records["row"], mode="clip")
        hashed = Permutation(derive(key, "sketch"))(records["digest"][groups >= 0])
        buckets = groups[groups >= 0] * _BUCKETS + (hashed[:, 0] % _BUCKETS).astype(np.intp)
        sums += np.bincount(buckets, hashed[:, 1] % 2 * 2.0 - 1, len(sums))
    return sums.reshape(-1, _BUCKETS)[:-1][table.sizes.reshape(-1) > 0].astype("<i2").tobytes()


def require_distance(new: bytes, earlier: Sequence[bytes]) -> None:
    """From each earlier job, and from all of them together."""
    if new in earlier:
        return
    jobs, groups = list(dict.fromkeys(earlier)), _groups(new)
    for known in map(_groups, [*jobs, b"".join(jobs)] if len(jobs) > 1 else jobs):
        if apart := _nearest(groups, known):
            raise RefusedError(
                "This job, or some of its groups by label and period, differs from an earlier job "
                f"with this partner in about {apart} row(s), and the two results would give those "
                "people away. Use the earlier rows and labels, or a sample that differs in well "
                f"over {GROUP_ROWS}, or ask the participant to run serve --allow-repeat.",
                Cause.REPEAT,
            )


def _nearest(groups: Floats, known: Floats) -> int | None:
    """By how few rows a group misses a sum of known groups and its own job's, if by under 30."""
    if len(groups) + len(known) > _MOST_GROUPS:  # too many to regress on: each alone, and the total
        known, groups = (np.vstack([sets, sets.sum(axis=0)]) for sets in (known, groups))
        nearest = (int((known != group).sum(axis=1).min()) for group in groups)
        return next((apart for apart in nearest if 0 < apart < GROUP_ROWS), None)
    sets = np.vstack([known, groups])
    gram, basis = sets @ sets.T, np.empty(0, np.intp)
    for index, group in enumerate(sets):
        fitted = np.linalg.solve(gram[np.ix_(basis, basis)], gram[basis, index])
        weights = np.rint(fitted)
        apart = np.count_nonzero(group - weights @ sets[basis])
        if index >= len(known) and 0 < apart < GROUP_ROWS and weights[basis < len(known)].any():
            return int(apart)
        if np.sum((group - fitted @ sets[basis]) ** 2) > 0.01:
            basis = np.append(basis, index)
    return None


def _groups(sketches: bytes) -> Floats:
    return np.frombuffer(sketches, "<i2").reshape(-1, _BUCKETS).astype(np.float64)
