"""The reference sample of `stability`: each feature's bins and their counts, and no row.

These types are the schema of the file that the `baseline` command writes.
"""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from fedscreen.config.limits import MAX_NAME
from fedscreen.config.settings import Data, Period, Policy
from fedscreen.errors import InputError
from fedscreen.protocols import stability_index
from fedscreen.results import stored
from fedscreen.results.features import Kind, LeftOut
from fedscreen.results.notes import Input
from fedscreen.results.upgrade import upgrade_notes
from fedscreen.stats.bins import Bins
from fedscreen.tables.source import find_name

FORMAT = 1
Counts = list[Annotated[int, Meta(ge=0)]]


class ReferenceFeature(msgspec.Struct):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    kind: Kind
    bins: Bins
    counts: Counts
    by_period: dict[str, Counts] = {}

    def __post_init__(self) -> None:
        tables = (self.counts, *self.by_period.values())
        if not self.bins.is_sound() or any(
            len(c) != self.bins.size or sum(c) < stability_index.LEAST_ROWS for c in tables
        ):
            raise ValueError(f"the bins and counts of {self.name!r} do not fit")


class ReferenceSample(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["baseline"]
    version: str
    input: Input
    rows: int
    features: list[ReferenceFeature]
    left_out: list[LeftOut] = []
    period: Period | None = None
    period_rows: dict[str, int] = {}

    @property
    def fingerprint(self) -> str:
        content = [(f.name, f.bins, f.counts) for f in self.features]
        return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:16]


def load(path: Path) -> ReferenceSample:
    sample: ReferenceSample = stored.load(path, ReferenceSample, FORMAT, "a frozen baseline")
    upgrade_notes(sample.input)
    return sample


def least_rows(policy: Policy) -> int:
    """That a sample or a period needs before it gets a PSI."""
    return max(policy.min_rows, stability_index.LEAST_ROWS)


def narrowed(features: list[ReferenceFeature], data: Data) -> list[ReferenceFeature]:
    """Those that `--columns` and `--exclude` leave."""
    names = [feature.name for feature in features]
    chosen = []
    for name in data.columns if isinstance(data.columns, tuple) else names:
        if (index := find_name(names, name)) is None:
            raise InputError(f"--columns names {name!r}, which is not in the baseline.")
        chosen.append(index)
    excluded = {find_name(names, name) for name in data.exclude}
    return require_some([features[f] for f in dict.fromkeys(chosen) if f not in excluded])


def require_some(features: list[ReferenceFeature]) -> list[ReferenceFeature]:
    if not features:
        raise InputError("There are no features to compare. Name some with --columns.")
    return features
