"""The rules applied to a table in memory, whose cells are read as a job reads them."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from fedscreen.arrays import Bytes, Floats
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.jobs.export.rules import NEUTRAL, Rule, Rules, number_of, telling_no_hits
from fedscreen.observer import Observer
from fedscreen.stats.bins import Values
from fedscreen.store.scratch import private_folder, writing_to
from fedscreen.tables import frames, parquet
from fedscreen.tables.features import Column, classify
from fedscreen.tables.numbers import Mark
from fedscreen.tables.source import Source, find_name, quoted


def transform(rules: Rules, table: Any, decimal: Mark | None, observer: Observer) -> Any:
    """A table of the same kind and rows, with the WOE of each chosen feature that it has."""
    positions = _positions(rules, _column_names(table))
    present = [rule for rule in rules.defined if rule.name in positions]
    undefined = [name for name in rules.undefined if name in positions]
    if not present:
        wanted = quoted([rule.name for rule in rules.defined], most=12)
        lacking = f"The table has none of these features: {wanted}."
        raise InputError(rules.absence(undefined) if undefined else lacking)
    if undefined:
        observer.note(rules.absence(undefined))
    if not len(table):
        return _like(table, {rule.name: np.zeros(0) for rule in present})

    with private_folder(None) as scratch, writing_to(scratch):
        file = frames.write_frame(_some(table, [positions[r.name] for r in present]), scratch)
        source = parquet.from_own_files(frames.TITLE, [file], Data(), scratch)
        bins = {r.name: _binned(r, source, i, decimal) for i, r in enumerate(present)}
    woes = {rule.name: np.take(rule.woes, bins[rule.name]) for rule in present}
    if theirs := telling_no_hits(present):
        are_blank = [bins[rule.name] == rule.definition.size - 1 for rule in theirs]
        is_no_hit = np.all(are_blank, axis=0)
        for rule in theirs:
            woes[rule.name][is_no_hit] = NEUTRAL
    return _like(table, woes)


def _positions(rules: Rules, columns: list[str]) -> dict[str, int]:
    """The column of each chosen feature that has one. A shared bare name is the initiator's."""
    names = list(rules.features)
    positions = {}
    for name in (*(rule.name for rule in rules.defined), *rules.undefined):
        feature = rules.features[name]
        index = find_name(columns, f"{feature.party}:{feature.name}")
        if index is None:
            _require_clear_owner(rules, feature.name, columns)
            index = find_name(columns, name)
            if index is None or find_name(names, columns[index]) != names.index(name):
                continue
        if columns.count(columns[index]) > 1:
            raise InputError(f"The table has several columns named {columns[index]!r}.")
        positions[name] = index
    return positions


def _require_clear_owner(rules: Rules, name: str, columns: list[str]) -> None:
    """In the vendor's own file, a name that both sides use would pass for the initiator's."""
    theirs = f"participant:{name}"
    if theirs not in rules.features or find_name(columns, name) is None:
        return
    only_ours = (
        own
        for own, feature in rules.features.items()
        if feature.party == "initiator" and f"participant:{own}" not in rules.features
    )
    if all(find_name(columns, sign) is None for sign in (theirs, *only_ours)):
        raise InputError(
            f"Both sides have a feature {name!r}. Say whose the table is with party='initiator' "
            f"or party='participant', or name the vendor's column {theirs!r}."
        )


def _binned(rule: Rule, source: Source, index: int, decimal: Mark | None) -> Bytes:
    source = replace(
        source,
        categories=frozenset(),
        missing=tuple((index, word) for word in rule.missing),
        special=tuple((index, repr(code)) for code in rule.definition.special),
    )
    if source.types[index] == '"NULL"':
        return rule.definition.assign(Values(np.full(source.count, np.nan)))
    if source.types[index].endswith("[]"):  # as any column is staged that could not be read
        raise InputError(f"The column {source.names[index]!r} holds neither numbers nor text.")
    if rule.feature.kind == "number":
        return rule.definition.assign(_numbers(source, index, decimal or rule.decimal))
    cell = source.cell(index, is_level=True)
    values = Column(rule.name, "text", source.around(index), index, cell).read()
    if values.levels and source.types[index] != "VARCHAR":
        values = Values(values.numbers, _as_the_job_spelt(rule, values.levels))
    return rule.definition.assign(values)


def _numbers(source: Source, index: int, decimal: Mark | None) -> Values:
    name = source.names[index]
    named = Data(columns=(name,), decimal=decimal)  # so never taken for an identifier or a date
    column = classify(source, [index], named, frozenset())[index]
    if isinstance(column, InputError):
        raise column
    if not isinstance(column, Column) or column.kind != "number":
        raise InputError(f"The column {name!r} held numbers in the job, but does not here.")
    return column.read()


def _as_the_job_spelt(rule: Rule, levels: list[str]) -> list[str]:
    """A library that reads 007 as a number gives 7, and beside a blank 7.0."""
    bin_of = rule.bins_by_number()
    spelt = list(levels)
    for i, number in enumerate(map(number_of, levels)):
        if number not in bin_of:
            continue
        if (index := bin_of[number]) is None:
            raise InputError(
                f"In {rule.name!r}, the number {levels[i]} could be several levels. Read that "
                "column as text."
            )
        spelt[i] = rule.groups[index][0]
    return spelt


def _column_names(table: Any) -> list[str]:
    if hasattr(table, "column_names"):
        return list(table.column_names)
    if hasattr(table, "shape") and hasattr(table, "columns"):
        return list(map(str, table.columns))
    raise InputError("`transform` takes a pandas, polars or Arrow table.")


def _some(table: Any, positions: Sequence[int]) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[:, positions].reset_index(drop=True)
    if hasattr(table, "column_names"):
        return table.select(positions)
    polars = import_module("polars")
    return table[:, positions].cast({polars.Null: polars.Float64})  # which DuckDB cannot read


def _like(table: Any, columns: dict[str, Floats]) -> Any:
    if hasattr(table, "iloc"):
        return type(table)(columns, index=table.index, copy=False)
    return table.from_pydict(columns) if hasattr(table, "column_names") else type(table)(columns)
