"""What the Python API returns."""

import html
import os
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import msgspec

from fedscreen.config.keywords import with_settings
from fedscreen.config.settings import Language, Role
from fedscreen.errors import InputError
from fedscreen.report import files
from fedscreen.report.jobs import report_of, sentences
from fedscreen.report.table import Table
from fedscreen.results import chosen, stored
from fedscreen.results.records import FORMAT, Comparison, Finished, Screening, Stability
from fedscreen.results.upgrade import upgrade


class Result:
    """A finished job. `record` has everything in result.json, as typed fields."""

    def __init__(self, record: Finished) -> None:
        self.record = record

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        """Open a result.json, or the folder that holds one."""
        path = Path(path, "result.json") if Path(path).is_dir() else path
        record = stored.load(Path(path), Finished, FORMAT, "a result")
        upgrade(record)
        return cls(record)

    @property
    def selected(self) -> list[str]:
        """The features that `screen` or `evaluate` chose, or that `stability` found stable."""
        if isinstance(self.record, Stability):
            stable = (drift for drift in self.record.features if drift.band == "stable")
            return [d.name for d in stable if self.record.latest_band(d) not in ("shifted", None)]
        return chosen.names(self._screening)

    @property
    def selected_by_party(self) -> dict[Role, list[str]]:
        """The chosen features, under their owners' names for them. The participant's are to buy."""
        features = chosen.features(self._screening)
        return {role: [f.name for f in features if f.party == role] for role in get_args(Role)}

    @with_settings()
    def select(self, **options: Any) -> "Result":
        """A new result under other limits or bins, with no partner. The defaults are this one's."""
        from fedscreen.jobs.select import select

        return Result(select(self._screening, options))

    @property
    def _screening(self) -> Screening:
        if not isinstance(self.record, Screening):
            job = self.record.__struct_config__.tag
            raise InputError(f"This needs the result of a screening, not of `{job}`.")
        return self.record

    @cached_property
    def tables(self) -> dict[str, Table]:
        return report_of(self.record).tables

    @property
    def features(self) -> Table:
        return self.tables["vendors" if isinstance(self.record, Comparison) else "features"]

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.record))
        return content

    def save(self, folder: str | os.PathLike[str], lang: Language | None = None) -> None:
        """Write result.json, report.html and report.xlsx."""
        lang = lang or self.record.settings.get("job", {}).get("lang", "en")
        files.write(Path(folder), report_of(self.record, lang))

    def __repr__(self) -> str:
        return f"<Result: {' '.join(sentences(self.record))}>"

    def _repr_html_(self) -> str:
        headline, *rest = map(html.escape, sentences(self.record))
        table = self.features.select(*self.features.columns)
        return f"<p><b>{headline}</b> {' '.join(rest)}</p>{table._repr_html_()}"
