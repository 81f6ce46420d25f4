"""Which of the initiator's settings a local peer takes, when it is given only as a data file."""

import re
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from fedscreen.config.settings import Compute, Data, Output, Party, Policy
from fedscreen.errors import FedscreenError, InputError

# These describe one file. Lines to skip in the initiator's would lose good rows of another.
_OF_ONE_FILE = (
    *("encoding", "sheet", "separator", "header_line", "names", "skip_lines", "short_rows"),
    *("empty_rows", "last_row", "decimal", "date_order", "day_numbers", "duplicates"),
)


def for_data_file(file: Path, ours: Party, peer_id: tuple[str, ...], job: str) -> Party:
    """Every output is allowed."""
    own, screening = ours.data, job != "stability"

    def by_name(entries: tuple[Any, ...]) -> tuple[Any, ...]:
        """A position means nothing in another file."""
        return tuple(
            e for e in entries if e is not None and not re.fullmatch(r"#\d+(=.*)?", str(e))
        )

    data = Data(
        path=str(file),
        id=(peer_id or own.id) if screening else peer_id,
        exclude=by_name((own.label, own.time, ours.job.holdout_column or None)),
        special=by_name(own.special),
        time=None if screening else own.time,
        missing=by_name(own.missing),
        text=by_name(own.text),
    )
    shared = (*_OF_ONE_FILE, "special", "missing", "text")
    if own.path and Path(own.path).resolve() == file.resolve():
        data = replace(data, **{name: getattr(own, name) for name in shared})
    allow = tuple(
        output
        for output in get_args(Output)
        if output == "exact-counts" or (output not in ("stability", "drift-bins")) == screening
    )
    policy = Policy(allow, finest_period="day")
    compute = Compute(ours.compute.threads, ours.compute.scratch)
    return Party(audit_log=ours.audit_log, data=data, policy=policy, compute=compute)


def mended(spare: Data, settings: Party, error: FedscreenError) -> Party | None:
    """With the initiator's reading options that the error asks for, or else with all of them."""
    unused = [name for name in _OF_ONE_FILE if getattr(spare, name) != getattr(settings.data, name)]
    asked = [name for name in unused if f"--{name.replace('_', '-')}" in str(error)]
    taken = asked or [name for name in unused if name != "skip_lines"]
    if not (taken and isinstance(error, InputError)):
        return None
    return replace(settings, data=replace(settings.data, **{n: getattr(spare, n) for n in taken}))
