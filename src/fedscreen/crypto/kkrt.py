"""The hashing behind alignment (Kolesnikov, Kumaresan, Rosulek, Trieu, CCS 2016).

Every function is keyed by the job's public seed, which is drawn after both inputs are fixed.
"""

import math

import numpy as np

from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.model.arrays import Bytes, Ints, Words
from fedscreen.model.errors import FedscreenError

HASHES = 3
CODE_WORDS = 8  # 512 bits
_MAX_EVICTIONS = 5000


def bin_count(ids: int) -> int:
    return max(8192, math.ceil(1.3 * ids))


def padded_size(ids: int, partitions: int) -> int:
    """A size that no partition passes, but with probability 2^-40 (Bernstein's inequality)."""
    mean, risk = ids / partitions, math.log(partitions * 2**40)
    return min(ids, math.ceil(mean + risk / 3 + math.sqrt(risk**2 / 9 + 2 * mean * risk)))


def tag_bytes(pairs_compared: int) -> int:
    return max(8, math.ceil((40 + math.log2(pairs_compared)) / 8))


def partition_of(seed: bytes, digests: Words, partitions: int) -> Words:
    return Permutation(derive(seed, "partition"))(digests)[:, 0] % np.uint64(partitions)


def positions(seed: bytes, digests: Words, which: int, bins: int) -> Ints:
    hashed = Permutation(derive(seed, "cuckoo position", which))(digests)
    return (hashed[:, 0] % np.uint64(bins)).view(np.int64)


def codes(seed: bytes, digests: Words, which: int) -> Words:
    """The pseudorandom code of each digest under one hash function."""
    blocks = np.empty((len(digests), CODE_WORDS // 2), "V16")
    for part in range(CODE_WORDS // 2):
        blocks[:, part] = Permutation(derive(seed, "code", which, part))(digests).view("V16")[:, 0]
    return blocks.view(np.uint64)


def tags(seed: bytes, bins: Words, rows: Words, size: int) -> Bytes:
    """Hash each 512-bit row with its bin's number.

    CBC-MAC, a universal hash under the fresh seed, condenses the bits that the other side cannot
    know into one block. The tweakable hash of that block is the tag.
    """
    chain = Permutation(derive(seed, "tag chain"))
    blocks = rows.view("V16")
    state = np.zeros((len(rows), 2), np.uint64)
    for part in range(CODE_WORDS // 2):
        state ^= blocks[:, part : part + 1].copy().view(np.uint64)
        state = chain(state)
    hashed = Permutation(derive(seed, "tag")).hash(state, bins[:, None])
    return hashed.view(np.uint8).reshape(len(rows), 16)[:, :size]


def cuckoo(candidates: Ints, bins: int, stream: Stream) -> Ints:
    """For each ID, which of its candidate bins it gets; no two IDs get the same one."""
    count = candidates.shape[1]
    occupant, which = np.full(bins, -1), np.zeros(count, np.int64)
    homeless = np.arange(count)
    for _ in range(_MAX_EVICTIONS):
        if not len(homeless):
            return which
        wanted = candidates[which[homeless], homeless]
        evicted = occupant[wanted]
        occupant[wanted] = homeless
        won = occupant[wanted] == homeless
        homeless = np.concatenate([homeless[~won], evicted[won & (evicted >= 0)]])
        which[homeless] = (which[homeless] + 1 + (stream.bytes(len(homeless)) & 1)) % HASHES
    raise FedscreenError("The IDs did not fit their hash table, a rare chance. Run the job again.")


def find(ours: Bytes, theirs: Bytes) -> Ints:
    """For each of their tags, the index of our equal tag, or -1. Tags are compared in full."""
    found = np.full(len(theirs), -1)
    (our_heads, our_tails), (heads, tails) = _head_and_tail(ours), _head_and_tail(theirs)
    order = np.argsort(our_heads)
    sorted_heads = our_heads[order]
    # A table of where each prefix starts replaces a binary search per tag.
    bits = len(ours).bit_length() + 1
    shift = np.uint64(64 - bits)
    sizes = np.bincount((sorted_heads >> shift).view(np.int64), minlength=1 << bits)
    ends = np.cumsum(sizes)
    prefixes = (heads >> shift).view(np.int64)
    left = sizes[prefixes]
    asking = np.flatnonzero(left)
    left, ends = left[asking], ends[prefixes[asking]]
    while len(asking):
        at = order[ends - left]
        equal = (our_heads[at] == heads[asking]) & (our_tails[at] == tails[asking])
        found[asking[equal]] = at[equal]
        more = ~equal & (left > 1)
        asking, left, ends = asking[more], left[more] - 1, ends[more]
    return found


def _head_and_tail(tags: Bytes) -> tuple[Words, Words]:
    """The first and the last eight bytes, which together cover a tag of 8 to 16."""
    return tags[:, :8].view("<u8")[:, 0].copy(), tags[:, -8:].view("<u8")[:, 0].copy()
