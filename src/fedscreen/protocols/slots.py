"""Room in the matrix for the participant's features, which the initiator fills in private.

Which features pass is a function of the labels, so even a list with decoys would let a vendor read
them. Features of one width are alike to the sweep, so the participant sees only how many slots each
width has. Where a width has fewer slots than features, `mpc.compaction` fills them.
"""

from collections import Counter
from collections.abc import Collection, Mapping

Kind = tuple[bool, int]  # whether `--keep` names a feature, and its width
_NARROW: Kind = (False, 1)
LEAST_NARROW = 64


def kinds(widths: Mapping[int, int], keep: Collection[int]) -> dict[Kind, list[int]]:
    found: dict[Kind, list[int]] = {}
    for feature, width in widths.items():
        found.setdefault((feature in keep, width), []).append(feature)
    return found


def for_wide(offered: Mapping[Kind, list[int]], columns: int) -> Counter[Kind]:
    """These columns are dealt out to the text widths in turn, whichever features pass."""
    slots: Counter[Kind] = Counter()
    wide = sorted(kind for kind in offered if not kind[0] and kind != _NARROW)
    turns = sorted((turn, kind) for kind in wide for turn in range(len(offered[kind])))
    for _, kind in turns:
        if kind[1] <= columns:
            slots[kind], columns = slots[kind] + 1, columns - kind[1]
    return slots


def allot(
    offered: Mapping[Kind, list[int]], wide: Counter[Kind], chosen: Counter[Kind], room: int
) -> dict[Kind, int] | None:
    """The slots of each kind, or None if the chosen features do not fit.

    Those for single columns are padded to a power of two, as far as there are features and room.
    """
    slots = {kind: chosen[kind] if kind[0] or kind == _NARROW else wide[kind] for kind in offered}
    spare = room - sum(width * count for (_, width), count in slots.items())
    if spare < 0 or any(count > slots[kind] for kind, count in chosen.items()):
        return None
    if _NARROW in slots:
        padded = max(1 << (slots[_NARROW] - 1).bit_length(), LEAST_NARROW)
        slots[_NARROW] = min(padded, len(offered[_NARROW]), slots[_NARROW] + spare)
    return slots
