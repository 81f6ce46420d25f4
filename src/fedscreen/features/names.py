"""Features as a user names them: bare, or as `participant:NAME` where both sides use the name."""

from collections.abc import Sequence

from fedscreen.config.settings import Role
from fedscreen.errors import InputError
from fedscreen.tables.source import find_name


def find_features(features: Sequence[tuple[str, Role]], names: Sequence[str]) -> frozenset[int]:
    return frozenset(find_feature(features, name, "--keep") for name in names)


def find_feature(features: Sequence[tuple[str, Role]], name: str, setting: str) -> int:
    """Its position. A bare name that both sides use is the initiator's."""
    party, colon, bare = name.partition(":")
    is_qualified = bool(colon) and party in ("initiator", "participant")
    positions: dict[str, int] = {}
    for position, (known, owner) in enumerate(features):
        if owner == party or not is_qualified:
            positions.setdefault(known, position)
    name = bare if is_qualified else name
    if (index := find_name(list(positions), name)) is None:
        raise InputError(f"{setting} names {name!r}, which is not among the features. Check it.")
    return list(positions.values())[index]
