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
    (high,) = source.rows(f"SELECT max({column}) FROM {source.scan}")[0]
    if high is None or high < 1900_01_01:
        return None
    column = f"(CASE WHEN isfinite({column}::DOUBLE) THEN {column} END)"  # NaN sorts as huge
    low, high = source.rows(f"SELECT min({column}), max({column}) FROM {source.scan}")[0]
    if high is None or high < 1900_01_01:
        return None
    if (
        low >= 1900_01_01
        and high < 2200_01_01
        and dates.are_dates(source.sample(f"{column}::VARCHAR"))
    ):
        return "date"
    long = f"CASE WHEN {column} >= {_NINE_DIGITS} AND {column} = floor({column}) THEN {column} END"
    filled, whole, distinct = source.rows(
        f"SELECT count({column}), count({long}), count(DISTINCT {long}) FROM {source.scan}"
    )[0]
    # A few blanks written as 0 or -999 do not make a phone number a quantity.
    return "identifier" if whole > filled / 2 and distinct > 0.9 * whole else None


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
            sum(n) FILTER (long), count(*) FILTER (long), sum(n) FILTER (truth)
        FROM judged""")[0]
    filled, distinct, numeric, distinct_numeric, point, comma, long, distinct_long, truths = (
        count or 0 for count in counts
    )
    if long > filled / 2 and distinct_long > 0.9 * long and not named:
        return "identifier"
    if truths == filled and not as_text:  # as a boolean column of any other format
        return Column(text.name, "number", source, f"(lower({text.expression}) = 'true')::DOUBLE")
    if numeric == filled and not as_text:
        mark = numbers.column_mark(source, index, data, {"point": point, "comma": comma})
        return Column(text.name, "number", source, numbers.as_number(text.expression, mark))
    varied = distinct_numeric > distinct - distinct_numeric
    if (numeric > filled / 2 or varied) and not as_text:
        is_word = f"NOT ({numbers.is_number('v', 'point')} OR {numbers.is_number('v', 'comma')})"
        place, word = source.first(text.expression, is_word) or ("", "")
        raise InputError(
            f"{source.title}, column {text.name!r}, {place}: {word[:60]!r} is not a number, but "
            f"{numeric:,} of the column's {filled:,} values are. Declare the word with --missing, "
            "or read the column as text with --text."
        )
    return "identifier" if distinct > filled / 2 and not named else text
