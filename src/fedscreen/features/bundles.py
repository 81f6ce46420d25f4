"""Packages of the participant's features, which either side can name."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from fedscreen.config.settings import Bundles, Role
from fedscreen.errors import InputError
from fedscreen.features.own_side import OwnSide
from fedscreen.results.gain import Bundle, Model
from fedscreen.tables.source import Source, find_name, quoted

Offered = tuple[tuple[str, tuple[int, ...]], ...]  # each one's name and features


@dataclass(frozen=True)
class Package:
    name: str
    features: tuple[int, ...]  # by their index in the offer
    defined_by: Role

    def record(self, model: Model, names: Sequence[str]) -> Bundle:
        held = [names[feature] for feature in self.features]
        return Bundle(**asdict(model), name=self.name, offered=held, defined_by=self.defined_by)


def check_own(bundles: Bundles, source: Source) -> None:
    """For the participant, before any job."""
    for name, features in bundles.items():
        for feature in features:
            source.find(feature, f"the bundle {name!r}")


def offered(side: OwnSide) -> Offered:
    """The participant's. This partner does not hear of one with a feature that it cannot have."""
    names = [column.name for column in side.data.features]
    found = []
    for name, wanted in side.settings.data.bundles.items():
        indices = {index for each in wanted if (index := find_name(names, each)) is not None}
        if lacking := [each for each in wanted if find_name(names, each) is None]:
            side.observer.note(
                f"The bundle {name!r} is left out, as {lacking[0]!r} is not on offer."
            )
        else:
            found.append((name, tuple(sorted(indices))))
    return tuple(found)


def agreed(own: Bundles, theirs: Offered, names: Sequence[str]) -> list[Package]:
    """The initiator's and then the participant's, among the features with these names."""
    if clashes := [name for name, _ in theirs if name in own]:
        raise InputError(
            f"The participant has a bundle named {clashes[0]!r}, which is measured anyway. Leave "
            "out this side's, or give it another name."
        )
    packages: dict[tuple[int, ...], Package] = {}
    for name, wanted in own.items():
        features = tuple(sorted({_index(names, feature, name) for feature in wanted}))
        first = packages.setdefault(features, Package(name, features, "initiator"))
        if first.name != name:
            raise InputError(f"The bundles {first.name!r} and {name!r} have the same features.")
    return [*packages.values(), *(Package(name, some, "participant") for name, some in theirs)]


def _index(names: Sequence[str], feature: str, bundle: str) -> int:
    if (index := find_name(names, feature.removeprefix("participant:"))) is None:
        raise InputError(
            f"The bundle {bundle!r} names {feature!r}, which the participant does not offer. It "
            f"offers {quoted(names, most=12) or 'nothing'}."
        )
    return index
