"""Why few IDs matched, as far as the shapes of the two keys can say."""

from collections.abc import Sequence
from typing import get_args

from fedscreen.tables.keys import Keys, Shape
from fedscreen.tables.months import MonthForm

_DIGESTS = {32: ("MD5 digests", "md5"), 64: ("SHA-256 or SM3 digests", "sha256 or sm3")}
_UNITS = {"digits": "digits", "hex": "hex characters", "text": "characters"}
_DATES = {
    "date": "dates on many days of the month",
    "month-start": "months, or their first days",
    "month-end": "the last days of months",
    "month": "months like 202401",
}


def explain(keys: Keys, theirs: Sequence[Shape]) -> str:
    if found := difference(keys, theirs):
        return found
    hashing = ", hashed by the same algorithm and salt" if any(map(_is_digest, keys.shapes)) else ""
    return (
        "The two sides' IDs look alike. If more should match, check that both hold the same kind "
        f"of ID{hashing}."
    )


def difference(keys: Keys, theirs: Sequence[Shape]) -> str | None:
    """Of the part that is most likely at fault: one that holds dates, or else the first."""
    unlike = [
        part for part in zip(keys.names, keys.shapes, theirs, strict=False) if part[1] != part[2]
    ]
    if not unlike:
        return None
    name, own, other = min(unlike, key=lambda part: part[1][1] not in _DATES)
    subject = "This side's IDs" if len(theirs) == 1 else f"In the key's part {name!r}, this side's"
    return (
        f"{subject} are usually {_describe(own)}, and the other side's {_describe(other)}. "
        + _advice(name, own, other)
    )


def _advice(name: str, own: Shape, other: Shape) -> str:
    if own[1] in _DATES and other[1] in get_args(MonthForm):
        return (
            f"To meet monthly snapshots, give --key-month {name}, or {name}:1 for the month before."
        )
    if own[1] in _DATES and other[1] == "date":
        return "The other side can cut its dates to months, with --key-month or key_month."
    if _is_digest(other) and not _is_digest(own):
        return f"Hash the plain IDs here with --id-hash {_DIGESTS[other[0]][1]}."
    if _is_digest(own) and not _is_digest(other):
        return f"The other side can hash its own with --id-hash {_DIGESTS[own[0]][1]}."
    return "Agree on one form: check leading zeros, prefixes and column order."


def _is_digest(shape: Shape) -> bool:
    return shape[1] == "hex" and shape[0] in _DIGESTS


def _describe(shape: Shape) -> str:
    if _is_digest(shape):
        return _DIGESTS[shape[0]][0]
    return _DATES.get(shape[1]) or f"{shape[0]} {_UNITS[shape[1]]}"
