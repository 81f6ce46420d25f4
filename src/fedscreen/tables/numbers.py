"""Numbers as people spell them: 1,234.5 and 1.234,5, 12%, $40, (7), 7-."""

from typing import Literal

from fedscreen.model.errors import InputError
from fedscreen.model.settings import Data
from fedscreen.tables.source import Source, cell, literal

Mark = Literal["point", "comma"]
_MARKS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_SAMPLE_ROWS = 5000


def is_number(text: str, mark: Mark) -> str:
    """SQL: whether the text is a number with this decimal mark."""
    decimal, thousands = _MARKS[mark]
    group = f"[{thousands} '’\u00a0\u202f]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    amount = rf"([$€£¥￥] ?)?{digits}[ \xa0]?[%€]?"
    pattern = rf"'?[-+−]?{amount}|{digits}-|\({amount}\)|[$€£¥￥]-{digits}|[-+]?(?i:inf|infinity)"
    return f"regexp_full_match({text}, {literal(pattern)})"


def as_number(text: str, mark: Mark) -> str:
    """SQL: the value of text that passes `is_number`."""
    kept = literal(f"[^-+−(0-9eE{_MARKS[mark][0]}]")
    bare = f"translate(regexp_replace({text}, {kept}, '', 'g'), '−(,', '--.')"
    bare = rf"regexp_replace({bare}, '(.*)-$', '-\1')"
    # An exponent gives 12.3% exactly the value of 0.123, where a division would not.
    percent = f"coalesce(try_cast({bare} || 'e-2' AS DOUBLE), try_cast({bare} AS DOUBLE) / 100)"
    plain = (
        f"try_cast({text} AS DOUBLE)"
        if mark == "point"
        else f"try_cast(translate({text}, ',.', '.x') AS DOUBLE)"
    )
    fancy = f"CASE WHEN contains({text}, '%') THEN {percent} ELSE try_cast({bare} AS DOUBLE) END"
    return f"coalesce({plain}, {fancy})"


def only(text: str, mark: Mark) -> str:
    """SQL: whether the text is a number with this decimal mark, and not with the other."""
    other: Mark = "comma" if mark == "point" else "point"
    return f"({is_number(text, mark)} AND NOT {is_number(text, other)})"


def file_mark(source: Source, data: Data) -> Mark | None:
    """The decimal mark that the first rows show, if they show just one."""
    head = f"(FROM {source.scan} LIMIT {_SAMPLE_ROWS})"
    texts = ", ".join(f"c{i}" for i, kind in enumerate(source.types) if kind == "VARCHAR")
    spellings = f"SELECT DISTINCT unnest([{texts}]) AS raw FROM {head}"
    cells = f"(SELECT {cell('raw', data.missing)} AS v FROM ({spellings}))"
    point, comma = source.rows(
        f"SELECT bool_or({only('v', 'point')}), bool_or({only('v', 'comma')}) FROM {cells}"
    )[0]
    fractions = [
        f"bool_or(c{i} % 1 != 0)" for i, kind in enumerate(source.types) if kind == "DOUBLE"
    ]
    if source.has_lines and fractions:
        point = point or any(source.rows(f"SELECT {', '.join(fractions[:50])} FROM {head}")[0])
    return None if bool(point) == bool(comma) else "point" if point else "comma"


def column_mark(source: Source, index: int, data: Data, shown: dict[Mark, int]) -> Mark:
    """The decimal mark of a number column, given how many cells fit only one or the other."""
    text, column = (
        cell(f"c{index}", data.missing),
        f"{source.title}, column {source.names[index]!r}",
    )
    mark = data.decimal or max(shown, key=lambda mark: shown[mark])
    other: Mark = "comma" if mark == "point" else "point"
    if shown[other] and (found := source.first(text, only("v", other))):
        raise InputError(
            f"{column}, {found[0]}: {found[1]!r} does not fit the decimal {mark} of the rest. "
            "Mend the cell, check --decimal, or read the column as text with --text."
        )
    if data.decimal or shown[mark]:
        return mark
    found = source.first(text, "regexp_matches(v, '[.,]')")
    if found is None:
        return "point"
    if settled := file_mark(source, data):
        return settled
    if source.semicolons or source.first(text, "contains(v, ',')"):
        raise InputError(
            f"{column}, {found[0]}: {found[1]!r} could hold a thousands mark or a decimal mark. "
            "Say which mark is the decimal one with --decimal point or --decimal comma."
        )
    return "point"
