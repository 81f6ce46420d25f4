"""What a result says of the file that was read."""

import msgspec


class Input(msgspec.Struct):
    name: str
    sha256: str
    rows: int
    blank_ids: int = 0
    blank_labels: int = 0
    repeated_ids: int = 0
    notes: list[str] = []
