"""The request and the offer of a job, and what can be checked before any data is used."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.config.settings import COVER, Role
from fedscreen.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.features import blank_rows, sample
from fedscreen.features.names import find_features
from fedscreen.features.profile import Preparation, profile
from fedscreen.features.sample import Grouping
from fedscreen.jobs.context import OwnSide
from fedscreen.jobs.messages import Covering, InitiatorScreen, ParticipantOffer
from fedscreen.jobs.steps import collinearity, estimate, matching
from fedscreen.jobs.steps.collinearity import OwnColumns
from fedscreen.jobs.steps.matching import Persons
from fedscreen.privacy import guards
from fedscreen.results.measurements import Rules
from fedscreen.stats import fine_bins
from fedscreen.stats.bins import MAX_LEVELS, Values
from fedscreen.tables import people
from fedscreen.tables.dates import Periods
from fedscreen.tables.label import looks_like_label

_OWN = "this side's sample"
_CLEAR_ROWS = 500  # of each class, from which noise costs a model almost nothing


def check(side: OwnSide, groups: Grouping) -> None:
    """What the initiator can tell before it connects."""
    asked, periods = request(side, groups, None), groups.periods
    job, rows = side.settings.job, groups.people.count
    if set_aside := asked.rows - rows:
        side.observer.note(
            f"The {asked.rows:,} rows are of {rows:,} people, so {set_aside:,} are set aside. One "
            "row stands for each person" + (", and one in each period." if periods else ".")
        )
    if side.data.label:
        everyone = side.workers.run(groups.everyone, side.workers.scratch)
        where = f"the training part of {_OWN}" if groups.held_out else _OWN
        guards.require_sample(everyone.labelled.count, side.settings.policy, where)
        everyone.require_classes(_OWN)
        if (fewest := everyone.totals.sizes[0].min()) < _CLEAR_ROWS and not job.counts_exactly:
            side.observer.note(
                f"With only {fewest:,} in the smaller class of {where}, the participant's noise "
                "will blur its IVs and can hide part of a gain. Use a larger sample if you can, "
                "before this spends an approval."
            )
    elif job.binning == "optimal" or job.values == "woe" or job.good_weight != 1:
        raise InputError("--binning optimal, --values woe and --good-weight need --label.")
    guards.require_sample(rows, side.settings.policy, _OWN)
    _require_room(side, asked, rows, 0, _OWN)
    if periods and groups.keys.unwanted and not groups.counts_unlabelled:
        side.observer.note(
            "With a shared match and raw values, PSI leaves the unlabelled rows out."
        )
    own: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    find_features(own, [name for name in side.settings.job.keep if name.startswith("initiator:")])
    for column in side.data.features if side.data.label is None else ():
        if looks_like_label(column):
            side.observer.note(
                f"{column.name!r} has two values and is named like a label, yet it is screened as "
                "a feature. If it is the label, name it with --label, or --exclude it."
            )


def grouping(side: OwnSide, periods: Periods | None) -> Grouping:
    """A participant that works out raw VIFs itself could not tell unlabelled rows from the rest."""
    keys, settings = matching.keys_of(side), side.settings
    is_told = settings.job.match_kind == "shared" and not settings.is_on_woe
    label, parts = side.data.label, keys.person
    if label and not settings.data.person:
        parts = _parts_that_bind(side, [label.read().numbers == 1], "labels")
    found = people.find(keys, parts, label, periods, side.workers)
    counts_unlabelled = bool(periods and keys.unwanted and not is_told)
    return Grouping(side.data.label, periods, keys, found, counts_unlabelled)


def _parts_that_bind(side: OwnSide, facts: Iterable[Bools], what: str) -> tuple[int, ...]:
    keys = matching.keys_of(side)
    if (parts := people.parts_that_bind(keys, facts, side.workers)) != keys.person:
        side.observer.note(
            f"Rows with the same {keys.names[parts[0]]!r} agree in their {what}, so they count as "
            "one person. If they are not, set person."
        )
    return parts


def bound(side: OwnSide, groups: Grouping, offered: ParticipantOffer) -> Grouping:
    """Rows that are one person to either side, as IDs are now spelt, count once.

    Under `--exact`, `--person` can be looser than the participant's.
    """
    keys, parts = matching.keys_of(side), groups.people.parts
    if offered.noise or not side.settings.data.person:
        parts = tuple(part for part in parts if part in offered.person)
    if not parts:
        raise InputError(
            "The two sides name a person by different parts of the key. Agree on --person, and "
            "person under the participant's [data]."
        )
    if parts == groups.people.parts and keys is groups.keys:
        return groups
    found = people.find(keys, parts, groups.label, groups.periods, side.workers)
    if found.count == groups.people.count and keys.count == groups.keys.count:
        return replace(groups, keys=keys)
    named = ", ".join(repr(keys.names[part]) for part in parts)
    side.observer.note(f"To the participant a person is {named}, and that binds this side too.")
    groups = replace(groups, keys=keys, people=found)
    check(side, groups)
    return groups


def request(
    side: OwnSide, groups: Grouping, persons: Persons | None, widths: Sequence[int] = ()
) -> InitiatorScreen:
    """By default each feature on WOE has a width of 1."""
    job, label, keys, periods = side.settings.job, groups.label, groups.keys, groups.periods
    is_optimal = label is not None and job.binning != "quantile"
    bins = max(job.bins, fine_bins.STEPS) if is_optimal else job.bins
    widths = widths or [1 if side.settings.is_on_woe else c.width for c in side.data.features]
    return InitiatorScreen(
        job.method,
        job.match_kind,
        Covering(job.cover or COVER, persons.part, persons.count) if persons else None,
        job.ridge,
        bins if label or periods else None,
        job.match_kind != "shared" or is_optimal,
        side.settings.is_on_woe,
        keys.count,
        tuple(widths),
        len(keys.shapes),
        label is not None,
        job.period if periods else None,
        groups.periods_shape[0],
        math.prod(groups.totals_shape) + math.prod(groups.periods_shape),
        job.tell_kept,
        job.counts_exactly,
        (len(job.sizes) or 2) if groups.held_out else 0,
    )


def offer(side: OwnSide, asked: InitiatorScreen) -> tuple[ParticipantOffer, Persons | None, Ints]:
    """Also the rows from which its bins are learnt, under noise."""
    keys, policy, columns = matching.keys_of(side), side.settings.policy, side.data.features
    if asked.key_parts != len(keys.shapes):
        raise InputError(
            f"The other side's key has {asked.key_parts} column(s) and this side's "
            f"{len(keys.shapes)}. Agree on the ID columns and their order.",
            Cause.KEY_PARTS,
        )
    persons = matching.persons(side, asked.cover.part) if asked.cover else None
    parts = keys.person
    if not (side.settings.data.person or asked.is_exact):
        parts = _parts_that_bind(side, (_halves(column.read()) for column in columns), "values")
    rows, most = people.one_each(keys, parts, side.workers)
    telling = side.workers.run(blank_rows.telling_feature, columns, rows) if asked.models else None
    return (
        ParticipantOffer(
            keys.count,
            persons.count if persons else keys.count,
            tuple(keys.shapes),
            parts,
            policy.min_rows,
            tuple((column.name, column.kind) for column in columns),
            tuple(column.width for column in columns),
            tuple(side.data.left_out),
            "bin-edges" in policy.allow,
            policy.max_bins,
            0 if asked.is_exact else policy.noise,
            min(most, max(asked.slots, 1)),
            telling,
        ),
        persons,
        rows,
    )


def _halves(values: Values) -> Bools:
    ordered = np.sort(values.present())
    middle = ordered[len(ordered) // 2] if len(ordered) else 0
    return np.asarray(
        values.numbers > middle if (ordered > middle).any() else values.numbers < middle
    )


def rules(side: OwnSide, asked: InitiatorScreen, offered: ParticipantOffer, rows: int) -> Rules:
    """The initiator's, once it has checked that the job can go ahead with this offer."""
    job, method = side.settings.job, collinearity.method_of(asked)
    count, telling = len(offered.features), offered.tells_blank_rows
    if len(offered.widths) != count or not (telling is None or (asked.models and telling < count)):
        raise ProtocolError("the widths do not fit the features")
    if asked.is_exact == bool(offered.noise):
        raise ProtocolError("the noise is not as asked")
    if asked.bins and job.bins > offered.max_bins:
        raise RefusedError(
            f"The participant's max_bins is {offered.max_bins}. Give --bins {offered.max_bins} "
            f"or fewer.",
            Cause.MANY_BINS,
        )
    if asked.bins and asked.bins_each > offered.max_bins + 1:
        side.observer.note(
            f"The participant's policy gives each feature at most {offered.max_bins} fine bins."
        )
    named: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    named += [(name, "participant") for name, _ in offered.features]
    keep = find_features(named, job.keep)
    their_columns = sum(kind == "number" or method.assesses_text for _, kind in offered.features)
    _require_room(side, asked, min(rows, offered.rows), their_columns, "the smaller sample")
    if job.match is None and asked.match == "hidden":
        estimate.require_affordable(asked, offered, side.settings.policy)
    return Rules(job.min_iv, job.max_psi, job.max_vif, job.max_correlation, keep)


def _require_room(
    side: OwnSide, asked: InitiatorScreen, rows: int, theirs: int, where: str
) -> None:
    """Without a label or periods, nothing will narrow the features."""
    method, columns = collinearity.method_of(asked), side.data.features
    ours = sum(MAX_LEVELS if column.kind == "text" else 1 for column in columns)
    if asked.bins or method.room(rows).holds(ours, theirs):
        return
    everyone = sample.every_row(matching.keys_of(side), side.workers.scratch)
    whole = Preparation(everyone, None, side.workers.scratch)
    encoded = [p.encoded for p in side.workers.map(profile, ((c, whole) for c in columns))]
    own = OwnColumns(method, encoded, rows)
    ours = sum(own.width(f, guards.SUPPORT) for f in range(len(columns)))
    for part in encoded:
        part.path.unlink()
    collinearity.require_room(method, rows, ours, theirs, where)
