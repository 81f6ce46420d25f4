"""How each partner's cover list was spelt, in a file beside this side's key.

A list in another spelling names other people beside each customer. A partner that can write its IDs
both ways would find the customers where the two lists meet.
"""

from pathlib import Path

import msgspec

from fedscreen.config.settings import Link
from fedscreen.errors import Cause, RefusedError
from fedscreen.results import stored
from fedscreen.store import durable

FORMAT = 1


class _Covers(msgspec.Struct):
    format: int
    spellings: dict[str, str]  # by each of the partner's aliases


def hold_to(link: Link | None, aliases: frozenset[str], spelling: str) -> None:
    """Record this partner's spelling, or refuse it if it has had a list in another."""
    if link is None:  # a rehearsal, which has a new partner every time
        return
    path = Path(link.key).with_suffix(".covers.json")
    with durable.changing(path):
        covers = _Covers(FORMAT, spellings={})
        if path.exists():
            covers = stored.load(path, _Covers, FORMAT, "a record of cover lists")
        for alias in sorted(aliases):
            if (earlier := covers.spellings.setdefault(alias, spelling)) != spelling:
                raise RefusedError(
                    f"This partner has a cover list of IDs written in {earlier}, and these are in "
                    f"{spelling}. The two lists together would narrow down who this side's "
                    "customers are. Write the IDs as before, or use --match hidden. "
                    f"{path} has the record.",
                    Cause.SPELLING,
                )
        durable.write_json(path, covers)
