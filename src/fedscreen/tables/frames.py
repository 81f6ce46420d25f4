"""A pandas, polars or Arrow table as a Parquet file."""

import json
from pathlib import Path
from typing import Any

from fedscreen.errors import InputError
from fedscreen.store.scratch import new_path
from fedscreen.tables.source import database, literal, write_query

_TITLE = "the table"


class _ArrowStream:
    """Hides a table's type, so that DuckDB reads it without needing pyarrow."""

    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def write_frame(frame: Any, scratch: Path) -> Path:
    """A column that DuckDB cannot read is written as one that no job takes."""
    if hasattr(frame, "reset_index"):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
        names, types = list(frame.columns), [kind.name for kind in frame.dtypes]
        frame = frame.set_axis([f"c{i}" for i in range(len(names))], axis=1)
        partly_read = ("period", "interval", "category")
        frame = frame.astype(
            {f"c{i}": "string" for i, t in enumerate(types) if t.startswith(partly_read)}
        )
    elif hasattr(frame, "dtypes") and hasattr(frame, "__arrow_c_stream__"):
        names, types = list(frame.columns), list(map(str, frame.dtypes))
    elif hasattr(frame, "__arrow_c_stream__"):
        from arro3.core import DataType, Table

        frame = Table.from_arrow(frame)
        names = frame.column_names
        types = ["category" * DataType.is_dictionary(kind) for kind in frame.schema.types]
    else:
        raise InputError("Data must be a path, or a pandas, polars or Arrow table.")
    noted = [
        {"field_name": f"c{i}", "name": str(name)}
        | ({"pandas_type": "categorical"} if kind.lower().startswith(("categor", "enum")) else {})
        for i, (name, kind) in enumerate(zip(names, types, strict=True))
    ]
    options = f", KV_METADATA {{pandas: {literal(json.dumps({'columns': noted}))}}}"

    def write(places: list[int], width: int) -> Path:
        if hasattr(frame, "iloc"):
            part = frame.iloc[:, places]
        else:
            part = _ArrowStream(
                frame[:, places] if hasattr(frame, "dtypes") else frame.select(places)
            )
        is_read, target = set(places), new_path(scratch)
        wanted = range(width) if width else places
        selection = ", ".join(f"c{i}" if i in is_read else f"[NULL::INT] AS c{i}" for i in wanted)
        query = f"SELECT {selection} FROM frame AS t({', '.join(f'c{i}' for i in places)})"
        with database(scratch, _TITLE) as cursor:
            cursor.register("frame", part)
            cursor.execute(write_query(query, len(wanted), target, options))
        return target

    def is_readable(place: int) -> bool:
        try:
            write([place], 0).unlink()
        except InputError:
            return False
        return True

    everything = list(range(len(names)))
    try:
        return write(everything, len(names))
    except InputError:
        return write(list(filter(is_readable, everything)) or everything, len(names))
