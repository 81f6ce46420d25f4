"""The form of a key's part, which is all that the other side is told of it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, cast, get_args

from fedscreen.tables.months import MonthForm

Hex = Literal["hex", "HEX", "0xhex", "0xHEX"]
Alphabet = Literal["digits", "text", "date", Hex, MonthForm]
Shape = tuple[int, Alphabet]  # a part's usual length and alphabet
MD5, HALF_MD5 = 32, 16  # some databases keep only the middle characters


def usual(sample: Sequence[str]) -> Shape:
    lengths, alphabets = Counter(map(len, sample)), Counter(map(_alphabet, sample))
    return lengths.most_common(1)[0][0], alphabets.most_common(1)[0][0]


def is_date(shape: Shape) -> bool:
    return shape[1] in ("date", *get_args(MonthForm))


def month_form(shape: Shape | None) -> MonthForm:
    return cast(MonthForm, shape[1]) if shape else "month-start"


def hex_digits(shape: Shape) -> int:
    """Zero if it is no digest."""
    return shape[0] - 2 * shape[1].startswith("0x") if shape[1] in get_args(Hex) else 0


def can_respell(own: Shape, other: Shape, months: Mapping[str, int] | None) -> bool:
    """Whether a part, which may have been cut to `months`, can take another shape."""
    if own == other or months is not None:
        return own != other and other[1] in get_args(MonthForm)
    digits = hex_digits(own), hex_digits(other)
    return digits[0] == digits[1] > 0 or digits == (MD5, HALF_MD5)


def respelt_digest(text: str, shape: Shape) -> str:
    digits = text.removeprefix("0x")
    if (len(digits), hex_digits(shape)) == (MD5, HALF_MD5):
        digits = digits[8:24]
    digits = digits.upper() if shape[1].endswith("HEX") else digits.lower()
    return f"0x{digits}" if shape[1].startswith("0x") else digits


def _alphabet(text: str) -> Alphabet:
    found = re.fullmatch("(0x)?([0-9a-fA-F]{16,})", text)
    if text.isdigit() or not found:
        return "digits" if text.isdigit() else "text"
    if found[1]:
        return "0xHEX" if found[2].isupper() else "0xhex"
    return "HEX" if text.isupper() and len(text) < MD5 else "hex"  # longer ones are read as lower
