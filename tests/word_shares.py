"""Shares modulo 2^64, dealt out by the test."""

import numpy as np

from fedscreen.crypto.randomness import Stream
from fedscreen.mpc.words import WordShares


def deal_words(units, bits=0):
    """Each role's share of whole numbers, which stand for themselves over 2^bits."""
    words = np.asarray(units).astype(np.uint64)
    first = Stream.fresh().words(*words.shape)
    return {"initiator": WordShares(first, bits), "participant": WordShares(words - first, bits)}


def total(shares):
    """The signed whole numbers that both sides' shares add up to."""
    ours, theirs = shares
    return (ours + theirs).raw.view(np.int64)
