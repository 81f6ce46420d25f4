"""Which columns are features, and whether each holds numbers or text."""

import re
from dataclasses import dataclass

from fedscreen.model.errors import InputError
from fedscreen.model.records import Kind, Omission
from fedscreen.model.settings import Data
from fedscreen.stats.bins import Values
from fedscreen.tables import dates, numbers
from fedscreen.tables.source import Source, cell

_NUMBER_TYPES = ("DOUBLE", "FLOAT", "DECIMAL", "BOOLEAN")
_TEXT_TYPES = ("VARCHAR", "UUID")
_NINE_DIGITS = 100_000_000
_FIRST_MONTH = 1900_01
_HUNDREDS = 200
_ONE_LENGTH = 0.85  # stored as numbers, a tenth of account numbers lose a leading zero
_LONG_NUMBER = r"[+]?\d{9,}[^.,]*(\.0)?"
_INDEX_NAME = r"Unnamed: \d+|__index_level_\d+__"  # as pandas saves its index


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    source: Source
    expression: str

    def read(self) -> Values:
        if self.kind == "number":
            return self.source.numbers(self.expression)
        # Levels that look the same must be the same, on both sides.
        return self.source.texts(f"nfc_normalize(replace({self.expression}, chr(160), ' '))")


def is_number_type(sql_type: str) -> bool:
    return (sql_type.isalpha() and sql_type.endswith(("INT", "INTEGER"))) or (
        sql_type.partition("(")[0] in _NUMBER_TYPES and not sql_type.endswith("]")
    )


def classify(
    source: Source, index: int, data: Data, named: bool, as_text: bool
) -> Column | Omission:
    """The column as a feature, or why it is left out, which a `named` one never is."""
    name, sql_type = source.names[index], source.types[index]
    text = Column(name, "text", source, cell(f"c{index}", data.missing))
    if not name or (re.fullmatch(_INDEX_NAME, name) and not named):
        return "unnamed"
    if is_number_type(sql_type) and not as_text:
        omission = None if named else _number_omission(source, index)
        # A 32-bit 0.1 is not the 64-bit 0.1 of the other side's cut point, unless it goes by text.
        stored = f"c{index}::VARCHAR" if sql_type == "FLOAT" else f"c{index}"
        return omission or Column(name, "number", source, f"{stored}::DOUBLE")
    if sql_type in _TEXT_TYPES or as_text:
        return _classify_text(text, index, data, named, as_text)
    if sql_type.startswith(("DATE", "TIME")):
        return text if named else "date"
    if named:
        raise InputError(f"{source.title}, column {name!r} holds {sql_type}, not numbers or text.")
    return "unsupported"


def _number_omission(source: Source, index: int) -> Omission | None:
    column = f"c{index}"
    if source.types[index] == "BOOLEAN":
        return None
    # Parquet's own statistics answer this, so most columns are not read at all.
    low, high = source.rows(f"SELECT min({column}), max({column}) FROM {source.scan}")[0]
    if high is None:
        return None
    if high < _FIRST_MONTH and (high - low < _HUNDREDS - 1 or high % 1 or low % 1):
        return None
    return _whole_number_omission(source, f"{column}::DOUBLE")


def _whole_number_omission(source: Source, number: str) -> Omission | None:
    """Dates and identifiers among numbers. An identifier stays one however often it repeats."""
    counts = source.rows(f"""
        WITH tallies AS MATERIALIZED (
            SELECT {number} AS v, count(*) AS n FROM {source.scan} WHERE isfinite(v) GROUP BY ALL),
        whole AS MATERIALIZED (
            SELECT v, n, length(v::HUGEINT::VARCHAR) AS digits FROM tallies
            WHERE v = floor(v) AND abs(v) < 1e30)
        SELECT (SELECT sum(n) FROM tallies), (SELECT count(*) FROM tallies),
            count(*), min(v), max(v),
            sum(n) FILTER (v BETWEEN {_FIRST_MONTH} AND 2199_12 AND v % 100 BETWEEN 1 AND 12),
            sum(n) FILTER (v >= {_NINE_DIGITS}), count(*) FILTER (v >= {_NINE_DIGITS}),
            mode(digits), count(*) FILTER (digits = (SELECT mode(digits) FROM whole) AND v > 0),
            count(*) FILTER (n = (SELECT mode(n) FROM whole))
        FROM whole""")[0]
    (
        filled,
        every,
        distinct,
        low,
        high,
        months,
        long,
        distinct_long,
        length,
        same_length,
        same_count,
    ) = counts
    if not distinct:
        return None
    if months == filled or (
        low >= 1900_01_01
        and high < 2200_01_01
        and dates.are_dates(
            source.sample(f"(CASE WHEN isfinite({number}) THEN {number} END)::VARCHAR")
        )
    ):
        return "date"
    # A few blanks written as 0 or -999 do not make a phone number a quantity.
    if long and long > filled / 2 and distinct_long > 0.9 * long:
        return "identifier"
    is_account = length >= 8 and same_length >= _ONE_LENGTH * distinct
    # A quantity that fills its range repeats by chance, some values more than others.
    density = distinct / (high - low + 1)
    is_serial = (density >= 0.1 and same_count >= 0.99 * distinct) or (
        density >= 0.5 and low >= 10_000
    )
    return "identifier" if distinct == every >= _HUNDREDS and (is_account or is_serial) else None


def _classify_text(
    text: Column, index: int, data: Data, named: bool, as_text: bool
) -> Column | Omission:
    source = text.source
    if not as_text and dates.are_dates(source.sample(text.expression)):
        return text if named else "date"
    counts = source.rows(f"""
        WITH spellings AS (SELECT c{index}, count(*) AS n FROM {source.scan} GROUP BY ALL),
        tallies AS (SELECT {text.expression} AS v, sum(n) AS n FROM spellings GROUP BY ALL),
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
        return Column(text.name, "number", source, f"(lower({text.expression}) = 'true')::DOUBLE")
    if numeric == filled and not as_text:
        mark = numbers.column_mark(source, index, data, {"point": point, "comma": comma})
        number = numbers.as_number(text.expression, mark)
        omission = None if named else _whole_number_omission(source, number)
        return omission or Column(text.name, "number", source, number)
    varied = distinct_numeric > distinct - distinct_numeric
    if (numeric > filled / 2 or varied) and not as_text:
        is_word = f"NOT ({numbers.is_number('v', 'point')} OR {numbers.is_number('v', 'comma')})"
        place, word = source.first(text.expression, is_word) or ("", "")
        raise InputError(
            f"{source.title}, column {text.name!r}, {place}: {word[:60]!r} is not a number, but "
            f"{numeric:,} of the column's {filled:,} values are. Declare the word with --missing, "
            "or read the column as text with --text."
        )
    is_identifier = distinct > filled / 2 or (distinct >= _HUNDREDS and most < filled / 100)
    return "identifier" if is_identifier and not named else text
