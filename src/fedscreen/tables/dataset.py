"""One party's input, read and checked before it connects."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fedscreen.config.limits import MAX_FEATURES, MAX_ROWS, MAX_SPECIAL_CODES
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.observer import Observer
from fedscreen.results.notes import Input, note
from fedscreen.results.records import Omission
from fedscreen.store.pool import Workers
from fedscreen.tables import cuts, dates, staging
from fedscreen.tables.faults import Faults
from fedscreen.tables.features import Column, classify
from fedscreen.tables.keys import Keys, read_keys
from fedscreen.tables.label import Label, read_label
from fedscreen.tables.source import Declared, Source, find_column

_FOR_ONE_COLUMN = re.compile(r"([\w#].*?)?=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Dataset:
    source: Source
    features: list[Column]
    left_out: list[tuple[str, Omission]]
    keys: Keys | None
    label: Label | None
    time: int | None  # the column's position
    summary: Input
    version: staging.Version


@dataclass(frozen=True)
class Needs:
    """Which of the columns that the settings name a job really needs."""

    keys: bool = True
    time: bool = True
    dates: bool = True
    excluded: bool = True
    listed: bool = True
    score: bool = False
    holdout: str | None = None  # the column that says which rows are held out
    # In a rehearsal one setting serves two files. This gives the names that the other lacks too.
    lacked_by_both: Callable[[set[str]], set[str]] = set


def load(
    data: Data, frame: Any, workers: Workers, needs: Needs, observer: Observer | None = None
) -> Dataset:
    faults, observer = Faults(), observer or Observer()
    observer.progress("Reading", 0, None)
    version = staging.version_of(data.path if frame is None else None)
    with faults.gathering():
        try:
            source, sha256, notes = staging.stage(data, frame, workers.scratch, faults)
        finally:
            if frame is None and staging.version_of(data.path) != version:
                raise InputError(
                    f"{data.path} changed while it was read. Try again when it is whole."
                )
        rows = source.count
        if not 0 < rows <= MAX_ROWS:
            raise InputError(f"{source.title} has {rows:,} rows; a job needs 1 to {MAX_ROWS:,}.")
        summary = Input(source.title, sha256, rows, coded_notes=notes)
        found = _check(
            Dataset(source, [], [], None, None, None, summary, version),
            data,
            workers,
            needs,
            faults,
            observer,
        )
    faults.raise_any()
    return found


def _check(
    staged: Dataset, data: Data, workers: Workers, needs: Needs, faults: Faults, observer: Observer
) -> Dataset:
    source, summary = staged.source, staged.summary

    def find_all(names: Sequence[str | None], setting: str, is_needed: bool = True) -> list[int]:
        found = []
        for name in names:
            if name is not None and (is_needed or find_column(source.names, name) is not None):
                with faults.gathering():
                    found.append(source.find(name, setting))
        return found

    missing, special = _declared(source, data.missing), _declared(source, data.special)
    named: dict[str, list[tuple[str | None, str]]] = {
        "--missing": missing,
        "--special": special,
        "--text": [(n, "") for n in data.text],
    }
    lacking = {
        n
        for pairs in named.values()
        for n, _ in pairs
        if n and find_column(source.names, n) is None
    }
    lacking = needs.lacked_by_both(lacking)
    for setting, pairs in named.items():
        find_all([name for name, _ in pairs if name in lacking], setting)
    source = replace(
        source, missing=_by_position(source, missing), special=_by_position(source, special)
    )

    ids, label = find_all(data.id, "the ID"), None
    times = find_all([data.time or None], "--time", needs.time)
    labels = find_all([data.label or None], "--label")
    for index in labels:
        with faults.gathering():
            label = read_label(source, index, data)
    for index in times if needs.dates else ():
        with faults.gathering():
            dates.read_days(source, index, data)

    reserved, chosen = {*ids, *times, *labels}, list(range(len(source.names)))
    if isinstance(data.columns, tuple):
        chosen = list(dict.fromkeys(find_all(data.columns, "the column list", needs.listed)))
        for index in reserved.intersection(chosen):
            faults.add(
                f"{source.names[index]!r} is the ID, label or time column, so it cannot be a "
                "feature too. Take it off the column list."
            )
    if needs.score and data.score:
        scores = find_all([data.score], "--score")
        chosen = list(dict.fromkeys([*scores, *(chosen if data.columns else ())]))
    reserved.update(find_all([needs.holdout], "--holdout-where"))
    reserved.update(find_all(data.exclude, "--exclude", needs.excluded))
    as_text = frozenset(find_all(data.text, "--text", is_needed=False))
    chosen = [index for index in chosen if index not in reserved]
    features, left_out = _features(source, chosen, as_text, data, workers, faults, observer)
    with faults.gathering():
        features = cuts.applied(features, source, data)
    if infinite := [f"{c.name} ({c.infinities:,})" for c in features if c.infinities]:
        summary.coded_notes.append(note("infinities", names=", ".join(infinite)))
    summary.notes = [coded.english for coded in summary.coded_notes]

    keys = None
    if ids and len(ids) == len(data.id) and needs.keys:
        keys = read_keys(source, data, f"{label.text} IS NOT NULL" if label else "true", workers)
        summary.blank_ids, summary.repeated_ids = keys.blank, keys.repeated
        summary.blank_labels = keys.unwanted
    return Dataset(
        source, features, left_out, keys, label, next(iter(times), None), summary, staged.version
    )


def _declared(source: Source, entries: Sequence[str | float]) -> list[tuple[str | None, str]]:
    """Each entry's column, if it names one, and its value. A leading = keeps a word whole."""
    pairs: list[tuple[str | None, str]] = []
    for entry in map(str, entries):
        name, _, value = entry.rpartition("=")
        if find_column(source.names, name) is None or not name:
            split = _FOR_ONE_COLUMN.fullmatch(entry)
            name, value = split.groups("") if split else ("", entry)
        pairs.append((name or None, value))
    return pairs


def _by_position(source: Source, pairs: list[tuple[str | None, str]]) -> Declared:
    places = ((name, find_column(source.names, name) if name else None, v) for name, v in pairs)
    return tuple((index, value) for name, index, value in places if not name or index is not None)


def _features(
    source: Source,
    chosen: list[int],
    as_text: frozenset[int],
    data: Data,
    workers: Workers,
    faults: Faults,
    observer: Observer,
) -> tuple[list[Column], list[tuple[str, Omission]]]:
    if len(chosen) > MAX_FEATURES:
        raise InputError(
            f"{source.title} has {len(chosen):,} features; the limit is {MAX_FEATURES:,}. "
            "Narrow them with --columns or --exclude."
        )
    bands = defaultdict(list)
    for index in chosen:
        bands[source.around(index).bands[0].files].append(index)
    verdicts: dict[int, Column | Omission | InputError] = {}
    tasks = ((source, indices, data, as_text) for indices in bands.values())
    for indices, found in zip(bands.values(), workers.map(classify, tasks), strict=True):
        verdicts |= dict(zip(indices, found, strict=True))
        observer.progress("Reading", len(verdicts), len(chosen) + 1)
    observer.progress("Reading", 1, 1)
    features, left_out = [], []
    for index in chosen:
        if isinstance(verdict := verdicts[index], InputError):
            faults.add(str(verdict))
        elif not isinstance(verdict, Column):
            left_out.append((source.names[index] or f"column {index + 1}", verdict))
        elif len(verdict.special) > MAX_SPECIAL_CODES:
            faults.add(f"{verdict.name!r} has over {MAX_SPECIAL_CODES} special codes.")
        else:
            features.append(verdict)
    return features, left_out
