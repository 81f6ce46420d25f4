"""Shares of the participant's chosen features, moved into their slots in private.

Where a kind of feature has fewer slots than features, `mpc.compaction` fills them. Neither party
learns anything, and only the initiator knows which were chosen.
"""

from collections.abc import Collection, Mapping

import numpy as np

from fedscreen.mpc import compaction
from fedscreen.mpc.narrowing import Among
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
    for kind in kinds(offered, layout, chosen):
        rows = WordShares.concatenate([blocks[feature].reshape(1, -1) for feature in kind.fields])
        if 0 < kind.slots < len(rows):
            rows = compaction.move_to_top(arithmetic, rows, kind.is_chosen, kind.slots)
        parts.append(rows[: kind.slots].reshape(-1, blocks[kind.fields[0]].shape[1]))
    return WordShares.concatenate(parts)


def kinds(offered: Layout, layout: Layout, chosen: Private[Collection[int]]) -> list[Among]:
    """The features that can take each other's slots, in the order of those slots."""
    groups = list(Slots(offered.participant, offered.keep).kinds.values())
    if len(layout.participant) == len(offered.participant):
        groups = [list(offered.participant)]
    return [
        Among(
            fields=features,
            slots=sum(feature in layout.participant for feature in features),
            is_chosen=None if chosen is None else np.isin(features, list(chosen)),
        )
        for features in groups
    ]


def traffic(offered: Layout, layout: Layout, length: int, more_rows: int = 0) -> int:
    """Of `fill`, for rows of this length, where a feature has so many more rows than columns."""
    return sum(
        compaction.traffic(
            len(kind.fields), kind.slots, (offered.participant[kind.fields[0]] + more_rows) * length
        )
        for kind in kinds(offered, layout, None)
        if 0 < kind.slots < len(kind.fields)
    )
