"""The rules as JSON, with splits and codes as optbinning and toad take them."""

import math
from typing import Any

import msgspec

from fedscreen.jobs.export.rules import Rule, Rules
from fedscreen.results.records import FORMAT

_OF_A_BIN = ("label", "woe", "rows", "goods", "bads")


def render(rules: Rules) -> str:
    content = {
        "format": FORMAT,
        "features": list(map(_feature, rules.defined)),
        "left_out": [{"name": name, "reason": rules.why} for name in rules.undefined],
    }
    return msgspec.json.format(msgspec.json.encode(content)).decode() + "\n"


def _feature(rule: Rule) -> dict[str, Any]:
    definition = rule.definition
    rest = definition.rest
    is_cut = definition.rule == "cuts"
    # Our bins hold their upper end, and theirs the lower, so a split is the next number up.
    splits = [math.nextafter(cut, math.inf) for cut in definition.numbers]
    groups: Any = rule.groups or [[value] for value in definition.numbers]
    return {
        "name": rule.name,
        "party": rule.feature.party,
        "dtype": "numerical" if is_cut else "categorical",
        "splits": splits if is_cut else groups,
        "special_codes": definition.special,
        "missing_words": rule.missing,
        "bins": [{key: getattr(b, key) for key in _OF_A_BIN} for b in rule.feature.bins or ()],
        "bin_of": {
            "splits": rule.reported[: definition.value_bins],
            "other": None if is_cut else rule.reported[rest],
            "special_codes": rule.reported[rest + 1 : -1],
            "missing": rule.reported[-1],
        },
    }
