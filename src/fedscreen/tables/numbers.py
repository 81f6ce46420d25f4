"""Numbers as people spell them: 1,234.5 and 1.234,5, 12%, $40, (7), 7-."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from fedscreen.config.settings import Data
from fedscreen.tables import sql
from fedscreen.tables.source import Source

Mark = Literal["point", "comma"]
# Under each decimal mark: its character, and that of thousands.
MARKS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


def is_number(text: str, mark: Mark) -> str:
    """SQL: whether the text is a number with this decimal mark."""
    decimal, thousands = MARKS[mark]
    group = f"[{thousands} '’\u00a0\u202f]"
    # Bare, or in groups of three, or in India's groups of two and then three.
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    amount = rf"([$€£¥￥] ?)?{digits}[ \xa0]?[%€]?"
    pattern = rf"'?[-+−]?{amount}|{digits}-|\({amount}\)|[$€£¥￥]-{digits}|[-+]?(?i:inf|infinity)"
    return f"regexp_full_match({text}, {sql.literal(pattern)})"


def as_number(text: str, mark: Mark) -> str:
    """SQL: the value of text that passes `is_number`."""
    dropped = sql.literal(f"[^-+−(0-9eE{MARKS[mark][0]}]")
    bare = f"translate(regexp_replace({text}, {dropped}, '', 'g'), '−(,', '--.')"
    bare = rf"regexp_replace({bare}, '(.*)-$', '-\1')"
    # An exponent gives 12.3% exactly the value of 0.123, where a division would not.
    percent = f"coalesce(try_cast({bare} || 'e-2' AS DOUBLE), try_cast({bare} AS DOUBLE) / 100)"
    # Where the comma is decimal, a point must fail the quick cast.
    pointed = text if mark == "point" else f"translate({text}, ',.', '.x')"
    fancy = f"CASE WHEN contains({text}, '%') THEN {percent} ELSE try_cast({bare} AS DOUBLE) END"
    return f"coalesce(try_cast({pointed} AS DOUBLE), {fancy})"


def _fits_only(text: str, mark: Mark) -> str:
    """SQL: whether the text is a number with this decimal mark, and not with the other."""
    other: Mark = "comma" if mark == "point" else "point"
    return f"({is_number(text, mark)} AND NOT {is_number(text, other)})"


@lru_cache(maxsize=2)
def _marks_shown(source: Source) -> list[Mark]:
    """The decimal marks that some cell of the file fits, and not the other."""

    def shows(band: Source, mark: Mark) -> bool:
        texts = sql.columns(i for i in band.bands[0].columns if source.types[i] == "VARCHAR")
        # Without a comma, only several points show that they are not decimal ones.
        hint = "raw LIKE '%,%' OR raw LIKE " + ("'%.%'" if mark == "point" else "'%.%.%'")
        raw = f"FROM (SELECT unnest([{texts}]) AS raw FROM {band.scan}) WHERE {hint}"
        cells = f"FROM (SELECT {sql.cell('raw', ())} AS v {raw})"
        return bool(texts and band.rows(f"{cells} WHERE {_fits_only('v', mark)} LIMIT 1"))

    bands = [replace(source, bands=(band,)) for band in source.bands]
    return [mark for mark in MARKS if any(shows(band, mark) for band in bands)]


def column_mark(source: Source, index: int, data: Data, shown: Mapping[Mark, int]) -> Mark:
    """The decimal mark of a number column, given how many cells fit only one or the other."""
    band = source.around(index)
    text = source.cell(index)
    mark = data.decimal or max(shown, key=lambda mark: shown[mark])
    other: Mark = "comma" if mark == "point" else "point"
    if shown[other] and (found := band.first(text, _fits_only("v", other))):
        message = (
            f"{found[1]!r} does not fit the decimal {mark} of the rest. "
            "Mend the cell, check --decimal, or read the column as text with --text."
        )
        raise band.fault(index, found[0], message, "--decimal", "--text")
    if data.decimal or shown[mark]:
        return mark
    # Every cell fits both marks, as 7 and 1.234 do. The rest of the file may settle it.
    found = band.first(text, "regexp_matches(v, '[.,]')")
    if found is None:
        return "point"
    if len(marks := _marks_shown(source)) == 1:
        return marks[0]
    if marks or source.has_semicolons or band.first(text, "contains(v, ',')"):
        message = (
            f"{found[1]!r} could hold a thousands mark or a decimal mark. "
            "Say which mark is the decimal one with --decimal point or --decimal comma."
        )
        raise band.fault(index, found[0], message, "--decimal")
    return "point"
