"""Supervised bins, merged from the counts of fine ones.

The runs chosen have the highest IV, less what chance adds for each: 1/bads + 1/goods. The bad rate
rises or falls strictly from run to run, or turns once, at 16 times that cost.
"""

import math
from itertools import pairwise

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.stats import divergence
from fedscreen.stats.divergence import Histogram

LEAST_ROWS = 30
_LEAST_SHARE = 0.05
_LEAST_BADS = 30  # these will do instead of the share, so that a risky tail keeps its own bin
_TURN_COST = 16
_PER_LOG_OF_BINS = 1.4
# The phases 0 to 3 are rising, falling, and each of those after a turn. A step is its phase before,
# its phase after, and the sign of its change in the bad rate.
_STEPS = ((0, 0, 1), (1, 1, -1), (1, 2, 1), (0, 3, -1), (2, 2, 1), (3, 3, -1))


def merged_bin_of(
    goods: Histogram, bads: Histogram, values: int, are_ordered: bool, most: int
) -> Ints:
    """Each fine bin's merged one. The first `values` form runs, and the others stand alone."""
    rows = goods.rows + bads.rows
    order = np.arange(values)
    if not are_ordered:  # a level that is mostly noise sorts as the mean does
        prior = bads.added * rows.sum() / bads.total
        rates = (bads.rows + bads.added) / np.maximum(rows + prior, 1)
        order = np.argsort(rates[:values], kind="stable")
    edges = best_edges(goods.runs(order), bads.runs(order), most)
    found = np.arange(len(rows)) + len(edges)
    for run, (start, stop) in enumerate(pairwise(edges)):
        found[order[start:stop]] = run
    sizes = np.bincount(found, rows)
    found = np.where(sizes[found] < LEAST_ROWS, sizes.argmax(), found)
    return np.unique(found, return_inverse=True)[1]


def freedom(ordered: int, alone: int) -> float:
    """The mean χ² of a random column's merged bins, from so many fine bins in order and others.

    A monotone fit to k points has about ln k steps. Simulation gives 1.4 times that for either
    direction and a turn, to within a quarter. Levels are sorted first, which saves them nothing.
    """
    if ordered <= 2:
        return ordered + alone - 1
    return _PER_LOG_OF_BINS * math.log(ordered) + alone


def best_edges(goods: Histogram, bads: Histogram, most: int) -> list[int]:
    """The edges of the best merge into at most so many runs, from the counts of every run.

    Layer k of the dynamic programme holds the best score of k + 1 runs, for each phase and each
    [start, stop] of the last run. The edges are then read back from the best that reaches the end.
    """
    count = len(goods.rows) - 1
    rows = goods.rows + bads.rows
    rates = bads.rows / np.maximum(rows, 1)
    chance = 1 / goods.total + 1 / bads.total
    steps = [(a, b, move, _TURN_COST * chance if a != b else 0) for a, b, move in _STEPS]
    is_large = (rows >= _LEAST_SHARE * (goods.total + bads.total)) | (bads.rows >= _LEAST_BADS)
    is_run = is_large & (rows >= LEAST_ROWS) & ~np.tri(count + 1, dtype=bool)
    worths = np.where(is_run, divergence.parts(bads, goods) - chance, -np.inf)
    # [first, middle, last]: how the rate moves from one run to the next.
    moves = np.sign(rates[None] - rates[:, :, None])
    # With each middle's earlier runs in order of rate, those that allow a move come first.
    orders = {move: np.argsort(move * rates, axis=0) for move in (1, -1)}
    allowed = {move: np.count_nonzero(moves == move, axis=0) for move in (1, -1)}
    middles = np.arange(count + 1)
    running = np.full((count + 2, count + 1), -np.inf)
    scores = np.full((4, count + 1, count + 1), -np.inf)
    scores[:2, 0] = worths[0]
    layers = [scores]
    while len(layers) < most and np.isfinite(scores[..., :-1]).any():
        before = scores
        scores = np.full_like(before, -np.inf)
        for phase, after, move, cost in steps:
            np.maximum.accumulate(before[phase][orders[move], middles], out=running[1:])
            best = running[allowed[move], middles[:, None]]
            scores[after] = np.maximum(scores[after], best + worths - cost)
        layers.append(scores)
    ends = np.array([layer[..., -1] for layer in layers])
    if not np.isfinite(ends).any():
        return [0, count]
    layer, phase, start = map(int, np.unravel_index(ends.argmax(), ends.shape))
    edges = [start, count]
    for before in reversed(layers[:layer]):
        options = np.full((4, count + 1), -np.inf)
        for earlier, after, move, cost in steps:
            if after == phase:
                fits = moves[:, edges[0], edges[1]] == move
                options[earlier, fits] = before[earlier, fits, edges[0]] - cost
        phase, start = map(int, np.unravel_index(options.argmax(), options.shape))
        edges.insert(0, start)
    return edges
