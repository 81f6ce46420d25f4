"""Opening a JSON file that an earlier run wrote."""

from pathlib import Path
from typing import Any

import msgspec

from fedscreen.errors import InputError, explaining


class _Stored(msgspec.Struct):
    format: int = 1


def load(path: Path, kind: Any, newest: int, what: str) -> Any:
    """The file as this type. `newest` is the latest format known, and `what` names the type."""
    with explaining():
        document = path.read_bytes()
    try:
        if msgspec.json.decode(document, type=_Stored).format > newest:
            raise InputError(f"{path} comes from a later release. Upgrade fedscreen to open it.")
        return msgspec.json.decode(document, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not {what} of fedscreen: {error}.") from None
