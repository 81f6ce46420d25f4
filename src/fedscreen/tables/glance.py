"""A quick look at a band's columns, which spares most of them the slow look at spellings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from fedscreen.tables import numbers, sql
from fedscreen.tables.source import FEW_ROWS, Source

NUMBER_TYPE = re.compile(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|BOOLEAN|DECIMAL\([\d, ]*\)")
_BLANKS = sql.literals(sql.MISSING)
_FIRST_ROWS = 300


class Glance(NamedTuple):
    low: float | None = None
    high: float | None = None
    has_words: bool = False  # some cell is neither blank, nor a number with at most a decimal mark
    has_point: bool = False
    has_comma: bool = False
    shows_mark: bool = False  # in some cell where it cannot be a thousands mark
    is_padded: bool = False  # some cell has leading zeros, as account numbers do

    @property
    def decimal_marks(self) -> str:
        return "." * self.has_point + "," * self.has_comma if self.shows_mark else ""


def glances(band: Source, indices: Sequence[int]) -> dict[int, Glance]:
    found = dict.fromkeys(indices, Glance(has_words=True))
    if typed := [i for i in indices if NUMBER_TYPE.fullmatch(band.types[i])]:
        ends = band.one_row(", ".join(f"[min(c{i})::DOUBLE, max(c{i})::DOUBLE]" for i in typed))
        found |= {i: Glance(low, high) for i, (low, high) in zip(typed, ends, strict=True)}
    texts = [i for i in indices if band.types[i] == "VARCHAR"]
    found |= _at_texts(band, texts, f"(FROM {band.scan} LIMIT {_FIRST_ROWS})")
    unsettled = [i for i in texts if not found[i].has_words and band.count > _FIRST_ROWS]
    alike = defaultdict(list)  # the columns that one query confirms
    for i in unsettled:
        alike[found[i].decimal_marks, i if band.count > FEW_ROWS else None].append(i)
    for (marks, _), columns in alike.items():
        for i, low, high in _ranges_if_no_more(band, columns, marks):
            found[i] = found[i]._replace(low=low, high=high)
            unsettled.remove(i)
    return found | _at_texts(band, unsettled, band.scan)


def _cells(texts: list[int], rows: str) -> str:
    """SQL for each cell of these columns as `raw`, beside its column's index `i`."""
    if len(texts) == 1:
        return f"(SELECT {texts[0]} AS i, c{texts[0]} AS raw FROM {rows})"
    return f"(SELECT unnest({texts}) AS i, unnest([{sql.columns(texts)}]) AS raw FROM {rows})"


def _at_texts(band: Source, texts: list[int], rows: str) -> dict[int, Glance]:
    query = f"""
        WITH pointed AS (SELECT *, replace(raw, ',', '.') AS v FROM {_cells(texts, rows)}),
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


def _ranges_if_no_more(band: Source, texts: list[int], marks: str) -> list[tuple[Any, ...]]:
    """The index and range of each column that holds only plain numbers, with only these marks."""
    pointed = "replace(raw, ',', '.')" if "," in marks else "raw"
    is_new_point = "false" if "." in marks else "contains(raw, '.')"
    return band.rows(f"""
        SELECT i, min(n), max(n)
        FROM (SELECT *, try_cast({pointed} AS DOUBLE) AS n FROM {_cells(texts, band.scan)})
        GROUP BY i HAVING bool_or(CASE WHEN n IS NULL THEN upper(raw) NOT IN ({_BLANKS})
            ELSE contains(raw, '_') OR {is_new_point} OR (prefix(raw, '0') AND n >= 1) END)
            IS NOT true""")
