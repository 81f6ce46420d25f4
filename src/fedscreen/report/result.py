"""What the Python API returns."""

import html
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from fedscreen.config import loading
from fedscreen.config.keywords import with_settings
from fedscreen.config.settings import Language, Role
from fedscreen.errors import explaining
from fedscreen.observer import Observer
from fedscreen.report import files
from fedscreen.report.jobs import report_of, sentences
from fedscreen.report.table import Table
from fedscreen.results import chosen, stored
from fedscreen.results.chosen import screening
from fedscreen.results.records import FORMAT, Comparison, Finished, Stability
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
        return chosen.names(screening(self.record))

    @property
    def selected_by_party(self) -> dict[Role, list[str]]:
        """The chosen features, under their owners' names for them. The participant's are to buy."""
        features = chosen.features(screening(self.record))
        return {role: [f.name for f in features if f.party == role] for role in get_args(Role)}

    @explaining()
    def transform(
        self,
        table: Any,
        *,
        party: Role | None = None,
        missing: str | Sequence[str] = (),
        decimal: Literal["point", "comma"] | None = None,
        observer: Observer | None = None,
    ) -> Any:
        """The WOE of each chosen feature that a pandas, polars or Arrow table has, as such a table.

        With `party`, only that side's, under its own names. `missing` and `decimal` are as in a
        job, whose own still apply.
        """
        from fedscreen.jobs.export import as_table, rules
        from fedscreen.report.terminal import Notes

        reading = loading.load(None, {"missing": missing, "decimal": decimal}).data
        found = rules.of(screening(self.record), party, reading.missing)
        return as_table.transform(
            found, table, reading.decimal, Notes() if observer is None else observer
        )

    @with_settings()
    def select(self, **options: Any) -> "Result":
        """A new result under other limits or bins, with no partner. The defaults are this one's."""
        from fedscreen.jobs.select import select

        return Result(select(screening(self.record), options))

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
        return f"<p><b>{headline}</b> {' '.join(rest)}</p>{self.features.filled()._repr_html_()}"
