"""From a screening's measurements and rules to its result."""

import math
from collections.abc import Mapping, Sequence

import msgspec

from fedscreen.features import evidence
from fedscreen.results.measurements import Collinearity, Drop, Measured, Rules
from fedscreen.results.records import (
    UNASSESSED,
    Correlations,
    Feature,
    Mark,
    Screening,
    Unassessed,
    VifDrop,
    qualified_names,
)
from fedscreen.stats.divergence import LEAK_IV
from fedscreen.stats.selection import judge_alone
from fedscreen.stats.vif import MAX_VIF


def screening(
    features: Sequence[Measured],
    rules: Rules,
    found: Collinearity,
    unassessed: Mapping[int, Unassessed],
    rows: int,
) -> Screening:
    elimination = found.elimination
    names = qualified_names([(feature.name, feature.party) for feature in features])

    def shown(vif: float) -> float:
        return float(found.ceiling or MAX_VIF) if math.isinf(vif) else min(vif, MAX_VIF)

    drops = {
        f: Drop("width") for f, why in unassessed.items() if why == "width" and f not in rules.keep
    }
    drops |= judge_alone(features, rules) | dict(found.correlated)
    drops |= {
        s.feature: Drop("vif", shown(s.vif), rules.max_vif, s.companion) for s in elimination.steps
    }

    def judged(f: int, measured: Measured) -> Feature:
        vifs = [part.get(f) for part in (elimination.first, found.local, elimination.final)]
        sure_iv = measured.power.iv - 2 * measured.power.iv_error if measured.power else 0
        marks: list[tuple[Mark, bool]] = [
            ("keep", f in rules.keep),
            ("coarse", measured.is_coarse),
            ("possible-leak", sure_iv > LEAK_IV[measured.party]),
            ("exactly-collinear", vifs[0] is not None and shown(vifs[0]) == MAX_VIF),
            ("vif-over", math.inf in vifs),
        ]
        feature = evidence.recorded(measured)
        feature.marks = [mark for mark, applies in marks if applies]
        if vifs[0] is not None:
            feature.vif, feature.vif_local, feature.vif_final = (v and shown(v) for v in vifs)
            feature.df, feature.vif_digits = elimination.df[f], found.digits.get(f)
            feature.own_vif_stood_in = f in found.own_stood_in
        if drop := drops.get(f):
            feature.kept, feature.reason = False, drop.reason
            feature.value, feature.limit = drop.value, drop.limit
            if drop.partner is not None and drop.reason == "vif":
                feature.collinear_with = names[drop.partner]
            elif drop.partner is not None:
                feature.correlated_with = features[drop.partner].name
        elif why := unassessed.get(f):
            feature.not_assessed, feature.not_assessed_code = UNASSESSED[why], why
        return feature

    result = Screening(
        matched_rows=rows,
        features=[judged(f, measured) for f, measured in enumerate(features)],
        steps=[
            VifDrop(
                features[s.feature].name,
                features[s.feature].party,
                shown(s.vif),
                None if s.instead_of is None else names[s.instead_of],
                None if s.worst_vif is None else shown(s.worst_vif),
            )
            for s in elimination.steps
        ],
        vif_ceiling=found.ceiling,
        loss_history=found.loss_history,
    )
    if (matrix := found.correlations) is None:
        return result
    members = [features[f] for f in matrix]
    correlations = Correlations(
        [m.name for m in members], [m.party for m in members], list(matrix.values())
    )
    return msgspec.structs.replace(result, correlations=correlations)
