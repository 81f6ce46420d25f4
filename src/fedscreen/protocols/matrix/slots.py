"""Room in the matrix for a side's features, which the initiator fills in private.

Which features pass is a function of the labels, so even a list with decoys would let a vendor read
them. Features of one width are alike to the sweep, so the participant sees only how many slots each
width has. Where a width has fewer slots than features, `slot_filling` fills them.
"""

from collections import Counter
from collections.abc import Collection, Mapping

Kind = tuple[bool, int]  # whether `--keep` names a feature, and its width
_NARROW: Kind = (False, 1)
LEAST_NARROW = 64  # slots for single columns, so that under so many their number says nothing


class Slots:
    """For one side's offer. Some kinds have a fixed number of slots, whichever features pass."""

    def __init__(self, widths: Mapping[int, int], keep: Collection[int]) -> None:
        self._widths = widths
        self._keep = keep
        self.kinds: dict[Kind, list[int]] = {}
        for feature, width in widths.items():
            self.kinds.setdefault((feature in keep, width), []).append(feature)
        self._fixed: dict[Kind, int] = {}

    def fix_wide(self, columns: int) -> "Slots":
        """These columns are dealt out to the text widths in turn."""
        self._deal([kind for kind in self.kinds if not kind[0] and kind != _NARROW], columns)
        return self

    def fix_all_but_narrow(self, room: int) -> "Slots":
        """The kept features come first, and single columns may take half of what they leave."""
        room = self._deal([kind for kind in self.kinds if kind[0]], room)
        return self.fix_wide(room - min(len(self.kinds.get(_NARROW, ())), room // 2))

    def allot(
        self, chosen: Collection[int], room: int, passed: Collection[int] = ()
    ) -> dict[Kind, int] | None:
        """The slots of each kind, or None if the chosen features do not fit.

        Those for single columns are padded to a power of two, as far as there are features and
        room.
        """
        wanted = Counter((f in self._keep, self._widths[f]) for f in chosen)
        slots = {kind: self._fixed.get(kind, wanted[kind]) for kind in self.kinds}
        spare = room - columns(slots)
        if spare < 0 or any(count > slots[kind] for kind, count in wanted.items()):
            return None
        if _NARROW in slots:
            count = max(slots[_NARROW], len(set(passed).intersection(self.kinds[_NARROW])))
            padded = max(1 << (count - 1).bit_length(), LEAST_NARROW)
            slots[_NARROW] = min(padded, len(self.kinds[_NARROW]), slots[_NARROW] + spare)
        return slots

    def filled(self, counts: Mapping[Kind, int], chosen: Collection[int]) -> Mapping[int, int]:
        """Each slot's feature and width. One that no chosen feature fills is named for another."""
        filled: dict[int, int] = {}
        for kind, features in self.kinds.items():
            if counts[kind] < len(features):
                features = sorted(features, key=lambda f: f not in chosen)[: counts[kind]]
            filled |= dict.fromkeys(features, kind[1])
        return self._widths if len(filled) == len(self._widths) else filled

    def _deal(self, kinds: list[Kind], columns: int) -> int:
        """Returns the columns that are left."""
        self._fixed |= dict.fromkeys(kinds, 0)
        for _, kind in sorted((turn, k) for k in kinds for turn in range(len(self.kinds[k]))):
            if kind[1] <= columns:
                self._fixed[kind] += 1
                columns -= kind[1]
        return columns


def required(counts: dict[Kind, int] | None) -> dict[Kind, int]:
    """The slots that `allot` gave to features which were chosen to fit. None is a fault of ours."""
    if counts is None:
        raise RuntimeError("the chosen features do not fit their slots")
    return counts


def columns(counts: Mapping[Kind, int]) -> int:
    """That these slots take in the matrix."""
    return sum(width * count for (_, width), count in counts.items())
