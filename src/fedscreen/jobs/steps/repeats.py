"""Near repeats: two jobs whose rows differ by a few people would give those people away.

A set of rows is sketched as 512 sums of its IDs' keyed hashes, each ID in one bucket. Two sets that
differ in k rows then differ in at most k buckets. Every set that a job's counts describe gets a
sketch, so that one changed label shows even when a whole new month comes with it.
"""

from collections.abc import Sequence

import numpy as np

from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.randomness import derive
from fedscreen.jobs.steps.sample import Sample
from fedscreen.model.arrays import KEY_RECORD, Array
from fedscreen.model.errors import Cause, RefusedError
from fedscreen.model.guards import GROUP_ROWS
from fedscreen.tables.keys import Keys
from fedscreen.workers.scratch import fetch

_BUCKETS = 512


def sketch(key: bytes, keys: Keys, sample: Sample) -> bytes:
    """Of each group, each class, each run of periods, and all the rows."""
    rows, sums = sample.rows.rows(), np.zeros(sample.sizes.size * _BUCKETS)
    group_of = np.full(rows.max() + 2, -1, np.int32)  # the last stands for every later row
    group_of[rows] = fetch(sample.groups, "<u2")
    for path in keys.files:
        records = fetch(path, KEY_RECORD)
        groups = group_of.take(records["row"], mode="clip")
        hashed = Permutation(derive(key, "sketch"))(records["digest"][groups >= 0])
        buckets = groups[groups >= 0] * _BUCKETS + (hashed[:, 0] % _BUCKETS).astype(np.intp)
        sums += np.bincount(buckets, hashed[:, 1] % (2**16 - 1) + 1, len(sums))
    cells = sums.astype(np.int64).reshape(*sample.sizes.shape, _BUCKETS)
    sets = np.vstack([*cells, cells.sum(axis=0), cells.sum(axis=1), cells.sum(axis=(0, 1))])
    return np.unique(sets[sets.any(axis=1)].astype("<u2"), axis=0).tobytes()


def require_distance(new: bytes, earlier: Sequence[bytes]) -> None:
    known = _sets(b"".join(earlier))
    for rows in _sets(new) if len(known) else ():
        if 0 < (apart := int((known != rows).sum(axis=1).min())) < GROUP_ROWS:
            raise RefusedError(
                "This job, or one of its groups by label and period, differs from an earlier job "
                f"with this partner in about {apart} row(s), and the two results would give those "
                f"people away. Use the earlier rows and labels, or a sample that differs in well "
                f"over {GROUP_ROWS}, or ask the participant to run serve --allow-repeat.",
                Cause.REPEAT,
            )


def _sets(sketches: bytes) -> Array:
    return np.frombuffer(sketches, "<u2").reshape(-1, _BUCKETS)
