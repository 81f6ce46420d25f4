"""The rules as one query, which DuckDB and SQLite both run.

It reads each cell in three steps, as `tables/` does, and then bins it. A user's text stands only
in quoted names and literals, and never in a comment.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import numpy as np

from fedscreen.errors import InputError
from fedscreen.jobs.export.rules import NEUTRAL, TRUTHS, Rule, Rules, telling_no_hits
from fedscreen.stats.bins import INFINITY, as_number
from fedscreen.tables import sql

_HEAD = """\
-- The weight of evidence, ln(share of bads / share of goods), of each chosen feature.
-- Put your table's name in place of "applications". The first steps only read its cells.
-- 0 is for a case that the job never counted, and NULL for text that is not a plain number.
"""
_WORDS = TRUTHS | {"INF": INFINITY, "-INF": -INFINITY}
_WIDE_DIGITS = dict(zip("０１２３４５６７８９．", "0123456789.", strict=True))


def render(rules: Rules, key: Sequence[str]) -> str:
    """It selects the `key`, and then a column for each rule."""
    names = _names_in_sql(rules)
    columns = [_Column(rule, names[rule.name]) for rule in rules.defined]
    telling = {rule.name for rule in telling_no_hits(rules.defined)}
    theirs = [column for column in columns if column.rule.name in telling]

    # A bare name that SQLite does not find is a string, so each of the table's is qualified.
    cells = [f"{sql.literal(sql.SPACES)} AS padding"]
    cells += [f"t.{_name(part)} AS {_name(f'key {part}')}" for part in key]
    cells += [f"t.{_name(column.name)} AS {column.cell}" for column in columns]
    texts = [f"{column.read_text()} AS {column.text}" for column in columns]
    numbers = [f"{c.read_number()} AS {c.number}" for c in columns if c.needs_number]
    woes = [f"{_name(f'key {part}')} AS {_name(part)}" for part in key]
    for column in columns:
        cases = list(column.cases())
        if column in theirs and column.rule.reported[-1] is not None:
            cases.insert(0, ("no_hit", NEUTRAL))
        woes.append(f"{column.woe(cases)} AS {_name(column.name)}")
    steps = {"cells": cells, "texts": ["*", *texts], "numbers": ["*", *numbers]}
    if theirs:
        is_no_hit = "\n    AND ".join(f"({column.is_blank()})" for column in theirs)
        steps["hits"] = ["*", f"{is_no_hit} AS no_hit"]

    source = "applications AS t"
    defined = []
    for step, selected in steps.items():
        defined.append(f"{step} AS ({_select(selected, source)})")
        source = step
    note = f"-- Some of the chosen features are left out. {rules.why}\n" if rules.undefined else ""
    query = f"{_HEAD}{note}WITH " + ",\n\n".join(defined) + f"\n\n{_select(woes, source)};\n"
    if "\0" in query:
        raise InputError("A name or a level holds a NUL character, which SQL cannot. Export JSON.")
    return query


class _Column:
    """One feature, under the names that the steps give it."""

    def __init__(self, rule: Rule, name: str) -> None:
        self.rule = rule
        self.name = name
        self.cell = _name(f"cell {name}")
        self.text = _name(f"text {name}")
        self.number = _name(f"number {name}")
        self.is_text = rule.feature.kind == "text"
        self.blank_numbers = [n for n in map(as_number, rule.missing) if math.isfinite(n)]

    @property
    def needs_number(self) -> bool:
        codes = self.rule.definition.special
        return bool(not self.is_text or codes or self.blank_numbers or self.rule.bins_by_number())

    def read_text(self) -> str:
        raw = f"CAST({self.cell} AS TEXT)"
        if not self.is_text:
            return f"replace(trim({raw}, padding), '%', 'E-2')"
        bare = f"""CASE WHEN {raw} LIKE '="%"' THEN substr({raw}, 3, length({raw}) - 3)
      ELSE {raw} END"""
        levels = "".join(self.rule.definition.levels)
        if self.needs_number or {*_WIDE_DIGITS, *_WIDE_DIGITS.values()}.intersection(levels):
            for wide, narrow in _WIDE_DIGITS.items():
                bare = f"replace({bare}, '{wide}', '{narrow}')"
        tidy = _case([(f"{raw} GLOB '[#-~]*[#-~]'", raw)], f"trim({bare}, padding)")
        return f"replace({tidy}, '\u00a0', ' ')"

    def read_number(self) -> str:
        """By way of text, a 32-bit 0.1 is 0.1. SQLite casts any text, so JSON must vouch for it."""
        numeral = self.text
        is_numeral = (
            f"{numeral} GLOB '[-+.0-9]*' AND {numeral} GLOB '*[0-9]'\n"
            f"      AND json_valid('1' || ltrim({numeral}, '+-'))"
        )
        words = " ".join(f"WHEN '{word}' THEN {_double(n)}" for word, n in _WORDS.items())
        cases = [
            (f"typeof({self.cell}) IN ('real', 'DOUBLE')", f"CAST({self.cell} AS DOUBLE)"),
            (is_numeral, f"CAST({numeral} AS DOUBLE)"),
        ]
        return _case(cases, f"CASE upper({self.text}) {words} END")

    def is_blank(self) -> str:
        words = [*sql.MISSING] if self.is_text else [*sql.MISSING, "-NAN"]
        for word in map(str.strip, self.rule.missing):
            word = word if self.is_text else word.replace("%", "E-2")
            # SQLite raises the case of only ASCII letters.
            words += [each.encode().upper().decode() for each in (word, word.lower(), word.upper())]
        condition = f"upper(coalesce({self.text}, '')) IN ({sql.literals(dict.fromkeys(words))})"
        if self.blank_numbers:
            condition += f" OR {self._is_among(self.blank_numbers)}"
        return condition

    def cases(self) -> Iterator[tuple[str, float | None]]:
        """Each condition with its WOE, in the order in which they are tried."""
        definition = self.rule.definition
        woes = self.rule.woes
        yield self.is_blank(), woes[-1]
        for code, woe in zip(definition.special, woes[definition.rest + 1 :], strict=False):
            is_code = self._is_among([code])
            if self.is_text and code in TRUTHS.values():
                is_code += f" AND upper({self.text}) NOT IN ({sql.literals(TRUTHS)})"
            yield is_code, woe
        is_typed = f"upper(substr(typeof({self.cell}), 1, 4)) NOT IN ('TEXT', 'VARC', 'ENUM')"
        for number, index in self.rule.bins_by_number().items():
            condition = f"{self.number} = {_double(number)} AND {is_typed}"
            yield condition, None if index is None else woes[index]
        for levels, woe in zip(self.rule.groups, woes, strict=False):
            spelt = (unicodedata.normalize(f, level) for level in levels for f in ("NFC", "NFD"))
            yield f"{self.text} IN ({sql.literals(dict.fromkeys(spelt))})", woe
        for number, woe in zip(definition.numbers, woes, strict=False):
            sign = "<=" if definition.rule == "cuts" or number <= -INFINITY else "="
            yield f"{self.number} {'>=' if number >= INFINITY else sign} {_double(number)}", woe
        rest = self.text if self.is_text else self.number
        yield f"{rest} IS NOT NULL", woes[definition.rest]

    def woe(self, cases: Iterable[tuple[str, float | None]]) -> str:
        return _case([(when, "NULL" if woe is None else _double(woe)) for when, woe in cases])

    def _is_among(self, codes: Iterable[float]) -> str:
        """A code with a fraction may have passed through 32 bits."""
        narrowed = (float(np.float32(code)) for code in codes if code % 1 and not self.is_text)
        return f"{self.number} IN ({', '.join(map(_double, dict.fromkeys([*codes, *narrowed])))})"


def _names_in_sql(rules: Rules) -> dict[str, str]:
    """SQL ignores case, so more of the vendor's names need their prefix."""
    ours = {f.name.lower() for f in rules.features.values() if f.party == "initiator"}
    names = {
        name: f"participant:{f.name}" if f.party == "participant" and name.lower() in ours else name
        for name, f in rules.features.items()
    }
    counts = Counter(name.lower() for name in names.values())
    if alike := [rule.name for rule in rules.defined if counts[names[rule.name].lower()] > 1]:
        raise InputError(
            f"{alike[0]!r} differs from another feature only in case, which SQL ignores. Rename "
            "one and run the job again, or export JSON."
        )
    return names


def _select(selected: Sequence[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(selected) + f"\nFROM {source}"


def _case(cases: Iterable[tuple[str, str]], otherwise: str = "") -> str:
    lines = [f"WHEN {when} THEN {then}" for when, then in cases]
    lines += [f"ELSE {otherwise}"] if otherwise else []
    return "CASE\n    " + "\n    ".join(lines) + "\n  END"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _double(number: float) -> str:
    """With an exponent, which keeps DuckDB from reading a decimal."""
    spelt = repr(number).removesuffix(".0")
    # SQLite can round the wrong way from nearly halfway between two doubles.
    if abs(Decimal(spelt) - Decimal(number)) > 0.48 * math.ulp(number):
        spelt = f"{number:.17g}"
    return spelt if "e" in spelt or "." not in spelt else f"{spelt}e0"
