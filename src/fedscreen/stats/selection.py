"""Which features stay: a pure function of their records and the rules.

`select` gives every verdict of `screen`, `evaluate` and the `select` command. The jobs differ only
in what they found of the features together. A feature goes by its position in the job's list,
which has the initiator's first.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import get_args

import numpy as np
from msgspec import UNSET

from fedscreen.results.features import (
    UNASSESSED,
    ChanceTests,
    Entered,
    Feature,
    Mark,
    Reason,
    Unassessed,
    qualified_names,
)
from fedscreen.results.gain import headline_size
from fedscreen.results.records import Correlations, Screening, VifDrop
from fedscreen.stats import chance
from fedscreen.stats.stepwise import Collinearity, Drop
from fedscreen.stats.vif import MAX_VIF

_LEAK_IV = {"participant": 2.5, "initiator": 3.0}  # arrears counts and scores can pass 2
_SURE_BAD_RATE = 0.95
_SURE_WOE = 4  # so that a bin of a sample with few goods does not pass for sure
_RISKY_WOE = 1
_LEAST_BADS = 50  # among fewer, chance and noise can leave no goods


@dataclass(frozen=True)
class Rules:
    min_iv: float
    max_psi: float
    max_vif: float
    max_correlation: float | None
    keep: frozenset[int]  # the features that no test may drop


def select(
    features: Sequence[Feature],
    rules: Rules,
    dropped_together: Mapping[int, Drop],
    unassessed: Mapping[int, Unassessed],
    in_model: Collection[int] = (),
) -> list[Feature]:
    """New records with their verdicts and marks, in place of any that they had.

    A feature goes for the first test that it fails alone, or else if it was dropped beside the
    others. One that is in the model stays.
    """
    drops = {**dropped_together, **failed_alone(features, rules)}
    names = qualified_names([(feature.name, feature.party) for feature in features])
    judged = [copy(feature) for feature in features]
    for f, feature in enumerate(judged):
        drop = None if f in in_model else drops.get(f)
        feature.kept = drop is None
        feature.reason = drop.reason if drop else None
        feature.value = drop.value if drop else None
        feature.limit = drop.limit if drop else None
        feature.collinear_with = feature.correlated_with = None
        if drop and drop.partner is not None:
            if drop.reason == "vif":
                feature.collinear_with = names[drop.partner]
            else:
                feature.correlated_with = features[drop.partner].name
        why = None if drop else unassessed.get(f)
        feature.not_assessed_code = why
        feature.not_assessed = UNASSESSED[why] if why else None

        marks = set(feature.marks) - {"keep", "possible-leak"}
        if f in rules.keep:
            marks.add("keep")
        if _may_leak(feature):
            marks.add("possible-leak")
        feature.marks = sorted(marks, key=get_args(Mark).index)
        feature.chance_tests = UNSET
    return judged


def _may_leak(feature: Feature) -> bool:
    """Whether it tells the outcome too well for everyone, or for certain for some.

    The worst arrears are nearly certain too, but risk climbs to them by steps. In a leak it jumps.
    """
    if (feature.iv or 0) - 2 * (feature.iv_error or 0) > _LEAK_IV[feature.party]:
        return True
    sure = on_the_way = 0
    for bin_ in feature.bins or ():
        if (bin_.bad_rate or 0) >= _SURE_BAD_RATE and (bin_.woe or 0) >= _SURE_WOE:
            sure += bin_.bads or 0
        elif (bin_.woe or 0) >= _RISKY_WOE:
            on_the_way += bin_.bads or 0
    return sure >= max(2 * on_the_way, _LEAST_BADS)


def failed_alone(features: Sequence[Feature], rules: Rules) -> dict[int, Drop]:
    """The features that fail a test by themselves, each with the first that it fails."""
    failures = {f: _first_failure(feature, rules) for f, feature in enumerate(features)}
    return {f: drop for f, drop in failures.items() if drop and f not in rules.keep}


def _first_failure(feature: Feature, rules: Rules) -> Drop | None:
    # A result with no fine bins cannot be fitted again. Its counts were exact, so its PSI stands.
    tests = feature.chance_tests or ChanceTests(psi=feature.psi or 0)
    if feature.is_constant:
        return Drop("constant")
    if feature.iv is not None and feature.iv < rules.min_iv:
        return Drop("iv", feature.iv, rules.min_iv)
    if feature.noise_p is not None and feature.noise_p >= chance.NOISE_LEVEL:
        return Drop("noise", feature.noise_p, chance.NOISE_LEVEL)
    if tests.psi > rules.max_psi:
        return Drop("psi", tests.psi, rules.max_psi)
    if feature.coverage_fall is not None:
        return Drop("coverage", feature.coverage_fall, chance.HALF)
    if tests.reversal is not None:
        return Drop("reversed", tests.reversal, 0)
    return None


def precedence(features: Sequence[Feature]) -> list[int]:
    """Each one's rank. The higher IV comes first, then the initiator's, then the earlier column."""
    keys = [(-round(f.iv or 0, 9), f.party == "participant") for f in features]
    strongest_first = sorted(range(len(keys)), key=keys.__getitem__)
    return [int(rank) for rank in np.argsort(strongest_first)]


def entry_bar(feature: Feature, candidates: int) -> float:
    """The χ² that it must add to enter the model, as one of so many that are tried."""
    return chance.entry_bar((feature.chance_tests or ChanceTests()).freedom, max(candidates, 1))


def after_forward(
    own: Sequence[Feature],
    theirs: Sequence[Feature],
    rules: Rules,
    entries: Mapping[int, Entered],
    reasons: Mapping[int, Reason],
    sizes: Sequence[int],
) -> list[Feature]:
    """The verdicts of `evaluate`, whose models have these `sizes`. The headline's is kept.

    `entries` and `reasons` go by position among `theirs`.
    """
    added = [entry.chi2 for entry in sorted(entries.values(), key=lambda entry: entry.rank)]
    bought = headline_size(added, sizes) if sizes else 0
    features = [*own, *map(copy, theirs)]
    in_model = set(range(len(own)))
    dropped = {}
    for index, f in enumerate(range(len(own), len(features))):
        entry = features[f].entry = entries.get(index)
        if entry and entry.rank <= bought:
            in_model.add(f)
        else:
            dropped[f] = Drop("little-gain" if entry else reasons.get(index, "no-gain"))
    return select(features, rules, dropped, {}, in_model)


def after_vif(
    features: Sequence[Feature],
    rules: Rules,
    found: Collinearity,
    unassessed: Mapping[int, Unassessed],
    rows: int,
) -> Screening:
    """The result of `screen`, from what its VIF step found on so many matched rows."""
    names = qualified_names([(feature.name, feature.party) for feature in features])
    no_room = {f for f, why in unassessed.items() if why == "width"} - rules.keep
    dropped = dict.fromkeys(no_room, Drop("width")) | dict(found.correlated)
    steps = []
    for step in found.elimination.steps:
        gone = features[step.feature]
        steps.append(VifDrop(gone.name, gone.party, _shown(step.vif, found)))
        dropped[step.feature] = Drop("vif", steps[-1].vif, rules.max_vif, step.companion)
        if step.instead_of is not None:
            steps[-1].instead_of = names[step.instead_of]
        if step.worst_vif is not None:
            steps[-1].worst_vif = _shown(step.worst_vif, found)
    features = [_with_vifs(feature, f, found) for f, feature in enumerate(features)]
    result = Screening(
        matched_rows=rows,
        features=select(features, rules, dropped, unassessed),
        steps=steps,
        vif_ceiling=found.ceiling,
        loss_history=found.loss_history,
    )
    if found.correlations is not None:
        result.correlations = Correlations(
            names=[features[f].name for f in found.correlations],
            parties=[features[f].party for f in found.correlations],
            matrix=list(found.correlations.values()),
        )
    return result


def _with_vifs(feature: Feature, f: int, found: Collinearity) -> Feature:
    if f not in found.elimination.first:
        return feature
    vifs = [some.get(f) for some in (found.elimination.first, found.local, found.elimination.final)]
    feature = copy(feature)
    feature.vif, feature.vif_local, feature.vif_final = [v and _shown(v, found) for v in vifs]
    feature.df = found.elimination.df[f]
    feature.vif_digits = found.digits.get(f)
    feature.own_vif_stood_in = f in found.own_stood_in
    if feature.vif == MAX_VIF:
        feature.marks = [*feature.marks, "exactly-collinear"]
    if math.inf in vifs:
        feature.marks = [*feature.marks, "vif-over"]
    return feature


def _shown(vif: float, found: Collinearity) -> float:
    return float(found.ceiling or MAX_VIF) if math.isinf(vif) else min(vif, MAX_VIF)
