"""What the Python API returns."""

import html
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.model.errors import InputError, explaining
from fedscreen.model.records import FORMAT, Screening, Stability, qualified_names
from fedscreen.model.settings import Language
from fedscreen.report import contents, files, verdict
from fedscreen.report.table import Table
from fedscreen.report.upgrade import upgrade


class _Stored(msgspec.Struct):
    format: int = FORMAT


class Result:
    """A finished job. `record` has everything in result.json, as typed fields."""

    def __init__(self, record: Screening | Stability) -> None:
        self.record = record

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        """Open a result.json, or the folder that holds one."""
        path = Path(path, "result.json") if Path(path).is_dir() else path
        with explaining():
            document = Path(path).read_bytes()
        try:
            if msgspec.json.decode(document, type=_Stored).format > FORMAT:
                raise InputError(
                    f"{path} comes from a later release. Upgrade fedscreen to open it."
                )
            record = msgspec.json.decode(document, type=Screening | Stability)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is not a result of fedscreen: {error}.") from None
        upgrade(record)
        return cls(record)

    @property
    def selected(self) -> list[str]:
        """The kept features of `screen`, or those that `stability` found stable overall."""
        if isinstance(self.record, Stability):
            return [drift.name for drift in self.record.features if drift.band == "stable"]
        features = self.record.features
        names = qualified_names([(f.name, f.party) for f in features])
        return [name for name, f in zip(names, features, strict=True) if f.kept]

    @cached_property
    def tables(self) -> dict[str, Table]:
        return contents.of(self.record)

    @property
    def features(self) -> Table:
        return self.tables["features"]

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.record))
        return content

    def save(self, folder: str | os.PathLike[str], lang: Language | None = None) -> None:
        """Write result.json, report.html and report.xlsx."""
        files.write(
            Path(folder), self.record, lang or self.record.settings.get("job", {}).get("lang", "en")
        )

    def __repr__(self) -> str:
        return f"<Result: {' '.join(verdict.sentences(self.record))}>"

    def _repr_html_(self) -> str:
        headline, *rest = map(html.escape, verdict.sentences(self.record))
        table = self.features.select(*self.features.columns)
        return f"<p><b>{headline}</b> {' '.join(rest)}</p>{table._repr_html_()}"
