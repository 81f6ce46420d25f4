"""`--cuts`: for each column, its cut points, or its groups of levels; or a result's bins."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import msgspec

from fedscreen.config.limits import MAX_BINS
from fedscreen.config.settings import Cuts, Data
from fedscreen.errors import InputError
from fedscreen.results.drift import Drift
from fedscreen.results.features import Feature
from fedscreen.results.records import Evaluation, Screening, Stability
from fedscreen.stats import saved_bins
from fedscreen.stats.bins import Bins
from fedscreen.tables.features import Column
from fedscreen.tables.source import Source, find_name


def read(setting: str | Cuts | None) -> dict[str, Bins]:
    """The bins of each column that the setting names."""
    if record := _saved_result(setting):
        features: Sequence[Feature | Drift] = record.features
        saved = ((feature.name, saved_bins.of(feature)) for feature in reversed(features))
        if defined := {name: found[0] for name, found in saved if found}:
            return defined
        raise InputError(f"--cuts {setting} defines no feature's bins. {saved_bins.lack(record)}")
    return {name: _bins(name, listed) for name, listed in entries(setting).items()}


def entries(setting: str | Cuts | None) -> Cuts:
    """The setting itself, or what the file that it names holds."""
    if isinstance(setting, str):
        decode = msgspec.json.decode if setting.lower().endswith(".json") else msgspec.toml.decode
        try:
            return decode(Path(setting).read_text("utf-8-sig"), type=Cuts)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{setting} is not a file of cuts ({error}). In TOML, write age = [25, 40] or "
                'housing = [["own"], ["rent", "other"]]. A .json file holds the same.'
            ) from None
    return setting or {}


def applied(features: list[Column], source: Source, data: Data, must_exist: bool) -> list[Column]:
    """The features, with `cuts` set on those that the setting names."""
    columns = {column.name: column for column in features}
    must_exist = must_exist and not _saved_result(data.cuts)
    for name, bins in read(data.cuts).items():
        if not must_exist and find_name(source.names, name) is None:
            continue
        if (column := columns.get(source.names[source.find(name, "--cuts")])) is None:
            continue  # one file can serve jobs on different columns
        if column.kind == "text" and bins.rule != "levels":
            raise InputError(f"--cuts must give groups of levels for {name!r}, which holds text.")
        if column.kind == "number" and bins.rule == "levels":
            raise InputError(
                f"--cuts must give cut points for {name!r}, which holds numbers. If those are "
                f"codes to be grouped, add --text {name}."
            )
        if bins.rule == "levels":
            bins = _as_the_file_spells(bins, column)
        special = tuple(dict.fromkeys(bins.special + column.special))
        bins = msgspec.structs.replace(bins, special=special)
        if not bins.is_sound():
            raise InputError(f"--cuts gives {name!r} over {MAX_BINS} bins, with its codes.")
        columns[column.name] = replace(column, cuts=bins)
    return list(columns.values())


def _as_the_file_spells(bins: Bins, column: Column) -> Bins:
    """Levels are found as names are. Cuts that miss most rows would hide any change among them."""
    values = column.read().as_missing(column.special)
    known = values.levels or []
    counts = values.level_counts()
    indices = [find_name(known, level) for level in bins.levels]
    listed = sum(int(counts[index]) for index in set(indices) if index is not None)
    if None in indices and 2 * listed < counts.sum():
        raise InputError(
            f"--cuts names the level {bins.levels[indices.index(None)]!r} of {column.name!r}, "
            "which the file lacks, and leaves most rows out. Its commonest level is "
            f"{known[counts.argmax()]!r}."
        )
    levels = tuple(
        level if index is None or indices.count(index) > 1 else known[index]
        for level, index in zip(bins.levels, indices, strict=True)
    )
    return msgspec.structs.replace(bins, levels=levels)


def _saved_result(setting: str | Cuts | None) -> Screening | Stability | None:
    if isinstance(setting, str) and setting.lower().endswith(".json"):
        with suppress(msgspec.DecodeError):
            record: Screening | Stability = msgspec.json.decode(
                Path(setting).read_bytes(), type=Screening | Evaluation | Stability
            )
            return record
    return None


def _bins(name: str, entries: list[float | list[str | float]]) -> Bins:
    numbers = [entry for entry in entries if not isinstance(entry, list)]
    groups = [entry for entry in entries if isinstance(entry, list) and entry]
    levels = [v if isinstance(v, str) else f"{v:.15g}" for group in groups for v in group]
    are_rising = all(low < high for low, high in pairwise([-1e300, *numbers, 1e300]))
    if len(numbers) == len(entries) and are_rising:
        return Bins("cuts", tuple(numbers))
    if len(groups) == len(entries) and len(set(levels)) == len(levels):
        bin_of_level = tuple(number for number, group in enumerate(groups) for _ in group)
        return Bins("levels", levels=tuple(levels), groups=bin_of_level)
    raise InputError(
        f"--cuts must give {name!r} finite cut points in rising order, or groups with no level "
        "twice."
    )
