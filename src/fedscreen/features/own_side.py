"""What a job is given of the party that runs it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedscreen.config.settings import Party
from fedscreen.observer import Observer
from fedscreen.store.pool import Workers
from fedscreen.tables.dataset import Dataset


@dataclass(frozen=True)
class OwnSide:
    settings: Party
    data: Dataset
    workers: Workers
    observer: Observer

    def point_out_codes(self, likely: Sequence[Sequence[float]]) -> None:
        """From each feature's likely codes. A negative one that several share gets one hint."""
        spelt = {
            column.name: [f"{code:.15g}" for code in codes]
            for column, codes in zip(self.data.features, likely, strict=True)
        }
        counts = Counter(code for codes in spelt.values() for code in codes)
        shared = [code for code, count in counts.items() if count > 1 and code.startswith("-")]
        advice = "If that is a code and not a quantity, declare it with --special"
        if shared:
            self.observer.note(
                f"Several columns have a spike at {' and '.join(shared)}. "
                f"{advice}={','.join(shared)}."
            )
        for name, codes in spelt.items():
            if own := [code for code in codes if code not in shared]:
                declared = ",".join(f"{name}={code}" for code in own)
                self.observer.note(
                    f"{name!r} has a spike at {' and '.join(own)}. {advice} {declared}."
                )
