"""What the two processes say to each other on standard input and output, one JSON line each."""

import json
from typing import TypeVar

import msgspec

from fedscreen.config.settings import Data, Party
from fedscreen.link.certificates import Credentials


class Orders(msgspec.Struct):
    """The initiator's one line. Only the bare seed of the peer's noise follows it."""

    settings: Party
    credentials: Credentials
    initiators_data: Data | None  # whose reading options a bare data file may borrow


class Event(msgspec.Struct):
    """One of the peer's lines. It fills in a note, its address, what it lacks, or its failure."""

    note: str | None = None
    address: str | None = None
    lacking: set[str] | None = None  # columns that shared settings name, and the file has not
    error: str | None = None
    exit_code: int = 0
    flags: frozenset[str] = frozenset()  # that the error offers


Said = TypeVar("Said", Orders, Event)


def line(said: Orders | Event) -> bytes:
    """By the standard library, which can spell a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(said)).encode() + b"\n"


def read(text: bytes, kind: type[Said]) -> Said:
    return msgspec.convert(json.loads(text), kind)
