"""Which features go into the VIF step, without the participant seeing which of its own passed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

from fedscreen.crypto.randomness import derive
from fedscreen.model import guards
from fedscreen.model.errors import Cause, RefusedError
from fedscreen.model.limits import MAX_ROWS
from fedscreen.protocols.vif_method import Room, VifMethod
from fedscreen.stats.selection import strongest_that_fit

ALL_ENTER = 64  # up to this many offered features, all go in, and those that failed are skipped

# From the participant's features that passed and those that could enter, to those that do.
Cover = Callable[[list[int], list[int]], list[int]]


def require_room(method: VifMethod, rows: int, ours: int, theirs: int, where: str) -> None:
    """For a job in which nothing will narrow the features."""
    if not (room := method.room(MAX_ROWS)).holds(ours, theirs):
        raise RefusedError(
            f"This job has at least {ours + theirs:,} columns, and this method takes "
            f"{room.together:,} in all, and {room.participant:,} a side. Narrow it with --columns "
            "or --exclude, or a shorter list on the participant's side. With --label, the "
            "strongest go in.",
            Cause.MANY_COLUMNS,
        )
    guards.require_size(rows, ours if theirs <= method.room(rows).participant else theirs, where)


def needs_list(method: VifMethod, rows: int, features: int, most_columns: int) -> bool:
    """Whether the participant will see a list that depends on the tests' results."""
    has_room = features <= ALL_ENTER and most_columns <= method.room(rows).together // 2
    return method.terms.passing_is_secret and features > 0 and not (method.takes_cover and has_room)


def cover(
    method: VifMethod, is_listed: bool, tells_kept: bool, key: bytes, names: Sequence[str]
) -> Cover:
    if method.terms.passing_is_secret and not is_listed:
        return lambda passed, possible: possible
    if not (is_listed and method.takes_cover) or tells_kept:
        return lambda passed, possible: passed
    # The same decoys in every job with this partner, so that two lists cannot be intersected.
    keyed = sorted(range(len(names)), key=lambda f: derive(key, "decoys", names[f].encode()))
    return partial(_with_decoys, keyed)


def choose(
    ranking: Sequence[int], widths: Mapping[int, int], split: int, room: Room, covered: Cover
) -> tuple[list[int], list[int]]:
    """The strongest features that fit, and the participant's features that enter with them.

    `widths` has the features that can be assessed. The participant's are those from `split` on.
    """
    possible = [f for f in widths if f >= split]

    def listed(chosen: list[int]) -> list[int]:
        return covered([f for f in chosen if f >= split], possible)

    def fits(chosen: list[int]) -> bool:
        ours = sum(widths[f] for f in chosen if f < split)
        return room.holds(ours, sum(widths[f] for f in listed(chosen)))

    chosen = strongest_that_fit([f for f in ranking if f in widths], fits)
    return sorted(chosen), sorted(listed(chosen))


def _with_decoys(order: list[int], passed: list[int], possible: list[int]) -> list[int]:
    spare = set(possible) - set(passed)
    return [*passed, *islice((f for f in order if f in spare), len(passed))]
