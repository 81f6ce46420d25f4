"""Why few IDs matched, as far as the shapes of the two keys can say."""

from collections.abc import Sequence
from typing import get_args

from fedscreen.tables.keys import Keys
from fedscreen.tables.shapes import HALF_MD5, MonthForm, Shape, hex_digits

_DIGESTS = {
    16: ("16 hex characters, as in the middle of an MD5 digest", "md5"),
    32: ("MD5 digests", "md5"),
    64: ("SHA-256 or SM3 digests", "sha256 or sm3"),
}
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
    hashings = [
        (f"{part}=" if theirs[1:] else "") + _DIGESTS[hex_digits(shape)][1]
        for part, shape in zip(keys.names, theirs, strict=False)
        if _is_digest(shape)
    ]
    advice = _advice(name, own, other, ",".join(hashings))
    return (
        f"{subject} are usually {_describe(own)}, and the other side's {_describe(other)}. {advice}"
    )


def _advice(name: str, own: Shape, other: Shape, hashings: str) -> str:
    """`hashings` would hash the parts that the other side has hashed."""
    if own[1] in _DATES and other[1] in get_args(MonthForm):
        return (
            f"To meet monthly snapshots, give --key-month {name}, or {name}:1 for the month before."
        )
    if own[1] in _DATES and other[1] == "date":
        return "The other side can cut its dates to months, with --key-month or key_month."
    if hex_digits(own) == HALF_MD5:
        return "If these are from digests, the other side must supply the same 16 characters."
    if _is_digest(own) != _is_digest(other) and hashings:
        return f"To hash here just what the other side has hashed, give --id-hash {hashings}."
    if _is_digest(own) and not _is_digest(other):
        return f"The other side can hash its own with --id-hash {_DIGESTS[hex_digits(own)][1]}."
    return "Agree on one form: check leading zeros, prefixes and column order."


def _is_digest(shape: Shape) -> bool:
    return hex_digits(shape) in _DIGESTS


def _describe(shape: Shape) -> str:
    if _is_digest(shape):
        return _DIGESTS[hex_digits(shape)][0]
    return (
        _DATES.get(shape[1]) or f"{shape[0]} {'digits' if shape[1] == 'digits' else 'characters'}"
    )
