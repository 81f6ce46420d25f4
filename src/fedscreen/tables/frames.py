"""A pandas, polars or Arrow table, or a Feather file, as a Parquet file."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fedscreen.errors import InputError
from fedscreen.store.scratch import new_path
from fedscreen.tables import sql

TITLE = "the table"
UNREADABLE = "[NULL::INT]"  # SQL for a column of lists, which no job takes
_CATEGORICAL = re.compile(r"(?i)^categor|^enum|\bdictionary\b")


class _ArrowStream:
    """Hides a table's type, so that DuckDB reads it without needing pyarrow."""

    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def read_feather(path: Path, title: str) -> Any:
    arro3 = _arro3(f"{title} is a Feather file.")
    try:
        return arro3.io.read_ipc(path).read_all()
    except Exception as error:  # the library raises no narrower kind
        raise InputError(f"{title} is not a readable Feather file: {error}.") from None


def write_frame(frame: Any, scratch: Path) -> Path:
    """A column that DuckDB cannot read is written as `UNREADABLE`."""
    names, types, select = _opened(frame)
    categories = [i for i, kind in enumerate(types) if _CATEGORICAL.search(str(kind))]
    metadata = noting(names, categories)

    def write(wanted: list[int], readable: list[int]) -> Path:
        unread = set(wanted).difference(readable)
        selection = ", ".join(f"{UNREADABLE} AS c{i}" if i in unread else f"c{i}" for i in wanted)
        query = f"SELECT {selection} FROM frame AS t({sql.columns(readable)})"
        target = new_path(scratch)
        with sql.database(scratch, TITLE) as cursor:
            cursor.register("frame", select(readable))
            cursor.execute(sql.write_query(query, len(wanted), target, metadata))
        return target

    def is_readable(index: int) -> bool:
        try:
            write([index], [index]).unlink()
        except InputError:
            return False
        return True

    everything = list(range(len(names)))
    try:
        return write(everything, everything)
    except InputError:
        return write(everything, list(filter(is_readable, everything)) or everything)


def noting(names: Sequence[Any], categories: Sequence[int] = ()) -> str:
    """An option for `sql.write_query`: names and categories as pandas notes them, for `parquet`."""
    noted = [{"field_name": f"c{i}", "name": str(name)} for i, name in enumerate(names)]
    for index in categories:
        noted[index]["pandas_type"] = "categorical"
    return f", KV_METADATA {{pandas: {sql.literal(json.dumps({'columns': noted}))}}}"


def _opened(frame: Any) -> tuple[Sequence[Any], Sequence[Any], Callable[[list[int]], Any]]:
    """A table's names and types, and a function that gives DuckDB some of its columns."""
    if hasattr(frame, "reset_index"):  # pandas
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
        types = [kind.name for kind in frame.dtypes]
        partly_read = ("period", "interval", "category")  # by DuckDB, which gets them as text
        as_text = {f"c{i}": "string" for i, t in enumerate(types) if t.startswith(partly_read)}
        plain = frame.set_axis([f"c{i}" for i in range(len(types))], axis=1).astype(as_text)
        return list(frame.columns), types, lambda indices: plain.iloc[:, indices]
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError("Data must be a path, or a pandas, polars or Arrow table.")
    if hasattr(frame, "dtypes"):  # polars
        return frame.columns, frame.dtypes, lambda indices: _ArrowStream(frame[:, indices])
    if not hasattr(frame, "column_names"):
        frame = _arro3("The data is an Arrow stream.").core.Table.from_arrow(frame)
    return frame.column_names, frame.schema.types, lambda some: _ArrowStream(frame.select(some))


def _arro3(reason: str) -> Any:
    try:
        import arro3.core
        import arro3.io
    except ImportError:
        raise InputError(
            f"{reason} To read it, install fedscreen with its [arrow] extra."
        ) from None
    return arro3
