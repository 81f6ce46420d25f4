"""The type of what only one party has.

Both parties run the same lines of a protocol. In its signatures,

    Shared         is a secret that neither party knows, of which each holds a share;
    Private[T]     is a T on its owner's side, and None on the other's;
    a plain value  is public, and the same on both sides.

Each side also has its own `RowOrder`, `Matrix` and `BinSummer`, and its own keys in a `Layout`. Of
those only the sizes are public.

The owner is the initiator, unless the function says otherwise. What opens to the initiator alone
comes back as `Private` too, so the type checker refuses code that reads it on both sides.

For a private record, `ours and ours.field` is that field for the owner and None for the other.
The record's class is marked `@final`, which tells the type checker that it is never false. Arrays
have no truth value, so they go through `derived`. No shape of a message may depend on a private
value.
"""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")
Private: TypeAlias = T | None


def derived(value: Private[T], function: Callable[[T], U]) -> Private[U]:
    """The function of a private value, which is private to the same party."""
    return None if value is None else function(value)


def owned(value: Private[T]) -> T:
    """The value itself, in code that only its owner runs."""
    if value is None:
        raise ValueError("this value is the other party's")
    return value
