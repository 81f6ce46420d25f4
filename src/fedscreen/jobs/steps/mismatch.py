"""Why no ID matched, as far as the shapes of the two keys can say."""

from collections.abc import Sequence

from fedscreen.tables.keys import Alphabet

Shape = tuple[int, Alphabet]
_DIGESTS = {32: ("MD5 digests", "md5"), 64: ("SHA-256 or SM3 digests", "sha256 or sm3")}
_UNITS = {"digits": "digits", "hex": "hex characters", "text": "characters"}


def explain(ours: Sequence[Shape], theirs: Sequence[Shape]) -> str:
    for own, other in zip(ours, theirs, strict=False):
        if own == other:
            continue
        contrast = (
            f"This side's IDs are usually {_describe(own)}, "
            f"and the other side's {_describe(other)}."
        )
        if _is_digest(other) and not _is_digest(own):
            return f"{contrast} Hash the plain IDs here with --id-hash {_DIGESTS[other[0]][1]}."
        if _is_digest(own) and not _is_digest(other):
            return (
                f"{contrast} The other side can hash its own with --id-hash {_DIGESTS[own[0]][1]}."
            )
        return f"{contrast} Agree on one form: check leading zeros, prefixes and column order."
    hashing = ", hashed by the same algorithm and salt" if any(map(_is_digest, ours)) else ""
    return f"The two sides' IDs look alike. Check that both hold the same kind of ID{hashing}."


def _is_digest(shape: Shape) -> bool:
    return shape[1] == "hex" and shape[0] in _DIGESTS


def _describe(shape: Shape) -> str:
    if _is_digest(shape):
        return _DIGESTS[shape[0]][0]
    return "dates" if shape[1] == "date" else f"{shape[0]} {_UNITS[shape[1]]}"
