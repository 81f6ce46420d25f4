"""Shares of the participant's chosen features, moved into their slots in private.

Where a kind of feature has fewer slots than features, `mpc.compaction` fills them. Neither party
learns anything, and only the initiator knows which were chosen.
"""

from collections.abc import Collection, Mapping

import numpy as np

from fedscreen.mpc import compaction
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic
from fedscreen.mpc.words import WordShares
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.slots import Slots


def fill(
    arithmetic: Arithmetic,
    blocks: Mapping[int, WordShares],
    offered: Layout,
    layout: Layout,
    chosen: Private[Collection[int]],
) -> WordShares:
    """From some rows for each feature that is `offered`, to those for each slot of `layout`."""
    if len(layout.participant) == len(blocks):
        return WordShares.concatenate(list(blocks.values()))
    parts = []
    for features in Slots(offered.participant, offered.keep).kinds.values():
        slots = sum(feature in layout.participant for feature in features)
        rows = WordShares.concatenate([blocks[feature].reshape(1, -1) for feature in features])
        if 0 < slots < len(features):
            is_chosen = None if chosen is None else np.isin(features, list(chosen))
            rows = compaction.move_to_top(arithmetic, rows, is_chosen)
        parts.append(rows[:slots].reshape(-1, blocks[features[0]].shape[1]))
    return WordShares.concatenate(parts)


def order(offered: Layout, layout: Layout) -> list[int]:
    """The offered features, in an order that those in the slots will keep after `fill`."""
    if len(layout.participant) == len(offered.participant):
        return list(offered.participant)
    kinds = Slots(offered.participant, offered.keep).kinds
    return [feature for features in kinds.values() for feature in features]


def traffic(offered: Layout, layout: Layout, length: int, more_rows: int = 0) -> int:
    """Of `fill`, for rows of this length, where a feature has so many more rows than columns."""
    return sum(
        compaction.traffic(len(features), (width + more_rows) * length)
        for (_, width), features in Slots(offered.participant, offered.keep).kinds.items()
        if not layout.participant.keys() >= set(features)
    )
