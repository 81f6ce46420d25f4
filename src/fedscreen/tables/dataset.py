"""One party's input, read and checked before it connects."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedscreen.model.errors import InputError
from fedscreen.model.limits import MAX_FEATURES, MAX_ROWS
from fedscreen.model.records import Input, Omission
from fedscreen.model.settings import Data
from fedscreen.tables import staging
from fedscreen.tables.features import Column, classify
from fedscreen.tables.keys import Keys, read_keys
from fedscreen.tables.label import Label, read_label
from fedscreen.tables.source import Source, find_name
from fedscreen.workers.pool import Workers


@dataclass(frozen=True)
class Dataset:
    source: Source
    features: list[Column]
    left_out: list[tuple[str, Omission]]
    keys: Keys | None
    label: Label | None
    time: int | None  # the column's position
    summary: Input


@dataclass(frozen=True)
class Needs:
    """Which of the columns that the settings name a job really needs."""

    keys: bool = True
    time: bool = True
    excluded: bool = True


def load(data: Data, frame: Any, workers: Workers, needs: Needs) -> Dataset:
    source, notes = staging.stage(data, frame, workers.scratch)
    rows = source.rows(f"SELECT count(*) FROM {source.scan}")[0][0]
    if not 0 < rows <= MAX_ROWS:
        raise InputError(f"{source.title} has {rows:,} rows; a job needs 1 to {MAX_ROWS:,}.")

    reserved = {source.find(name, "the ID") for name in data.id}
    time = label = None
    if data.time and (needs.time or find_name(source.names, data.time) is not None):
        time = source.find(data.time, "--time")
        reserved.add(time)
    if data.label:
        index = source.find(data.label, "--label")
        reserved.add(index)
        label = read_label(source, index, data)
    features, left_out = _features(source, data, reserved, needs, workers)

    files = (
        staging.files_of(Path(data.path))
        if frame is None and data.path
        else [Path(source.files[0])]
    )
    summary = Input(source.title, workers.run(staging.sha256, files), rows, notes=notes)
    keys = None
    if data.id and needs.keys:
        keys = read_keys(source, data, f"{label.text} IS NOT NULL" if label else "true", workers)
        summary.blank_ids, summary.repeated_ids = keys.blank, keys.repeated
        summary.blank_labels = rows - keys.count - keys.blank - keys.repeated
    return Dataset(source, features, left_out, keys, label, time, summary)


def _features(
    source: Source, data: Data, reserved: set[int], needs: Needs, workers: Workers
) -> tuple[list[Column], list[tuple[str, Omission]]]:
    named = isinstance(data.columns, tuple)
    chosen = list(range(len(source.names)))
    if isinstance(data.columns, tuple):
        chosen = list(dict.fromkeys(source.find(name, "the column list") for name in data.columns))
        for index in reserved.intersection(chosen):
            raise InputError(
                f"{source.names[index]!r} is the ID, label or time column, so it cannot be a "
                "feature too. Take it off the column list."
            )
    for name in data.exclude:
        if needs.excluded or find_name(source.names, name) is not None:
            reserved.add(source.find(name, "--exclude"))
    chosen = [index for index in chosen if index not in reserved]
    if len(chosen) > MAX_FEATURES:
        raise InputError(
            f"{source.title} has {len(chosen):,} features; the limit is {MAX_FEATURES:,}. "
            "Narrow them with --columns or --exclude."
        )
    as_text = {source.find(name, "--text") for name in data.text}
    tasks = ((source, index, data, named, index in as_text) for index in chosen)
    features, left_out = [], []
    for index, verdict in zip(chosen, workers.map(classify, tasks), strict=True):
        if isinstance(verdict, Column):
            features.append(verdict)
        else:
            left_out.append((source.names[index] or f"column {index + 1}", verdict))
    return features, left_out
