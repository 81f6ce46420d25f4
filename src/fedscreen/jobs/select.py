"""`select`: other limits or bins for a finished screening, from the counts that its result holds.

Bins, IV and PSI can be worked out again exactly. VIFs cannot, as the matrix never opened. But no
VIF rises when a feature goes, so the job's drops, up to the first that was within a looser limit,
still leave a sound set. A figure that might differ in a new job is removed, and a doubtful verdict
marked.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config import settings
from fedscreen.config.settings import Job
from fedscreen.errors import InputError
from fedscreen.features import evidence, sample, verdicts
from fedscreen.features.names import find_feature, find_features
from fedscreen.results.measurements import Collinearity, Elimination, Fine, Measured, Rules
from fedscreen.results.records import (
    UNASSESSED,
    Evaluation,
    Feature,
    Figure,
    Reselection,
    Screening,
    Step,
    qualified_names,
)
from fedscreen.stats import bins, measures
from fedscreen.stats.bins import Bins
from fedscreen.tables import cuts

_JOINT = ("width", "correlation")  # reasons that only a job can judge, besides the VIF


def select(record: Screening, options: Mapping[str, Any]) -> Screening:
    if isinstance(record, Evaluation):
        raise InputError(
            "A gain holds only for the bins and features that were measured. Run `evaluate` again."
        )
    origin = record.reselection.job if record.reselection else _without_fine_bins(record)
    given = {name: value for name, value in options.items() if value is not None}
    stored = {k: v for k, v in record.settings.get("job", {}).items() if k in Job.__struct_fields__}
    stored |= {"cuts": record.reselection.cuts} if record.reselection else {}
    party, first = settings.load(None, stored | given), origin.settings.get("job", {})
    job, named = party.job, [(feature.name, feature.party) for feature in record.features]
    if job.max_vif < (limit := first.get("max_vif", Job().max_vif)):
        raise InputError(
            f"The job ran with --max-vif {limit:g}, and a stricter limit needs a new job."
        )
    rules = Rules(
        job.min_iv, job.max_psi, job.max_vif, job.max_correlation, find_features(named, job.keep)
    )

    features = [
        evidence.measured(feature, list(record.period_rows or ())) for feature in record.features
    ]
    own_cuts = {
        find_feature(named, name, "--cuts"): b for name, b in cuts.read(party.data.cuts).items()
    }
    merges = bool(given.keys() & {"binning", "bins"})
    if (merges or own_cuts or "good_weight" in given) and not any(f.fine for f in features):
        raise InputError("This result holds no fine bins, so only its limits can change.")
    if merges and all(f.fine.rule == "final" for f in features if f.fine):
        raise InputError("This job counted no fine bins, so only --cuts can merge its bins.")
    features = [_again(feature, job, merges, own_cuts.get(f)) for f, feature in enumerate(features)]
    judged = verdicts.screening(
        features, rules, Collinearity(Elimination(), {}), {}, record.matched_rows
    )

    kept_before = find_features(named, first.get("keep", ()))
    steps, holds = _carry_over(origin, judged.features, rules, kept_before, first)
    match = record.match and msgspec.structs.replace(record.match)
    if match:
        sample.weigh_bad_rates(match, job.good_weight)
    return msgspec.structs.replace(
        record,
        features=judged.features,
        steps=steps,
        match=match,
        adjusted_r2=msgspec.UNSET,
        settings=record.settings | {"job": msgspec.to_builtins(job)},
        reselection=Reselection(holds, origin, cuts.entries(party.data.cuts) or None),
    )


def _again(feature: Measured, job: Job, merges: bool, own_cuts: Bins | None) -> Measured:
    if (fine := feature.fine) is None or feature.merged_bin_of is None:
        return feature
    merged_bin_of = measures.merging(fine, job) if merges else feature.merged_bin_of
    if own_cuts:
        return measures.measure(feature, fine, _cut(feature.name, fine, own_cuts), job, False)
    return measures.measure(feature, fine, merged_bin_of, job, measures.is_fitted(fine, job))


def _cut(name: str, fine: Fine, wanted: Bins) -> Ints:
    """Groups go by the fine bins' labels, and what they leave out stands alone."""
    merged_bin_of, values = np.arange(len(fine.kinds)) + wanted.size, fine.kinds.count("value")
    labels = [
        cell.label for cell in bins.described(fine.kinds, fine.extents, merged_bin_of.tolist())
    ]
    if wanted.rule == "levels":
        if unknown := [level for level in wanted.levels if level not in labels]:
            raise InputError(
                f"{name!r} has no fine bin {unknown[0]!r}. It has: {', '.join(labels)}."
            )
        merged_bin_of[[labels.index(level) for level in wanted.levels]] = wanted.groups
        runs = np.count_nonzero(np.diff(merged_bin_of[:values])) + 1
        if fine.rule in ("cuts", "values") and runs > len(set(merged_bin_of[:values])):
            raise InputError(f"--cuts groups bins of {name!r} that are not neighbours.")
        return _in_order_of_appearance(merged_bin_of)
    spans = [
        (e.value, e.value)
        if e.value is not None
        else (
            -math.inf if e.low is None else math.nextafter(e.low, math.inf),
            math.inf if e.high is None else e.high,
        )
        for e in fine.extents[:values]
        if e and e.level is None and e.levels is None
    ]
    if len(spans) < values:
        raise InputError(
            f"The result has no cut points for {name!r}. Group its fine bins by label: "
            f"{', '.join(labels)}."
        )
    lows, highs = (np.searchsorted(wanted.numbers, ends) for ends in np.reshape(spans, (-1, 2)).T)
    if len(split := np.flatnonzero(lows != highs)):
        raise InputError(
            f"--cuts would split the fine bin {labels[split[0]]} of {name!r}. Cut at its ends, "
            f"or run a new job."
        )
    merged_bin_of[:values] = lows
    return _in_order_of_appearance(merged_bin_of)


def _in_order_of_appearance(merged_bin_of: Ints) -> Ints:
    places: dict[int, int] = {}
    return np.array([places.setdefault(home, len(places)) for home in merged_bin_of.tolist()])


def _carry_over(
    origin: Screening,
    features: Sequence[Feature],
    rules: Rules,
    kept_before: frozenset[int],
    first: Mapping[str, Any],
) -> tuple[list[Step], list[Figure]]:
    """Give the features that pass by themselves what the job found of them together."""
    before = origin.features
    entered = {f for f, feature in enumerate(before) if feature.vif is not None}
    passing = {f for f, feature in enumerate(features) if feature.kept}
    rebinned = {f for f in entered if _partition(before[f]) != _partition(features[f])}
    is_on_woe = first.get("values") == "woe"
    changed = (entered - passing) | (rebinned if is_on_woe else set())

    places = {(feature.name, feature.party): f for f, feature in enumerate(before)}
    order = [places[step.name, step.party] for step in origin.steps]
    is_looser = rules.max_vif > first.get("max_vif", Job().max_vif)
    by_name = dict(zip(qualified_names(list(places)), before, strict=True))
    ranges = [
        _worst_vif(origin, by_name[step.instead_of] if step.instead_of else before[f], step)
        for f, step in zip(order, origin.steps, strict=True)
    ]
    done = next(
        (i for i, (_, high) in enumerate(ranges) if is_looser and high <= rules.max_vif), len(order)
    )
    unsure = next(
        (i for i, (low, _) in enumerate(ranges) if is_looser and low <= rules.max_vif), done
    )
    dropped = [f for f in order[:done] if f in passing and f not in rules.keep]
    # A drop is in doubt if another matrix, or another order of IVs, might have spared it.
    rekept = rules.keep.intersection(order[:done]) | ((kept_before - rules.keep) & entered)
    is_other = bool(changed or rebinned or rekept)
    doubtful = {*order[unsure:done], *changed, *(entered if rekept else ())}
    if rules.keep != kept_before and any("exactly-collinear" in f.marks for f in before):
        changed = entered  # which of those is the dependent one follows from what is kept

    was_final = {f for f in entered if before[f].vif_final is not None}
    is_final_same = was_final == (entered & passing) - set(dropped) and not was_final & changed
    is_final_same &= all(before[f].kept or before[f].reason in _JOINT for f in passing - entered)
    for f in passing:
        feature, old = features[f], before[f]
        if f in entered:
            is_side_same = not any(before[g].party == old.party for g in changed)
            feature.vif = None if changed else old.vif
            feature.vif_local = old.vif_local if is_side_same else None
            feature.vif_final = old.vif_final if is_final_same else None
            feature.df, feature.vif_digits, feature.own_vif_stood_in = (
                old.df,
                old.vif_digits,
                old.own_vif_stood_in,
            )
            feature.marks += [
                m
                for m in old.marks
                if m == "vif-over" or (m == "exactly-collinear" and not changed)
            ]
        if f in dropped or (old.reason in _JOINT and f not in rules.keep):
            feature.kept, feature.reason, feature.value = False, old.reason, old.value
            feature.limit = rules.max_vif if old.reason == "vif" else old.limit
            feature.collinear_with, feature.correlated_with = (
                old.collinear_with,
                old.correlated_with,
            )
            doubtful |= {f} if is_other else set()
        elif f not in entered:
            why = old.not_assessed_code or "new-job"
            feature.not_assessed, feature.not_assessed_code = UNASSESSED[why], why
            doubtful |= {f} if why == "new-job" else set()
        if f in doubtful:
            feature.marks.append("needs-new-job")
    held: dict[Figure, bool] = {
        "vif": not changed,
        "vif_local": not changed,
        "vif_final": is_final_same,
    }
    steps = [step for f, step in zip(order, origin.steps, strict=True) if f in dropped]
    return steps, [figure for figure, is_held in held.items() if is_held]


def _worst_vif(origin: Screening, worst: Feature, step: Step) -> tuple[float, float]:
    """The range in which the VIF that called for this drop lay."""
    vif = step.worst_vif or step.vif
    if "exactly-collinear" in worst.marks and vif == worst.vif:
        return math.inf, math.inf
    if "vif-over" in worst.marks and vif == origin.vif_ceiling:
        return vif, math.inf
    half_unit = 10.0 ** (math.floor(math.log10(vif)) + 1 - (worst.vif_digits or 5)) / 2
    # Release 0.2 stored only the companion's VIF, and dropped that only within 10% of the worst.
    slack = 1.1 if step.instead_of and not step.worst_vif else 1
    return vif - half_unit, (vif + half_unit) * slack


def _partition(feature: Feature) -> list[list[int]]:
    return sorted(cell.fine or [] for cell in feature.bins or ())


def _without_fine_bins(record: Screening) -> Screening:
    features = [msgspec.structs.replace(feature, fine_bins=None) for feature in record.features]
    return msgspec.structs.replace(record, features=features, correlations=None)
