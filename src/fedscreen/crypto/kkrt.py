"""The hashing behind alignment (Kolesnikov, Kumaresan, Rosulek, Trieu, CCS 2016).

Every function is keyed by the job's public seed, which is drawn after both inputs are fixed.
"""

import math

import numpy as np

from fedscreen.arrays import Bytes, Ints, Words
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.randomness import derive
from fedscreen.errors import ProtocolError

# Two random codes of 512 bits differ in under 128 of them with a chance below 2^-100.
CODE_WORDS = 8
_PREFIXES = 1 << 16  # the values of the two bytes that `sort_and_pack` sends in unary


def padded_size(ids: int, partitions: float, chance: float = 2**-40) -> int:
    """A size that no partition passes, but with this chance (Bernstein's inequality)."""
    mean = ids / partitions
    risk = math.log(math.ceil(partitions) / chance)
    return min(ids, math.ceil(mean + risk / 3 + math.sqrt(risk**2 / 9 + 2 * mean * risk)))


def tag_bytes(pairs_compared: int) -> int:
    """Enough that a false match among so many pairs has a chance under 2^-40."""
    return max(8, math.ceil((40 + math.log2(pairs_compared)) / 8))


def partition_of(seed: bytes, digests: Words, partitions: int) -> Words:
    """Each digest's partition, the same on both sides and close to uniform."""
    return Permutation(derive(seed, "partition"))(digests)[:, 0] % np.uint64(partitions)


def codes(seed: bytes, digests: Words) -> Words:
    """The pseudorandom code of each digest."""
    blocks = np.empty((len(digests), CODE_WORDS // 2), "V16")
    for part in range(CODE_WORDS // 2):
        blocks[:, part] = Permutation(derive(seed, "code", part))(digests).view("V16")[:, 0]
    return blocks.view(np.uint64)


def tags(seed: bytes, tweaks: Words, rows: Words, size: int) -> Bytes:
    """Hash each 512-bit row under a tweak of its own.

    CBC-MAC, a universal hash under the fresh seed, condenses the bits that the other side cannot
    know into one block. The tweakable hash of that block is the tag.
    """
    chain = Permutation(derive(seed, "tag chain"))
    blocks = rows.view("V16")
    state = np.zeros((len(rows), 2), np.uint64)
    for part in range(CODE_WORDS // 2):
        state ^= blocks[:, part : part + 1].copy().view(np.uint64)
        state = chain(state)
    hashed = Permutation(derive(seed, "tag")).hash(state, tweaks[:, None])
    return hashed.view(np.uint8).reshape(len(rows), 16)[:, :size]


def packed_size(count: int, size: int) -> int:
    """The bytes that `sort_and_pack` gives for so many tags of this size."""
    return -(-(count + _PREFIXES) // 8) + count * (size - 2)


def sort_and_pack(tags: Bytes) -> tuple[Ints, Bytes]:
    """The order of the tags' first words, and the tags in that order.

    The top two bytes of those words then only rise, so each rise is sent in unary.
    """
    heads = _head_and_tail(tags)[0]
    order = np.argsort(heads)
    steps = np.zeros(len(tags) + _PREFIXES, bool)
    steps[(heads[order] >> np.uint64(48)).view(np.int64) + np.arange(len(tags))] = True
    rest = np.delete(tags.take(order, axis=0), [6, 7], axis=1)
    return order, np.concatenate([np.packbits(steps), rest.reshape(-1)])


def unpack(packed: Bytes, count: int, size: int) -> Bytes:
    """The tags of `sort_and_pack`, in its order. A wrong count is a ProtocolError."""
    steps, rest = np.split(packed, [len(packed) - count * (size - 2)])
    ones = np.flatnonzero(np.unpackbits(steps).view(bool))
    if len(ones) != count:
        raise ProtocolError("the tags are not as many as announced")
    tops = (ones - np.arange(count)).astype("<u2")[:, None]
    rest = rest.reshape(count, size - 2)
    return np.hstack([rest[:, :6], tops.view(np.uint8), rest[:, 6:]])


def find(ours: Bytes, theirs: Bytes) -> Ints:
    """For each of their tags, the index of our equal tag, or -1. Tags are compared in full."""
    found = np.full(len(theirs), -1)
    our_heads, our_tails = _head_and_tail(ours)
    heads, tails = _head_and_tail(theirs)
    order = np.argsort(our_heads)
    sorted_heads = our_heads[order]
    # A table of where each prefix starts replaces a binary search per tag.
    bits = len(ours).bit_length() + 1
    shift = np.uint64(64 - bits)
    sizes = np.bincount((sorted_heads >> shift).view(np.int64), minlength=1 << bits)
    ends = np.cumsum(sizes)
    prefixes = (heads >> shift).view(np.int64)
    untried = sizes[prefixes]  # for each of their tags, how many of ours have its prefix
    asking = np.flatnonzero(untried)
    untried = untried[asking]
    ends = ends[prefixes[asking]]
    while len(asking):
        at = order[ends - untried]
        equal = (our_heads[at] == heads[asking]) & (our_tails[at] == tails[asking])
        found[asking[equal]] = at[equal]
        more = ~equal & (untried > 1)
        asking = asking[more]
        untried = untried[more] - 1
        ends = ends[more]
    return found


def _head_and_tail(tags: Bytes) -> tuple[Words, Words]:
    """The first and the last eight bytes, which together cover a tag of 8 to 16."""
    return tags[:, :8].view("<u8")[:, 0].copy(), tags[:, -8:].view("<u8")[:, 0].copy()
