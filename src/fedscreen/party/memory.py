"""The initiator's sketches of earlier jobs: a line of JSON each, beside the audit log."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fedscreen.crypto.randomness import derive
from fedscreen.model.errors import InputError
from fedscreen.party import audit

FORMAT = 1
NAME = "job-sketches.jsonl"


class _Entry(msgspec.Struct):
    format: int
    when: str
    partner: str
    sketches: dict[str, bytes]


@dataclass(frozen=True)
class SketchFile:
    path: Path | None  # None in a rehearsal, whose partner is new every time
    key: bytes

    @classmethod
    def beside(cls, audit_log: str | None, key: bytes | None) -> "SketchFile":
        if audit_log is None or key is None:
            return cls(None, bytes(32))
        path = Path(audit_log).with_name(NAME)
        path.touch(0o600)
        return cls(path, key)

    @property
    def _partner(self) -> str:
        return derive(self.key, "partner's name")[:8].hex()

    def recall(self, scope: str) -> list[bytes]:
        lines = self.path.read_bytes() if self.path else b""
        try:
            entries = msgspec.json.Decoder(_Entry).decode_lines(lines)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.path} is damaged ({error}), so a near repeat of an earlier job could not "
                "be told. Restore it, or remove the damaged line."
            ) from None
        return [e.sketches.get(scope, b"") for e in entries if e.partner == self._partner]

    def remember(self, sketches: Mapping[str, bytes]) -> None:
        entry = _Entry(FORMAT, audit.now(), self._partner, dict(sketches))
        audit.append(self.path, msgspec.json.encode(entry) + b"\n")
