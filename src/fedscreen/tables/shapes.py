"""The form of a key's part, which is all that the other side is told of it."""

import calendar
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, get_args

Hex = Literal["hex", "HEX", "0xhex", "0xHEX"]
MonthForm = Literal["month", "month-start", "month-end"]  # 202401, 20240101 or 20240131
Alphabet = Literal["digits", "text", "date", Hex, MonthForm]
Shape = tuple[int, Alphabet]  # a part's usual length and alphabet
MD5 = 32  # hex digits
HALF_MD5 = 16  # the middle ones, which are all that some databases keep


def usual(sample: Sequence[str]) -> Shape:
    length = Counter(map(len, sample)).most_common(1)[0][0]
    return length, Counter(map(_alphabet, sample)).most_common(1)[0][0]


def is_date(shape: Shape) -> bool:
    return shape[1] in ("date", *get_args(MonthForm))


def hex_digits(shape: Shape) -> int:
    """Zero if it is no digest."""
    length, alphabet = shape
    if alphabet not in get_args(Hex):
        return 0
    return length - len("0x") if alphabet.startswith("0x") else length


def can_respell(own: Shape, other: Shape, is_cut_to_months: bool) -> bool:
    """Whether a part can be written in the other side's shape."""
    if is_cut_to_months:
        return other[1] in get_args(MonthForm)
    digits = hex_digits(own), hex_digits(other)
    return digits[0] == digits[1] > 0 or digits == (MD5, HALF_MD5)


def spelt_digest(text: str, shape: Shape) -> str:
    digits = text.removeprefix("0x")
    if (len(digits), hex_digits(shape)) == (MD5, HALF_MD5):
        digits = digits[8:24]
    digits = digits.upper() if shape[1].endswith("HEX") else digits.lower()
    return f"0x{digits}" if shape[1].startswith("0x") else digits


def spelt_month(year: int, month: int, form: Alphabet) -> str:
    last = calendar.monthrange(year, month)[1]
    return f"{year}{month:02}" + {"month": "", "month-start": "01", "month-end": str(last)}[form]


def month_form(keys: Collection[str]) -> MonthForm | None:
    """The form in which all these keys spell a month, if there is one."""
    forms: tuple[MonthForm, ...] = get_args(MonthForm)
    if keys and all(re.fullmatch(r"(19|2[01])\d\d(0[1-9]|1[0-2])(\d\d)?", key) for key in keys):
        for form in forms:
            if all(key == spelt_month(int(key[:4]), int(key[4:6]), form) for key in keys):
                return form
    return None


def _alphabet(text: str) -> Alphabet:
    found = re.fullmatch("(0x)?([0-9a-fA-F]{16,})", text)
    if text.isdigit() or not found:
        return "digits" if text.isdigit() else "text"
    if found[1]:
        return "0xHEX" if found[2].isupper() else "0xhex"
    return "HEX" if text.isupper() and len(text) < MD5 else "hex"  # longer ones are read as lower
