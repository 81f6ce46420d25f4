"""The participant's policy, and the guards on sample size that both sides apply."""

from collections.abc import Iterable

from fedscreen.model.errors import Cause, RefusedError, WithheldError
from fedscreen.model.limits import MAX_COLUMNS, MAX_SEALED_COLUMNS
from fedscreen.model.settings import Method, Output, Policy

SUPPORT = 30
SUPPORT_PER_COLUMN = 3
SIZE_ROWS = 300
SIZE_ROWS_PER_COLUMN = 20
CLASS_ROWS = 30

METHOD_OUTPUT: dict[Method, Output] = {
    "sealed": "vif",
    "open": "correlation",
    "regression": "regression",
}


def require_outputs(policy: Policy, needed: Iterable[Output]) -> None:
    if withheld := tuple(output for output in needed if output not in policy.allow):
        error = WithheldError(
            f"Refused a job that needs {' and '.join(map(repr, withheld))}, which this side's "
            "policy withholds. To permit it, extend allow under [policy]."
        )
        error.outputs = withheld
        raise error


def require_rows(rows: int, least: int, where: str) -> None:
    if rows < least:
        raise RefusedError(
            f"Too few rows: {where} has {rows:,}, and min_rows asks for {least:,}. "
            "Use a larger sample.",
            Cause.FEW_ROWS,
        )


def require_size(rows: int, columns: int) -> None:
    """With fewer rows, a side that learns results could solve for the other's values."""
    least = max(SIZE_ROWS, SIZE_ROWS_PER_COLUMN * columns)
    if rows < least:
        why = (
            f"{SIZE_ROWS_PER_COLUMN} for each of {columns:,} columns"
            if least > SIZE_ROWS
            else "for any VIF"
        )
        raise RefusedError(
            f"Too few rows: {rows:,} matched, and the size guard needs {least:,} ({why}). "
            "Use more rows, or fewer columns.",
            Cause.SIZE,
        )


def require_classes(bads: int, goods: int) -> None:
    if min(bads, goods) < CLASS_ROWS:
        raise RefusedError(
            f"The matched rows hold {bads:,} bad and {goods:,} good, and the label needs "
            f"{CLASS_ROWS} of each class. Use a larger sample.",
            Cause.CLASSES,
        )


def require_width(method: Method, ours: int, theirs: int) -> None:
    if method == "sealed" and ours and theirs and ours + theirs > MAX_SEALED_COLUMNS:
        raise RefusedError(
            f"The sealed method takes at most {MAX_SEALED_COLUMNS} columns, dummies included, and "
            f"this job has {ours + theirs:,}. Narrow it with --columns or --exclude, a shorter "
            "list on the participant's side, or --label with a higher --min-iv.",
            Cause.MANY_COLUMNS,
        )
    if ours > MAX_COLUMNS:
        raise RefusedError(
            f"This side has {ours:,} columns, dummies included; the limit is {MAX_COLUMNS:,}. "
            "Narrow its features.",
            Cause.MANY_COLUMNS,
        )


def support_against(their_columns: int) -> int:
    """The support that a column needs when the other side can aim that many columns at it."""
    return max(SUPPORT, SUPPORT_PER_COLUMN * their_columns)
