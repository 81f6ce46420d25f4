"""The party that runs a job: its settings, its data, and where it works and talks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fedscreen.config.settings import Party
from fedscreen.errors import Cause, InputError
from fedscreen.features.profile import Profile
from fedscreen.observer import Observer
from fedscreen.protocols.match import cover
from fedscreen.results.features import Feature
from fedscreen.store.pool import Workers
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.features import Column
from fedscreen.tables.keys import Keys


def own_record(column: Column, profile: Profile) -> Feature:
    """Of one of the initiator's features, before its bins are counted."""
    return Feature(
        column.name,
        "initiator",
        kind=column.kind,
        is_constant=profile.is_constant,
        coverage=profile.coverage,
    )


@dataclass(frozen=True)
class NamedPeople:
    """The people whom one part of a side's key names, for `cover`."""

    words: cover.People
    count: int


@dataclass(frozen=True)
class OwnSide:
    settings: Party
    data: Dataset
    workers: Workers
    observer: Observer
    _people_by_part: dict[int, NamedPeople] = field(default_factory=dict, init=False)

    @property
    def keys(self) -> Keys:
        if self.data.keys is None:
            advice = "Set --id, or id under [data]."
            raise InputError(f"Screening needs an ID column. {advice}", Cause.NO_ID)
        return self.data.keys

    def people_named_by(self, part: int) -> NamedPeople:
        if part not in self._people_by_part:
            keys = self.keys
            words = cover.People(keys.files, keys.words([part], self.workers))
            count = keys.count if len(keys.shapes) == 1 else self.workers.run(cover.count, words)
            self._people_by_part[part] = NamedPeople(words, count)
        return self._people_by_part[part]

    def profile_each(
        self, workers: Workers, task: Callable[..., Profile], *arguments: Any
    ) -> list[Profile]:
        """Run `task(column, *arguments)` for every feature."""
        columns = self.data.features
        profiles = []
        for profile in workers.map(task, ((column, *arguments) for column in columns)):
            profiles.append(profile)
            self.observer.progress("Preparing features", len(profiles), len(columns))
        self.point_out_codes([profile.likely_codes for profile in profiles])
        return profiles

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
