"""The reports' own words, in English or Chinese. Users' text is never translated.

A phrase is written with "the participant", as in the manual. `say` puts its name there.
"""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

from fedscreen.config.settings import Language
from fedscreen.results.notes import NOTES, Note

# The codes that a result stores for reasons and marks. Any other phrase is its own English.
_ENGLISH = {
    "constant": "constant",
    "iv": "low IV",
    "noise": "no better than noise",
    "psi": "unstable",
    "coverage": "coverage fell",
    "reversed": "reversed in a period",
    "needs-new-job": "its VIF needs a new job",
    "correlation": "correlated",
    "vif": "collinear",
    "no-gain": "no gain beyond chance",
    "little-gain": "adds little to the shortlist",
    "support": "too few rows to try",
    "width": "no room in the VIF step",
    "vif-over": "the true VIF is above the number given",
    "keep": "kept on request",
    "exactly-collinear": "exactly collinear",
    "possible-leak": "possible leak: it tells the outcome too well",
    "coarse": "coarse bins",
    "small-sample": "small sample",
    "initiator": "you",
}
# For the phrases that the manual and the audit log share with the reports.
_READER = {"the initiator": "your side", "The initiator": "Your side", "an initiator": "a lender"}
_PARTICIPANT = re.compile(r"([Tt]he )?participant|参与方")
MOST_NAMED = 8  # in one sentence


class Word(str):
    """A cell that holds one of our own words, which a report translates."""

    __slots__ = ()


class Words(str):
    """Several of them in one cell."""

    __slots__ = ()
    SEPARATOR = "; "

    @classmethod
    def of(cls, *words: str) -> "Words":
        return cls(cls.SEPARATOR.join(filter(None, words)))


@dataclass(frozen=True)
class Voice:
    """The language of a report, and what it calls the participant."""

    lang: Language = "en"
    peer: str | None = None  # its name
    role: Literal["vendor", "partner"] = "vendor"  # for want of a name


PLAIN = Voice()


class Phrase(str):
    """A cell that is a sentence with figures in it. As text, it is the English."""

    tell: Callable[[Voice], str]

    def __new__(cls, tell: Callable[[Voice], str]) -> "Phrase":
        phrase = super().__new__(cls, tell(PLAIN))
        phrase.tell = tell
        return phrase


def say(text: str, voice: Voice = PLAIN, **values: object) -> str:
    """One of our phrases, or a code for one, with `values` in its gaps."""
    return _phrase(text, voice).format(**values, peer=printable(voice.peer or ""))


@lru_cache(maxsize=1024)
def _phrase(text: str, voice: Voice) -> str:
    english = _ENGLISH.get(text, text)
    phrase = _chinese()[english] if voice.lang == "zh" else english
    for third_person, second in _READER.items():
        phrase = phrase.replace(third_person, second)
    role = _chinese()[voice.role] if voice.lang == "zh" else voice.role
    return _PARTICIPANT.sub("{peer}" if voice.peer else rf"\1{role}", phrase)


def listed(names: Iterable[str]) -> str:
    """Users' names for a sentence, which has room for only the first few."""
    every = list(map(printable, names))
    more = len(every) - MOST_NAMED
    return ", ".join(every[:MOST_NAMED]) + (f" (+{more})" if more > 0 else "")


def notes_cell(notes: Sequence[Note]) -> Phrase:
    """The notes on how a file was read, as one cell."""

    def tell(voice: Voice) -> str:
        return " ".join(printable(say(NOTES[n.code], voice, **n.arguments)) for n in notes)

    return Phrase(tell)


def joined(voice: Voice, *sentences: str) -> str:
    return (" " if voice.lang == "en" else "").join(sentences)


def localise(cell: object, voice: Voice) -> object:
    """A table's cell in this voice. Users' text is only made printable, and numbers stay."""
    if isinstance(cell, bool):
        return say("yes" if cell else "no", voice)
    if not isinstance(cell, str):
        return cell
    if isinstance(cell, Word):
        return say(cell, voice)
    if isinstance(cell, Phrase):
        return cell.tell(voice)
    if isinstance(cell, Words):
        return Words.SEPARATOR.join(
            say(word, voice) for word in cell.split(Words.SEPARATOR) if word
        )
    return printable(cell)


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
