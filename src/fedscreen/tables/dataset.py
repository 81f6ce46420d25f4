"""One party's input, read and checked before it connects."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.config import urls
from fedscreen.config.limits import MAX_FEATURES, MAX_ROWS, MAX_SPECIAL_CODES
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.observer import Observer
from fedscreen.results.features import Omission
from fedscreen.results.notes import Input, Note, note
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import writing_to
from fedscreen.tables import cuts, dates, staging
from fedscreen.tables.faults import Faults
from fedscreen.tables.features import Column, classify
from fedscreen.tables.keys import Keys, read_keys
from fedscreen.tables.label import Label, read_label
from fedscreen.tables.source import BAND_COLUMNS, Declared, Source, find_column

_FOR_ONE_COLUMN = re.compile(r"([\w#].*?)?=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Dataset:
    source: Source
    features: list[Column]
    left_out: list[tuple[str, Omission]]
    keys: Keys | None
    label: Label | None
    time: int | None  # the column's index
    summary: Input
    version: staging.Version
    sizes: dict[Path, int]  # of its files in scratch

    def is_whole(self) -> bool:
        """Whether scratch still holds all of it."""
        try:
            return all(path.stat().st_size == size for path, size in self.sizes.items())
        except OSError:
            return False


@dataclass(frozen=True)
class Needs:
    """Which of the columns that the settings name a job really needs."""

    keys: bool = True  # whether to digest the IDs
    time: bool = True  # whether the time column must be there
    dates: bool = True  # whether its cells must be dates
    excluded: bool = True  # whether the columns of `--exclude` must be there
    listed: bool = True  # and those of `--columns`
    score: bool = False  # whether `--score` takes the place of the features
    holdout: str | None = None  # the column that says which rows are held out
    segments: tuple[str, ...] = ()  # the columns within whose levels the gain is measured
    # In a rehearsal one setting serves two files. This gives the names that the other lacks too.
    lacked_by_both: Callable[[set[str]], set[str]] = set


def load(
    data: Data,
    frame: Any,
    workers: Workers,
    needs: Needs,
    observer: Observer | None = None,
    like: Dataset | None = None,
) -> Dataset:
    """Read `frame`, or else `data.path`. One InputError names every fault that was reached.

    `like` was read under the same settings but for the column list, and lends its copy and keys.
    """
    observer = observer or Observer()
    observer.progress("Reading", 0, None)
    faults = Faults()
    with faults.gathering():
        if like:
            source = like.source
            sha256 = like.summary.sha256
            notes = [coded for coded in like.summary.coded_notes if coded.code != "infinities"]
            version = like.version
        else:
            source, sha256, notes, version = _one_version(data, frame, workers.scratch, faults)
        rows = source.count
        if not 0 < rows <= MAX_ROWS:
            raise InputError(f"{source.title} has {rows:,} rows; a job needs 1 to {MAX_ROWS:,}.")
        summary = Input(name=source.title, sha256=sha256, rows=rows, coded_notes=notes)
        data = msgspec.structs.replace(data, path=None, query=None)  # so tasks get no password
        loader = _Loader(source, data, needs, workers, observer, faults)
        dataset = loader.read(summary, version, like.keys if like else None)
    faults.raise_any()
    return dataset


def column_and_value(entry: str, names: Sequence[str]) -> tuple[str, str]:
    """Of COLUMN=VALUE, where either may hold a `=`. A leading one keeps a bare word whole."""
    name, _, value = entry.rpartition("=")
    if find_column(names, name) is not None:
        return name, value
    split = _FOR_ONE_COLUMN.fullmatch(entry)
    return (split[1] or "", split[2]) if split else ("", entry)


def _one_version(
    data: Data, frame: Any, scratch: Path, faults: Faults
) -> tuple[Source, str, list[Note], staging.Version]:
    path = data.path if frame is None else None
    if data.query is not None and not urls.is_url(path):  # unquoted, as it may hold a password
        raise InputError("With a query, the data must be a database URL, as in sqlite:///loans.db.")
    version = staging.version_of(path)
    try:
        with writing_to(scratch):
            return *staging.stage(data, frame, scratch, faults), version
    finally:
        if not urls.is_url(path) and staging.version_of(path) != version:
            raise InputError(f"{path} changed while it was read. Try again when it is whole.")


@dataclass
class _Loader:
    """Gives each column its part, and goes on after a fault wherever it can."""

    source: Source
    data: Data
    needs: Needs
    workers: Workers
    observer: Observer
    faults: Faults

    def read(self, summary: Input, version: staging.Version, known_keys: Keys | None) -> Dataset:
        data = self.data
        needs = self.needs
        self._declare_words_and_codes()
        source = self.source
        ids = self._find(data.id, "the ID")
        times = self._find([data.time or None], "--time", needs.time)
        labels = self._find([data.label or None], "--label")
        label = None
        with self.faults.gathering():
            label = read_label(source, labels[0], data) if labels else None
        if times and needs.dates:
            with self.faults.gathering():
                dates.read_days(source, times[0], data)

        features, left_out = self._classify(self._candidates({*ids, *times, *labels}))
        if isinstance(data.columns, tuple):
            left_out += [(n, "absent") for n in dict.fromkeys(data.columns) if not self._has(n)]
        with self.faults.gathering():
            features = cuts.applied(features, source, data, needs.listed)
        if infinite := [f"{c.name} ({c.infinities:,})" for c in features if c.infinities]:
            summary.coded_notes.append(note("infinities", names=", ".join(infinite)))
        summary.notes = [coded.english for coded in summary.coded_notes]

        keys = None
        if ids and len(ids) == len(data.id) and needs.keys:
            is_labelled = f"{label.text} IS NOT NULL" if label else "true"
            keys = known_keys or read_keys(source, data, is_labelled, self.workers)
            summary.blank_ids = keys.blank
            summary.repeated_ids = keys.repeated
            summary.blank_labels = keys.unwanted
        time = times[0] if times else None
        files = [Path(file) for band in source.bands for file in band.files]
        files += [column.stored for column in features if column.stored]
        sizes = {path: path.stat().st_size for path in files + (keys.files if keys else [])}
        return Dataset(source, features, left_out, keys, label, time, summary, version, sizes)

    def _find(self, names: Iterable[str | None], setting: str, is_needed: bool = True) -> list[int]:
        found = []
        for name in names:
            if name is not None and (is_needed or self._has(name)):
                with self.faults.gathering():
                    found.append(self.source.find(name, setting))
        return found

    def _has(self, name: str) -> bool:
        return find_column(self.source.names, name) is not None

    def _declare_words_and_codes(self) -> None:
        """Give the source the entries of `--missing` and `--special`, and check their columns."""
        missing = [column_and_value(entry, self.source.names) for entry in self.data.missing]
        special = [column_and_value(str(entry), self.source.names) for entry in self.data.special]
        named: dict[str, Sequence[str]] = {
            "--missing": [name for name, _ in missing],
            "--special": [name for name, _ in special],
            "--text": self.data.text,
        }
        lacking = {name for names in named.values() for name in names if name}
        lacking = self.needs.lacked_by_both({name for name in lacking if not self._has(name)})
        for setting, names in named.items():
            self._find([name for name in names if name in lacking], setting)

        def by_index(entries: list[tuple[str, str]]) -> Declared:
            usable = [(name, value) for name, value in entries if not name or self._has(name)]
            return tuple((find_column(self.source.names, name), value) for name, value in usable)

        self.source = replace(self.source, missing=by_index(missing), special=by_index(special))

    def _candidates(self, reserved: set[int]) -> list[int]:
        """The columns that may be features, in order."""
        data = self.data
        needs = self.needs
        chosen = list(range(len(self.source.names)))
        if isinstance(data.columns, tuple):
            chosen = self._find(data.columns, "the column list", needs.listed)
            for index in reserved.intersection(chosen):
                self.faults.add(
                    f"{self.source.names[index]!r} is the ID, label or time column, so it cannot "
                    "be a feature too. Take it off the column list."
                )
        if needs.score and data.score:
            chosen = self._find([data.score], "--score") + (chosen if data.columns else [])
        reserved.update(self._find([needs.holdout], "--holdout-where"))
        reserved.update(self._find(needs.segments, "--segment"))
        reserved.update(self._find(data.exclude, "--exclude", needs.excluded))
        chosen = [index for index in dict.fromkeys(chosen) if index not in reserved]
        if len(chosen) > MAX_FEATURES:
            raise InputError(
                f"{self.source.title} has {len(chosen):,} features; the limit is {MAX_FEATURES:,}. "
                "Narrow them with --columns or --exclude.",
                flags=["--columns", "--exclude"],
            )
        return chosen

    def _classify(self, chosen: list[int]) -> tuple[list[Column], list[tuple[str, Omission]]]:
        """The features, and the columns left out with the reason."""
        source = self.source
        as_text = frozenset(self._find(self.data.text, "--text", is_needed=False))
        by_band = defaultdict(list)
        for index in chosen:
            by_band[source.around(index).bands[0].files].append(index)
        tasks = (
            (source, indices[start : start + BAND_COLUMNS], self.data, as_text)
            for indices in by_band.values()
            for start in range(0, len(indices), BAND_COLUMNS)
        )
        verdicts: dict[int, Column | Omission | InputError] = {}
        for of_band in self.workers.map(classify, tasks):
            verdicts |= of_band
            self.observer.progress("Reading", len(verdicts), len(chosen) + 1)
        self.observer.progress("Reading", 1, 1)
        features = []
        left_out = []
        for index in chosen:
            if isinstance(verdict := verdicts[index], InputError):
                self.faults.add(str(verdict), verdict.flags)
            elif not isinstance(verdict, Column):
                left_out.append((source.names[index] or f"column {index + 1}", verdict))
            elif len(verdict.special) > MAX_SPECIAL_CODES:
                self.faults.add(f"{verdict.name!r} has over {MAX_SPECIAL_CODES} special codes.")
            else:
                features.append(verdict)
        return features, left_out
