"""A quick look at a band's columns, which spares most of them the slow look at spellings."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fedscreen.tables import numbers, sql
from fedscreen.tables.source import Source

NUMBER_TYPE = re.compile(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|BOOLEAN|DECIMAL\([\d, ]*\)")
_BLANKS = sql.literals(sql.MISSING)
_FIRST_ROWS = 300
_FEW_ROWS = 30_000  # up to which a query for each column costs more than it saves


class Glance(NamedTuple):
    low: float | None = None
    high: float | None = None
    has_words: bool = False  # some cell is neither blank, nor a number with at most a decimal mark
    has_point: bool = False
    has_comma: bool = False
    shows_mark: bool = False  # in some cell where it cannot be a thousands mark
    is_padded: bool = False  # some cell has leading zeros, as account numbers do


def glances(band: Source, indices: Sequence[int]) -> dict[int, Glance]:
    found = dict.fromkeys(indices, Glance(has_words=True))
    if typed := [i for i in indices if NUMBER_TYPE.fullmatch(band.types[i])]:
        ends = band.one_row(", ".join(f"[min(c{i})::DOUBLE, max(c{i})::DOUBLE]" for i in typed))
        found |= {i: Glance(low, high) for i, (low, high) in zip(typed, ends, strict=True)}
    texts = [i for i in indices if band.types[i] == "VARCHAR"]
    found |= _at_texts(band, texts, f"(FROM {band.scan} LIMIT {_FIRST_ROWS})")
    unsettled = [i for i in texts if not found[i].has_words and band.count > _FIRST_ROWS]
    if band.count > _FEW_ROWS:
        confirmed = {i: seen for i in unsettled if (seen := _confirmed(band, i, found[i]))}
        found |= confirmed
        unsettled = [i for i in unsettled if i not in confirmed]
    return found | _at_texts(band, unsettled, band.scan)


def _at_texts(band: Source, texts: list[int], rows: str) -> dict[int, Glance]:
    query = f"""
        WITH cells AS (
            SELECT unnest({texts}) AS i, unnest([{sql.columns(texts)}]) AS raw FROM {rows}),
        pointed AS (SELECT *, replace(raw, ',', '.') AS v FROM cells),
        parsed AS (
            SELECT *, CASE WHEN NOT contains(v, '_') THEN try_cast(v AS DOUBLE) END AS n
            FROM pointed)
        SELECT i, min(n) AS low, max(n) AS high,
            bool_or(CASE WHEN n IS NULL THEN upper(trim(raw)) NOT IN ({_BLANKS}) END) AS has_words,
            bool_or(contains(raw, '.')) AS has_point, bool_or(contains(raw, ',')) AS has_comma,
            bool_or(CASE WHEN n IS NULL OR NOT contains(v, '.') THEN false
                WHEN v NOT LIKE '%.___' AND NOT contains(v, ' ') THEN true
                ELSE NOT {numbers.is_number("trim(v)", "comma")} END) AS shows_mark,
            bool_or(prefix(v, '0') AND n >= 1) AS is_padded
        FROM parsed GROUP BY i"""
    found = band.rows(query) if texts else []
    return {i: Glance(low, high, *map(bool, signs)) for i, low, high, *signs in found}


def _confirmed(band: Source, index: int, first: Glance) -> Glance | None:
    """What the first rows showed, with the whole column's range, if no later cell shows more."""
    pointed = "replace(v, ',', '.')" if first.has_comma and first.shows_mark else "v"
    is_new_point = "false" if first.has_point and first.shows_mark else "contains(v, '.')"
    low, high, shows_more = band.rows(f"""
        SELECT min(n), max(n), bool_or(CASE WHEN n IS NULL THEN upper(v) NOT IN ({_BLANKS})
            ELSE contains(v, '_') OR {is_new_point} OR (prefix(v, '0') AND n >= 1) END)
        FROM (SELECT c{index} AS v, try_cast({pointed} AS DOUBLE) AS n FROM {band.scan})""")[0]
    return None if shows_more else first._replace(low=low, high=high)
