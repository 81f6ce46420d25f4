"""The rule that takes a chosen feature's cell to the report's bin, and so to its WOE.

A row goes where the job counted it. A blank, code or level of which the job counted none is in no
bin, and has the WOE 0, which says nothing of risk. So has a row that cannot have matched.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from fedscreen.config.settings import Role
from fedscreen.errors import InputError
from fedscreen.results import chosen
from fedscreen.results.features import Feature, qualified_names
from fedscreen.results.records import Screening
from fedscreen.stats import saved_bins
from fedscreen.stats.bins import Bins, as_number
from fedscreen.tables.dataset import column_and_value
from fedscreen.tables.numbers import Mark
from fedscreen.tables.source import find_name

NEUTRAL = 0.0
TRUTHS = {"TRUE": 1.0, "FALSE": 0.0}


@dataclass(frozen=True)
class Rule:
    name: str  # with `participant:` in front where it must be told from an own feature
    feature: Feature
    definition: Bins
    reported: list[int | None]  # for each of its bins, the position of the report's
    missing: list[str]  # the declared words for a blank
    decimal: Mark | None  # as declared too

    @property
    def woes(self) -> list[float]:
        """Of each bin of the definition. The last is that of the blanks."""
        bins = self.feature.bins or []
        return [NEUTRAL if i is None else bins[i].woe or NEUTRAL for i in self.reported]

    @property
    def groups(self) -> list[list[str]]:
        """The levels in each bin of the definition that has some."""
        return [e.named_levels for e in self.definition.extents() if e and e.named_levels]

    def bins_by_number(self) -> dict[float, int | None]:
        """For a column that holds levels as numbers. None where it cannot tell, as 7 from 07."""
        found = defaultdict(set)
        for index, levels in enumerate(self.groups):
            for number in map(number_of, levels):
                if math.isfinite(number):
                    found[number].add(index)
        return {number: min(bins) if len(bins) == 1 else None for number, bins in found.items()}


@dataclass(frozen=True)
class Rules:
    defined: list[Rule]
    undefined: list[str]  # the chosen features whose bins the result does not describe
    why: str
    features: dict[str, Feature]  # all of the sides that were asked for, chosen or not

    def absence(self, names: Sequence[str]) -> str:
        return f"Left out, for want of bin definitions: {', '.join(names)}. {self.why}"


def of(record: Screening, party: Role | None, missing: Sequence[str]) -> Rules:
    """For the chosen features of one side, or of both. `missing` adds to the declared words."""
    features = of_party(record.features, party)
    picked = {(feature.name, feature.party) for feature in chosen_of(record, party)}
    reading = record.settings.get("data", {})
    if not reading.get("label"):
        raise InputError("This result has no WOE. Run the job with --label.")
    _require_known_columns(missing, [feature.name for feature in features])
    names = qualified_names([(feature.name, feature.party) for feature in features])
    defined = []
    undefined = []
    for name, feature in zip(names, features, strict=True):
        if (feature.name, feature.party) not in picked or feature.is_constant:
            continue
        if found := saved_bins.as_reported(feature):
            definition, reported = found
            words = _missing_words(record, feature, missing, has_blanks=reported[-1] is not None)
            decimal = reading.get("decimal") if feature.party == "initiator" else None
            defined.append(Rule(name, feature, definition, reported, words, decimal))
        else:
            undefined.append(name)
    why = saved_bins.lack(record)
    if not defined:
        listed = ", ".join(undefined) or "the chosen features"
        raise InputError(f"This result has no bin definitions for {listed}. {why}")
    return Rules(defined, undefined, why, dict(zip(names, features, strict=True)))


def of_party(features: Sequence[Feature], party: Role | None) -> list[Feature]:
    if party not in (None, *get_args(Role)):
        raise InputError(f"--party takes initiator or participant, not {party!r}.")
    return [feature for feature in features if party in (None, feature.party)]


def chosen_of(record: Screening, party: Role | None) -> list[Feature]:
    if features := of_party(chosen.features(record), party):
        return features
    whose = {None: "", "initiator": " of your own", "participant": " of the vendor's"}
    raise InputError(f"This result chose no feature{whose[party]}.")


def telling_no_hits(rules: Sequence[Rule]) -> list[Rule]:
    """The features that are all blank only in a row that did not match, if there are such.

    After a left join, such a row would otherwise pass for one that the vendor left blank.
    """
    theirs = [rule for rule in rules if rule.feature.party == "participant"]
    return theirs if any(rule.reported[-1] is None for rule in theirs) else []


def number_of(level: str) -> float:
    return TRUTHS.get(level.upper(), as_number(level))


def _require_known_columns(missing: Sequence[str], names: Sequence[str]) -> None:
    for name, _ in (column_and_value(entry, names) for entry in missing):
        if name and find_name(names, name) is None:
            raise InputError(f"--missing names {name!r}, which is not among the features.")


def _missing_words(
    record: Screening, feature: Feature, given: Sequence[str], has_blanks: bool
) -> list[str]:
    """Release 0.2 stored no words with a feature, and only the initiator's among its settings."""
    entries = list(given)
    if feature.missing_words is None:
        if feature.party == "initiator":
            entries += record.settings.get("data", {}).get("missing", ())
        elif has_blanks and not given:
            raise InputError(
                f"This result does not say what the vendor counted as a blank in {feature.name!r}, "
                "so a word such as -1 would pass for a value. Give its words with --missing, or "
                "--missing NA if it has none. --party initiator takes only your own features."
            )
    names = [each.name for each in record.features if each.party == feature.party]
    words = list(feature.missing_words or ())
    for entry in entries:
        name, word = column_and_value(entry, names)
        is_for_it = find_name(names, name) == names.index(feature.name)
        if is_for_it or (not name and feature.kind == "number"):
            words.append(word)
    return words
