"""Which of the initiator's settings a local peer takes, when it is given only as a data file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from fedscreen.config.settings import Compute, Data, Output, Party, Policy
from fedscreen.errors import FedscreenError, InputError

_OF_STABILITY: tuple[Output, ...] = ("stability", "drift-bins")
_OF_ONE_FILE = (
    *("encoding", "sheet", "separator", "header_line", "names", "skip_lines", "short_rows"),
    *("empty_rows", "last_row", "decimal", "date_order", "day_numbers", "duplicates"),
)


def for_data_file(file: Path, ours: Party, peer_id: tuple[str, ...], job: str) -> Party:
    """The peer's settings. Its policy allows every output of this job."""
    own = ours.data
    is_stability = job == "stability"
    data = Data(
        path=str(file),
        id=peer_id or (() if is_stability else own.id),
        time=own.time if is_stability else None,
        exclude=_by_name((own.label, own.time, ours.job.holdout_column or None)),
        special=_by_name(own.special),
        missing=_by_name(own.missing),
        text=_by_name(own.text),
    )
    if own.path and not own.query and Path(own.path).resolve() == file.resolve():
        data = _borrowing(data, own, (*_OF_ONE_FILE, "special", "missing", "text"))
    of_screening = [output for output in get_args(Output) if output not in _OF_STABILITY]
    allow = (*_OF_STABILITY, "exact-counts") if is_stability else tuple(of_screening)
    return Party(
        audit_log=ours.audit_log,
        data=data,
        policy=Policy(allow=allow, finest_period="day"),
        compute=Compute(threads=ours.compute.threads, scratch=ours.compute.scratch),
    )


def mended(initiators: Data, settings: Party, error: FedscreenError) -> Party | None:
    """With the initiator's reading options that the error offers, or else with all of them."""
    unused = [n for n in _OF_ONE_FILE if getattr(initiators, n) != getattr(settings.data, n)]
    offered = [name for name in unused if f"--{name.replace('_', '-')}" in error.flags]
    # Lines to skip in the initiator's file would lose good rows of another.
    taken = offered or [name for name in unused if name != "skip_lines"]
    if not (taken and isinstance(error, InputError)):
        return None
    return replace(settings, data=_borrowing(settings.data, initiators, taken))


def _borrowing(data: Data, other: Data, names: Iterable[str]) -> Data:
    return replace(data, **{name: getattr(other, name) for name in names})


def _by_name(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    """Without those that name a column by position, which means nothing in another file."""
    return tuple(e for e in entries if e is not None and not re.fullmatch(r"#\d+(=.*)?", str(e)))
