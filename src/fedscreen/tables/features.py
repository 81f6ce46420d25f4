"""Which columns are features, and whether each holds numbers or text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.results.records import Kind, Omission
from fedscreen.stats import identifiers
from fedscreen.stats.bins import MAX_LEVELS, Bins, Values, as_number
from fedscreen.tables import dates, numbers
from fedscreen.tables.source import LONG_ROWS, MISSING, Source, double, literal

_NUMBER_TYPES = ("DOUBLE", "FLOAT", "DECIMAL", "BOOLEAN")
_TEXT_TYPES = ("VARCHAR", "UUID")
_LONG_NUMBER = r"[+]?\d{9,}[^.,]*(\.0)?|0\d{5,}"
_INDEX_NAME = r"Unnamed: \d+|__index_level_\d+__"  # as pandas saves its index
_MOST_WORDS = 10


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    source: Source
    expression: str
    special: tuple[float, ...] = ()
    infinities: int = 0
    spellings: int = MAX_LEVELS + 1  # of a text
    cuts: Bins | None = None  # its owner's own

    @property
    def width(self) -> int:
        """About how many columns it has in the VIF step."""
        return 1 if self.kind == "number" else min(self.spellings - 1, MAX_LEVELS)

    def read(self, rows: Ints | None = None) -> Values:
        if self.kind == "number":
            return self.source.numbers(self.expression, rows)
        # Levels that look the same must be the same, on both sides.
        return self.source.texts(f"nfc_normalize(replace({self.expression}, chr(160), ' '))", rows)


@dataclass(frozen=True)
class _Glance:
    """What one query over a band says of a column. It spares most the slow look at spellings."""

    low: float | None = None
    high: float | None = None
    is_plain: bool = False  # every cell is blank, or a bare number with at most a decimal mark
    has_point: bool = False
    has_comma: bool = False
    shows_mark: bool = False  # in some cell where it cannot be a thousands mark
    is_padded: bool = False  # some cell has leading zeros, as account numbers do


def classify(
    source: Source, indices: Sequence[int], data: Data, as_text: frozenset[int]
) -> list[Column | Omission | InputError]:
    """Each of a band's columns as a feature, or why it is left out, which a named one never is."""
    band, named = source.around(indices[0]), isinstance(data.columns, tuple)

    def verdict(index: int, glance: _Glance, is_text: bool) -> Column | Omission | InputError:
        found: Column | Omission | InputError
        try:
            found = _classify(source, index, data, glance, named, is_text)
        except InputError as error:
            found = error
        is_numeric = isinstance(found, InputError) or getattr(found, "kind", "") == "number"
        is_codes = is_numeric and index in source.categories and not is_text
        return verdict(index, glance, True) if is_codes else found

    return [verdict(i, glance, i in as_text) for i, glance in _glance(band, indices).items()]


def _is_number_type(sql_type: str) -> bool:
    return (sql_type.isalpha() and sql_type.endswith(("INT", "INTEGER"))) or (
        sql_type.partition("(")[0] in _NUMBER_TYPES and not sql_type.endswith("]")
    )


def _glance(band: Source, indices: Sequence[int]) -> dict[int, _Glance]:
    found = dict.fromkeys(indices, _Glance())
    if typed := [i for i in indices if _is_number_type(band.types[i])]:
        ends = ", ".join(f"[min(c{i})::DOUBLE, max(c{i})::DOUBLE]" for i in typed)
        found |= zip(
            typed, starmap(_Glance, band.rows(f"SELECT {ends} FROM {band.scan}")[0]), strict=True
        )
    if texts := [i for i in indices if band.types[i] == "VARCHAR"]:
        marks, cells = ", ".join(map(literal, MISSING)), ", ".join(f"c{i}" for i in texts)
        rows = band.rows(f"""
            WITH cells AS (SELECT unnest({texts}) AS i, unnest([{cells}]) AS raw FROM {band.scan}),
            pointed AS (SELECT *, replace(raw, ',', '.') AS v FROM cells),
            parsed AS (
                SELECT *, CASE WHEN NOT contains(v, '_') THEN try_cast(v AS DOUBLE) END AS n
                FROM pointed)
            SELECT i, min(n), max(n),
                bool_and(CASE WHEN n IS NULL THEN upper(trim(raw)) IN ({marks}) END) IS NOT false,
                bool_or(contains(raw, '.')), bool_or(contains(raw, ',')),
                bool_or(CASE WHEN n IS NULL OR NOT contains(v, '.') THEN false
                    WHEN v NOT LIKE '%.___' AND NOT contains(v, ' ') THEN true
                    ELSE NOT {numbers.is_number("trim(v)", "comma")} END),
                bool_or(prefix(v, '0') AND n >= 1)
            FROM parsed GROUP BY i""")
        found |= {index: _Glance(*seen) for index, *seen in rows}
    return found


def _classify(
    source: Source, index: int, data: Data, glance: _Glance, named: bool, as_text: bool
) -> Column | Omission:
    name, sql_type, band = source.names[index], source.types[index], source.around(index)
    if not named and (not name or re.fullmatch(_INDEX_NAME, name)):
        return "unnamed"
    if index in source.unsaved:
        raise InputError(
            f"{source.title}, column {name!r} has formulas with no saved values. Open the "
            "workbook in a spreadsheet and save it, or leave the column out with --exclude."
        )
    codes = tuple(dict.fromkeys(map(float, source.declared(source.special, index))))
    text = Column(name or f"column {index + 1}", "text", band, source.cell(index, False), codes)
    if _is_number_type(sql_type) and not as_text:
        # A 32-bit 0.1 is not the 64-bit 0.1 of the other side's cut point, unless it goes by text.
        stored = f"c{index}::VARCHAR" if sql_type == "FLOAT" else f"c{index}"
        return _as_numbers(text, index, f"{stored}::DOUBLE", glance, named)
    if sql_type not in _TEXT_TYPES and not as_text:
        if sql_type.startswith(("DATE", "TIME")):
            return text if named else "date"
        if named:
            raise InputError(f"{source.title}, column {name!r} holds neither numbers nor text.")
        return "unsupported"
    # Past 15 digits, different IDs can be the same number. Leading zeros count as digits.
    is_exact = not (1e15 <= (glance.high or 0) < math.inf or glance.is_padded)
    is_exact &= "," not in "".join(source.declared(source.missing, index))  # spelt as in the file
    if glance.is_plain and is_exact and not (as_text or (glance.has_point and glance.has_comma)):
        mark: numbers.Mark = "comma" if glance.has_comma else "point"
        shown = dict.fromkeys(numbers.MARKS, 0) | {mark: int(bool(glance.shows_mark))}
        if (
            not (glance.has_point or glance.has_comma)
            or numbers.column_mark(source, index, data, shown) == mark
        ):
            pointed = f"replace(c{index}, ',', '.')" if glance.has_comma else f"c{index}"
            return _as_numbers(text, index, f"try_cast({pointed} AS DOUBLE)", glance, named)
    return _classify_spellings(source, text, index, data, named, as_text)


def _as_numbers(
    text: Column, index: int, number: str, glance: _Glance | None, named: bool
) -> Column | Omission:
    band = text.source
    blanks = [n for n in map(as_number, band.declared(band.missing, index)) if not math.isnan(n)]
    if cases := [
        f"WHEN {double(stored)} THEN {'NULL' if code in blanks else double(code)}"
        for code in (*blanks, *text.special)
        for stored in _as_stored(code, band.types[index])
        if code in blanks or stored != code
    ]:
        number = f"(CASE {number} {' '.join(cases)} ELSE {number} END)"
    column = replace(text, kind="number", expression=number)
    if glance and glance.low is not None and glance.high is not None:
        low, high = glance.low, glance.high
        is_no_id = high - low < identifiers.HUNDREDS - 1 or high % 1 or low % 1
        if math.isfinite(high - low) and (named or (is_no_id and high < identifiers.FIRST_MONTH)):
            return column
    stride = -(-band.count // LONG_ROWS)
    values = column.read(np.arange(0, band.count, stride) if stride > 1 else None)
    finite = values.finite().present()
    rows, infinities = len(finite), len(values.present()) - len(finite)
    cells = f"(SELECT {number} AS v FROM {band.scan})"
    if stride > 1:  # those were only a sample, which will do for dates
        tallies = "count(*) FILTER (isfinite(v)), count(*) FILTER (isinf(v))"
        rows, infinities = band.rows(f"SELECT {tallies} FROM {cells}")[0]
    if not named:
        days = (f"{value:.15g}" for value in finite[:: len(finite) // 50 + 1])
        in_range = len(finite) and finite.min() >= 1900_01_01 and finite.max() < 2200_01_01
        if identifiers.are_months(finite) or (in_range and dates.are_dates(days)):
            return "date"
        if stride > 1:
            is_whole = "isfinite(v) AND v = floor(v)"
            whole = band.arrays(
                f"SELECT v, count(*) FROM {cells} WHERE {is_whole} GROUP BY v ORDER BY v"
            )
        else:
            whole = list(np.unique(finite[finite == np.floor(finite)], return_counts=True))
        if identifiers.are_identifiers(whole[0], whole[1], rows):
            return "identifier"
    return replace(column, infinities=infinities)


def _as_stored(code: float, sql_type: str) -> set[float]:
    """In 32 bits -9.9 is -9.899999618..., and 99999999 is 100000000."""
    if abs(code) > 1e38 or not (sql_type == "FLOAT" or code % 1):
        return {code}
    return {code, float(np.float32(code)), float(str(np.float32(code)))}


def _classify_spellings(
    source: Source, text: Column, index: int, data: Data, named: bool, as_text: bool
) -> Column | Omission:
    band, cell = text.source, text.expression if as_text else source.cell(index)
    if not as_text and dates.are_dates(band.sample(cell)):
        return text if named else "date"
    counts = band.rows(f"""
        WITH spellings AS (SELECT c{index}, count(*) AS n FROM {band.scan} GROUP BY ALL),
        tallies AS (SELECT {cell} AS v, sum(n) AS n FROM spellings GROUP BY ALL),
        judged AS (
            SELECT n, lower(v) IN ('true', 'false') AS truth,
                {numbers.is_number("v", "point")} AS point,
                {numbers.is_number("v", "comma")} AS comma,
                regexp_full_match(v, '{_LONG_NUMBER}') AS long
            FROM tallies WHERE v IS NOT NULL)
        SELECT sum(n), count(*), sum(n) FILTER (point OR comma), count(*) FILTER (point OR comma),
            count(*) FILTER (point AND NOT comma), count(*) FILTER (comma AND NOT point),
            sum(n) FILTER (long), count(*) FILTER (long), sum(n) FILTER (truth), max(n)
        FROM judged""")[0]
    filled, distinct, numeric, distinct_numeric, point, comma, long, distinct_long, truths, most = (
        count or 0 for count in counts
    )
    if long > filled / 2 and distinct_long > 0.9 * long and not named:
        return "identifier"
    if truths == filled and not as_text:  # as a boolean column of any other format
        return replace(text, kind="number", expression=f"(lower({cell}) = 'true')::DOUBLE")
    if numeric == filled and not as_text:
        mark = numbers.column_mark(source, index, data, {"point": point, "comma": comma})
        return _as_numbers(text, index, numbers.as_number(cell, mark), None, named)
    if (numeric > filled / 2 or distinct_numeric > distinct - distinct_numeric) and not as_text:
        raise _words_among_numbers(text, cell, numeric, filled)
    is_identifier = distinct > filled / 2 or (
        distinct >= identifiers.HUNDREDS and most < filled / 100
    )
    return (
        "identifier" if is_identifier and not named else replace(text, spellings=max(distinct, 2))
    )


def _words_among_numbers(text: Column, cell: str, numeric: int, filled: int) -> InputError:
    band = text.source
    is_word = f"NOT ({numbers.is_number('v', 'point')} OR {numbers.is_number('v', 'comma')})"
    place, first = band.first(cell, is_word) or ("", "")
    distinct = (
        f"SELECT DISTINCT {cell} AS v FROM {band.scan} WHERE {is_word} AND v != {literal(first)}"
    )
    others = [
        repr(word[:60]) for (word,) in band.rows(f"{distinct} ORDER BY v LIMIT {_MOST_WORDS}")
    ]
    more = f" (nor {', '.join(others)}{', ...' * (len(others) == _MOST_WORDS)})" if others else ""
    return InputError(
        f"{band.title}, column {text.name!r}, {place}: {first[:60]!r} is not a number{more}, but "
        f"{numeric:,} of the column's {filled:,} values are. Declare such words with --missing, or "
        "read the column as text with --text."
    )
