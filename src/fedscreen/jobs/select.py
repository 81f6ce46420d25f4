"""`select`: other limits or bins for a finished screening, from the counts that its result holds.

Bins, IV and PSI can be worked out again exactly. VIFs cannot, as the matrix never opened. But no
VIF rises when a feature goes, so the job's drops, up to the first that was within a looser limit,
still leave a sound set. A figure that might differ in a new job is removed, and a doubtful verdict
marked. Features go by their position in the result.
"""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import msgspec

from fedscreen.config import loading
from fedscreen.config.settings import Job, Party
from fedscreen.errors import InputError
from fedscreen.features import sample
from fedscreen.features.names import find_feature, find_features
from fedscreen.results.features import Feature, Unassessed, qualified_names
from fedscreen.results.records import Evaluation, Figure, Reselection, Screening, VifDrop
from fedscreen.stats import fitting, selection
from fedscreen.stats.fine_counts import FineCounts, merging_of
from fedscreen.stats.selection import Rules
from fedscreen.stats.stepwise import Drop
from fedscreen.tables import cuts

_ONLY_IN_A_JOB = ("width", "correlation")  # reasons that no other rules can undo, but `--keep`


def select(record: Screening, options: Mapping[str, Any]) -> Screening:
    if isinstance(record, Evaluation):
        raise InputError(
            "A gain holds only for the bins and features that were measured. Run `evaluate` again."
        )
    original = record.reselection.job if record.reselection else _without_fine_bins(record)
    given = {name: value for name, value in options.items() if value is not None}
    party = _settings(record, given)
    rules = _rules(record, msgspec.to_builtins(party.job))
    original_rules = _rules(original, original.settings.get("job", {}))
    if rules.max_vif < original_rules.max_vif:
        raise InputError(
            f"The job ran with --max-vif {original_rules.max_vif:g}, and a stricter limit needs "
            "a new job."
        )

    features = _refitted(record, original, party, given)
    standing = _what_stands(original, original_rules, features, rules)
    for f, feature in enumerate(features):
        standing.amend(feature, f)

    result = copy(record)
    result.features = selection.select(features, rules, standing.dropped, standing.unassessed)
    result.steps = standing.steps
    result.adjusted_r2 = msgspec.UNSET
    result.settings = record.settings | {"job": msgspec.to_builtins(party.job)}
    result.reselection = Reselection(
        standing.figures, original, cuts.entries(party.data.cuts) or None
    )
    if record.match:
        result.match = copy(record.match)
        sample.weigh_bad_rates(result.match, party.job.good_weight)
    return result


def _without_fine_bins(record: Screening) -> Screening:
    features = [msgspec.structs.replace(feature, fine_bins=None) for feature in record.features]
    return msgspec.structs.replace(record, features=features, correlations=None)


def _settings(record: Screening, given: Mapping[str, Any]) -> Party:
    """Those of the result, with the given ones in their place."""
    stored = {k: v for k, v in record.settings.get("job", {}).items() if k in Job.__struct_fields__}
    if record.reselection:
        stored["cuts"] = record.reselection.cuts
    return loading.load(None, {**stored, **given})


def _rules(record: Screening, stored: Mapping[str, Any]) -> Rules:
    job = {**msgspec.structs.asdict(Job()), **stored}
    keep = find_features([(f.name, f.party) for f in record.features], job["keep"])
    return Rules(job["min_iv"], job["max_psi"], job["max_vif"], job["max_correlation"], keep)


def _refitted(
    record: Screening, original: Screening, party: Party, given: Mapping[str, Any]
) -> list[Feature]:
    """Copies of the job's own records, with the bins now asked for, or else the result's."""
    named = [(feature.name, feature.party) for feature in record.features]
    own_cuts = {find_feature(named, n, "--cuts"): c for n, c in cuts.read(party.data.cuts).items()}
    merges_anew = "binning" in given or "bins" in given
    rules = {feature.fine_rule for feature in record.features if feature.fine_bins}
    if (merges_anew or own_cuts or "good_weight" in given) and not rules:
        raise InputError("This result holds no fine bins, so only its limits can change.")
    if merges_anew and rules == {"final"}:
        raise InputError("This job counted no fine bins, so only --cuts can merge its bins.")

    features = []
    for f, latest in enumerate(record.features):
        feature = copy(original.features[f])
        feature.is_constant |= feature.reason == "constant"  # release 0.1 stored only the reason
        feature.fine_bins = latest.fine_bins
        if counts := FineCounts.stored_in(latest, list(record.period_rows or ())):
            if f in own_cuts:
                merged_bin_of = fitting.merge_by_hand(feature.name, counts, own_cuts[f])
            elif merges_anew:
                merged_bin_of = fitting.merge(counts, party.job)
            else:
                merged_bin_of = merging_of(latest)
            feature = fitting.refit(feature, counts, merged_bin_of, party.job, f in own_cuts)
        features.append(feature)
    return features


@dataclass(frozen=True)
class _Standing:
    """What is still true of the job's VIF step, for the features that now pass alone."""

    assessed: set[int]
    figures: list[Figure]  # the kinds of VIF that hold for all of those
    changed_parties: set[str]  # whose columns in the matrix would now differ
    steps: list[VifDrop]
    dropped: dict[int, Drop]
    unassessed: dict[int, Unassessed]
    doubtful: set[int]

    def amend(self, feature: Feature, f: int) -> None:
        """Remove what a new job might not find, and mark a verdict that is in doubt."""
        is_assessed = f in self.assessed
        marks = set(feature.marks)
        if not is_assessed:
            feature.df = feature.vif_digits = None
            feature.own_vif_stood_in = False
            marks.discard("vif-over")
        if not is_assessed or "vif" not in self.figures:
            feature.vif = None
            marks.discard("exactly-collinear")
        if not is_assessed or feature.party in self.changed_parties:
            feature.vif_local = None
        if not is_assessed or "vif_final" not in self.figures:
            feature.vif_final = None
        if f in self.doubtful:
            marks.add("needs-new-job")
        feature.marks = list(marks)


def _what_stands(
    original: Screening, original_rules: Rules, features: Sequence[Feature], rules: Rules
) -> _Standing:
    before = original.features
    named = [(feature.name, feature.party) for feature in before]
    position_of = {name: f for f, name in enumerate(qualified_names(named))}

    # Which columns of the job's matrix would be gone or different now?
    entered = {f for f, feature in enumerate(before) if feature.vif is not None}
    passing = set(range(len(features))) - selection.failed_alone(features, rules).keys()
    rebinned = {f for f in entered if _partition(before[f]) != _partition(features[f])}
    changed = entered - passing
    if original.settings.get("job", {}).get("values") == "woe":
        changed |= rebinned

    # A looser limit undoes the drops from the first that was surely within it.
    steps: dict[int, VifDrop] = {}
    doubtful = set(changed)
    is_unsure = False
    for step in original.steps:
        f = named.index((step.name, step.party))
        if rules.max_vif > original_rules.max_vif:
            worst = before[position_of[step.instead_of] if step.instead_of else f]
            low, high = _range_of_worst_vif(step, worst, original.vif_ceiling)
            if high <= rules.max_vif:
                break
            is_unsure |= low <= rules.max_vif
        steps[f] = step
        if is_unsure:
            doubtful.add(f)
    released = entered & (original_rules.keep - rules.keep)
    is_keep_different = bool(released or rules.keep & steps.keys())
    steps = {f: step for f, step in steps.items() if f in passing - rules.keep}

    dropped = {}
    for f in passing - rules.keep:
        old = before[f]
        if old.reason and (f in steps or old.reason in _ONLY_IN_A_JOB):
            limit = rules.max_vif if old.reason == "vif" else old.limit
            partner = position_of.get(old.collinear_with or old.correlated_with or "")
            dropped[f] = Drop(old.reason, old.value, limit, partner)
    unassessed: dict[int, Unassessed] = {
        f: before[f].not_assessed_code or "new-job" for f in passing - entered - dropped.keys()
    }

    # A drop is in doubt if another matrix, or another order of IVs, might have spared it.
    doubtful |= {f for f, why in unassessed.items() if why == "new-job"}
    if changed or rebinned or is_keep_different:
        doubtful |= dropped.keys()
    if is_keep_different:
        doubtful |= entered
    if rules.keep != original_rules.keep and any("exactly-collinear" in f.marks for f in before):
        changed = entered  # which of those is the dependent one follows from what is kept

    figures: list[Figure] = [] if changed else ["vif", "vif_local"]
    was_final = {f for f in entered if before[f].vif_final is not None}
    is_any_new = any(before[f].reason not in (None, *_ONLY_IN_A_JOB) for f in passing - entered)
    if was_final == (entered & passing) - steps.keys() and not (was_final & changed or is_any_new):
        figures.append("vif_final")
    return _Standing(
        assessed=entered & passing,
        figures=figures,
        changed_parties={before[f].party for f in changed},
        steps=list(steps.values()),
        dropped=dropped,
        unassessed=unassessed,
        doubtful=doubtful & passing,
    )


def _range_of_worst_vif(step: VifDrop, worst: Feature, ceiling: int | None) -> tuple[float, float]:
    """The range in which the VIF that called for this drop lay, before it was rounded."""
    vif = step.worst_vif or step.vif
    if "exactly-collinear" in worst.marks and vif == worst.vif:
        return math.inf, math.inf
    if "vif-over" in worst.marks and vif == ceiling:
        return vif, math.inf
    digits = worst.vif_digits or 5  # an unrounded VIF is good to about so many
    half_unit = 10.0 ** (math.floor(math.log10(vif)) + 1 - digits) / 2
    # Release 0.2 stored only the companion's VIF, and dropped that only within 10% of the worst.
    slack = 1.1 if step.instead_of and not step.worst_vif else 1
    return vif - half_unit, (vif + half_unit) * slack


def _partition(feature: Feature) -> list[list[int]]:
    return sorted(each.fine or [] for each in feature.bins or ())
