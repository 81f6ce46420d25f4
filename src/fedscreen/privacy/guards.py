"""The guards that jobs apply as they go, which no flag can turn off."""

from fedscreen.config.settings import Policy
from fedscreen.errors import Cause, RefusedError
from fedscreen.privacy.disclosure import ScreenDisclosure

SUPPORT = 30  # rows off its commonest value in a column, or a flag's carriers could be named
SUPPORT_PER_COLUMN = 3  # and so many for each column that the other side can aim at it
SIZE_ROWS = 300  # in the match
SIZE_ROWS_PER_COLUMN = 20  # of a side that learns results, or it could solve for a whole column
CLASS_ROWS = 30  # goods, and bads
SMALL_CELL = 10  # a bin or a level needs so many rows to be named


def require_rows(rows: int, least: int, where: str) -> None:
    if rows < least:
        raise RefusedError(
            f"Too few rows: {where} has {rows:,}, and min_rows asks for {least:,}. "
            "Use a larger sample.",
            Cause.FEW_ROWS,
        )


def require_size(rows: int, columns: int, where: str) -> None:
    """With fewer rows, a side that learns results could solve for the other's values."""
    least = max(SIZE_ROWS, SIZE_ROWS_PER_COLUMN * columns)
    if rows < least:
        why = (
            f"{SIZE_ROWS_PER_COLUMN} for each of {columns:,} columns). Use more rows or fewer "
            "columns, or give a --label, so that the strongest go in."
            if least > SIZE_ROWS
            else "for any VIF). Use more rows."
        )
        raise RefusedError(
            f"Too few rows: {where} has {rows:,}, and the size guard needs {least:,} ({why}",
            Cause.SIZE,
        )


def require_sample(rows: int, policy: Policy, where: str) -> None:
    """Enough rows for `screen`, whatever its columns."""
    require_rows(rows, policy.min_rows, where)
    require_size(rows, 0, where)


def require_classes(bads: int, goods: int, where: str) -> None:
    if min(bads, goods) < CLASS_ROWS:
        raise RefusedError(
            f"Too few rows: {where} has {bads:,} bad and {goods:,} good, and the label needs "
            f"{CLASS_ROWS} of each class. Use a larger sample.",
            Cause.CLASSES,
        )


def require_permitted(disclosure: ScreenDisclosure, policy: Policy) -> None:
    """The initiator's own policy binds its analysts."""
    for name, cause in disclosure.choices.items():
        if name in policy.never:
            raise RefusedError(
                f"This side's policy lists {name!r} under never, which forbids {cause}.",
            )


def support_against(their_columns: int) -> int:
    """The support that a column needs when the other side can aim that many columns at it."""
    return max(SUPPORT, SUPPORT_PER_COLUMN * their_columns)
