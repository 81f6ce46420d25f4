"""SAS, SPSS and Stata files, with what their own dictionaries say of dates, labels and codes."""

import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.tables import parquet
from fedscreen.tables.formats import Format
from fedscreen.tables.frames import write_frame
from fedscreen.tables.source import Source, find_column

# Date formats that pyreadstat leaves as numbers: what they count, and from when.
_DATES = {
    r"%-?tm.*": ("M", "1960-01"),
    r"%-?tq.*": ("Q", "1960-01"),
    r"%-?th.*": ("2Q", "1960-01"),
    r"%-?t?d.*": ("D", "1960-01"),
    r"%-?t[cC].*": ("ms", "1960-01"),
    r"(MOYR|QYR|WKYR)\d*": ("s", "1582-10-14"),
    r"(DT[A-Z]+|NLDATM[A-Z]*|[BE]8601D[TZ])[\d.]*": ("s", "1960-01"),
    r"(MONYY|MMYY|YYMM|YYMON|YYQ|YEAR|JULIAN)[A-Z]*[\d.]*": ("D", "1960-01"),
    r"(WORDDAT|NLDATE|EURDF|WEEK[UVW])[A-Z]*[\d.]*": ("D", "1960-01"),
}


def read(path: Path, title: str, kind: Format, data: Data, scratch: Path) -> Source:
    """A column whose every value has a label holds those labels."""
    frame, about = _opened(path, title, kind, data.encoding)
    names = list(frame.columns)
    ids = {find_column(names, name) for name in data.id}
    not_features = {*ids, find_column(names, data.label), find_column(names, data.time)}
    labelled: list[tuple[int, str, str]] = []
    for index, name in enumerate(names):
        column = frame[name]
        labels = about.variable_value_labels.get(name)
        # SPSS's own codes for missing values are blanks, unless `--special` names them.
        is_special = column.isin([] if index in not_features else _codes(names, index, data))
        for span in about.missing_ranges.get(name, ()):
            column = column.mask(column.between(span["lo"], span["hi"]) & ~is_special)
        form = about.original_variable_types[name] or ""
        counted = next((unit for forms, unit in _DATES.items() if re.fullmatch(forms, form)), None)
        if form.lstrip("%-").startswith("tw"):  # Stata's years have 52 weeks each
            column = column.map(_stata_week, na_action="ignore").astype("string")
        elif counted and column.dtype.kind in "fi":
            column = _as_dates(column, *counted)
        elif labels and index not in ids and column.dropna().isin(list(labels)).all():
            labelled += [(index, str(code), text) for code, text in labels.items()]
            column = column.map(labels).astype("category")
        elif about.readstat_variable_types[name] == "float":
            column = column.astype("float32")
        frame[name] = column
    source = parquet.from_own_files(title, [write_frame(frame, scratch)], data, scratch)
    return replace(source, value_labels=tuple(labelled))


def _opened(path: Path, title: str, kind: Format, encoding: str | None) -> tuple[Any, Any]:
    package = {"sav": "SPSS", "dta": "Stata"}.get(kind, "SAS")
    try:
        import pandas  # noqa: F401  (pyreadstat needs it, and does not say so)
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{title} is a {package} file. To read it, install fedscreen with its [sas] extra."
        ) from None
    keeps_codes = {"user_missing": True} if kind == "sav" else {}
    reader = getattr(pyreadstat, f"read_{kind}")
    try:
        frame, about = reader(str(path), encoding=encoding, **keeps_codes)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{title} is not a readable {package} file: {error}. If its text is at fault, name "
            "its encoding with --encoding.",
            flags=["--encoding"],
        ) from None
    return frame, about


def _codes(names: list[str], index: int, data: Data) -> list[float]:
    entries = (str(entry).rpartition("=") for entry in data.special)
    return [float(code) for of, _, code in entries if not of or find_column(names, of) == index]


def _stata_week(count: float) -> str:
    years, week = divmod(int(count), 52)
    return str(date(1960 + years, 1, 1) + timedelta(weeks=week))


def _as_dates(counts: Any, unit: str, origin: str) -> Any:
    import pandas

    first = pandas.Period(origin, unit)
    spelt = {count: str(first + int(count)) for count in counts.dropna().unique()}
    return counts.map(spelt).astype("string")
