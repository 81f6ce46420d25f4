"""The reports' own words, in English or Chinese. Users' text is never translated."""

import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

from fedscreen.model.settings import Language

_ENGLISH = {
    "constant": "constant",
    "iv": "low IV",
    "psi": "unstable",
    "correlation": "correlated",
    "vif": "collinear",
    "width": "no room in the VIF step",
    "vif-over": "the true VIF is above the number given",
    "keep": "kept on request",
    "exactly-collinear": "exactly collinear",
    "possible-leak": "IV above 0.5: possible leak",
    "coarse": "coarse bins",
    "small-sample": "small sample",
}


class Word(str):
    """A cell that holds one of our own words, which a report translates."""

    __slots__ = ()


class Words(str):
    """Several of them in one cell."""

    __slots__ = ()
    SEPARATOR = "; "


def say(text: str, lang: Language = "en", **values: object) -> str:
    english = _ENGLISH.get(text, text)
    return (_chinese()[english] if lang == "zh" else english).format(**values)


def localise(cell: object, lang: Language) -> object:
    if isinstance(cell, bool):
        return say("yes" if cell else "no", lang)
    if isinstance(cell, Word):
        return say(cell, lang)
    if isinstance(cell, Words):
        return Words.SEPARATOR.join(say(word, lang) for word in cell.split(Words.SEPARATOR) if word)
    return printable(cell) if isinstance(cell, str) else cell


def printable(text: str) -> str:
    """Spell out the characters that would act on a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c
        for c in text
    )


@cache
def _chinese() -> dict[str, str]:
    return tomllib.loads((files("fedscreen.report") / "zh.toml").read_text("utf-8"))
