"""What the two processes say to each other on standard input and output, one JSON line each."""

import msgspec

from fedscreen.link.certificates import Credentials
from fedscreen.model.settings import Party


class Orders(msgspec.Struct):
    settings: Party
    credentials: Credentials


class Event(msgspec.Struct):
    note: str | None = None
    address: str | None = None
    error: str | None = None
    exit_code: int = 0
