"""What the initiator of `screen` or `evaluate` works out and checks alone, before it connects."""

from collections.abc import Iterable, Sequence

from fedscreen.arrays import Bools
from fedscreen.config.limits import MAX_ROWS
from fedscreen.config.settings import COVER, Role
from fedscreen.errors import Cause, InputError, RefusedError
from fedscreen.features import sample
from fedscreen.features.names import find_features
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import own_widths
from fedscreen.features.sample import Grouping
from fedscreen.jobs.plan import Covering, InitiatorScreen
from fedscreen.privacy import guards
from fedscreen.protocols.vif.entry import Admission
from fedscreen.stats import fine_bins
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.tables import people
from fedscreen.tables.dates import Periods
from fedscreen.tables.label import looks_like_label

_OWN = "this side's sample"
_CLEAR_ROWS = 500  # of each class, from which noise costs a model almost nothing


def group(side: OwnSide, periods: Periods | None) -> Grouping:
    """Find who is one person, and which row stands for each."""
    label = side.data.label
    parts = side.keys.person
    if label and not side.settings.data.person:
        parts = parts_that_bind(side, [label.read().numbers == 1], "labels")
    # A participant that has its own columns could not tell unlabelled rows from the rest.
    is_told_rows = side.settings.job.match_kind == "shared" and not side.settings.is_on_woe
    return Grouping(
        label=label,
        periods=periods,
        keys=side.keys,
        people=people.find(side.keys, parts, label, periods, side.workers),
        counts_unlabelled=bool(periods and side.keys.unwanted and not is_told_rows),
    )


def parts_that_bind(side: OwnSide, facts: Iterable[Bools], what: str) -> tuple[int, ...]:
    """The parts of the key that name a person, where no setting says."""
    parts = people.parts_that_bind(side.keys, facts, side.workers)
    if parts != side.keys.person:
        side.observer.note(
            f"Rows with the same {side.keys.names[parts[0]]!r} agree in their {what}, so they "
            "count as one person. If they are not, set person."
        )
    return parts


def request(
    side: OwnSide, grouping: Grouping, widths: Sequence[int] = (), levels: Sequence[int] = ()
) -> InitiatorScreen:
    """For `evaluate`, `widths` are those of the own model, and `levels` of each segment column."""
    job = side.settings.job
    is_on_woe = side.settings.is_on_woe
    is_optimal = grouping.label is not None and job.binning != "quantile"
    bins = fine_bins.to_count(job.bins, is_optimal)
    covering = None
    if job.match == "cover":
        part = side.keys.most_distinct(range(len(side.keys.shapes)))
        covering = Covering(job.cover or COVER, part, side.people_named_by(part).count)
    return InitiatorScreen(
        job="evaluate" if grouping.held_out else "screen",
        method=job.method,
        values="woe" if is_on_woe else "raw",
        match=job.match_kind,
        cover=covering,
        ridge=job.ridge,
        bins=bins if grouping.label or grouping.periods else None,
        has_fine_bins=job.match_kind != "shared" or is_optimal,
        rows=grouping.keys.count,
        widths=tuple(widths or [1 if is_on_woe else c.width for c in side.data.features]),
        key_parts=len(grouping.keys.shapes),
        has_label=grouping.label is not None,
        period=job.period if grouping.periods else None,
        period_runs=grouping.periods_shape[0],
        groups=grouping.group_count,
        tells_kept=job.tell_kept,
        is_exact=job.counts_exactly,
        models=(len(job.sizes) or 2) if grouping.held_out else 0,
        bundles=len(job.bundle) if grouping.held_out else 0,
        segment_levels=tuple(levels),
    )


def check(side: OwnSide, grouping: Grouping) -> None:
    """Refuse a sample that no partner could help, and point out what may be a mistake."""
    job = side.settings.job
    note = side.observer.note
    rows = grouping.keys.count
    people_count = grouping.people.count
    if rows > people_count:
        note(
            f"The {rows:,} rows are of {people_count:,} people, so {rows - people_count:,} are set "
            "aside. One row stands for each person"
            + (", and one in each period." if grouping.periods else ".")
        )
    if side.data.label:
        _check_classes(side, grouping)
    elif job.binning == "optimal" or job.values == "woe" or job.good_weight != 1:
        raise InputError("--binning optimal, --values woe and --good-weight need --label.")
    guards.require_sample(people_count, side.settings.policy, _OWN)
    require_room(side, grouping, people_count, 0, _OWN)
    if grouping.periods and grouping.keys.unwanted and not grouping.counts_unlabelled:
        note("With a shared match and raw values, PSI leaves the unlabelled rows out.")
    own: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    find_features(own, [name for name in job.keep if name.startswith("initiator:")])
    if side.data.label is None:
        for column in filter(looks_like_label, side.data.features):
            note(
                f"{column.name!r} has two values and is named like a label, yet it is screened as "
                "a feature. If it is the label, name it with --label, or --exclude it."
            )


def _check_classes(side: OwnSide, grouping: Grouping) -> None:
    everyone = side.workers.run(grouping.everyone, side.workers.scratch)
    where = f"the training part of {_OWN}" if grouping.held_out else _OWN
    guards.require_sample(everyone.training.count, side.settings.policy, where)
    everyone.require_classes(_OWN)
    fewest = everyone.totals.sizes[0].min()
    if fewest < _CLEAR_ROWS and not side.settings.job.counts_exactly:
        side.observer.note(
            f"With only {fewest:,} in the smaller class of {where}, the participant's noise "
            "will blur its IVs and can hide part of a gain. Use a larger sample if you can, "
            "before this spends an approval."
        )


def require_room(side: OwnSide, grouping: Grouping, rows: int, theirs: int, where: str) -> None:
    """Without a label or periods nothing will narrow the features, so all of them must fit."""
    if grouping.label or grouping.periods:
        return
    columns = side.data.features
    admission = Admission(side.settings.job.method, is_passing_secret=False)
    room = admission.room(rows)
    if room.holds(sum(MAX_LEVELS if c.kind == "text" else 1 for c in columns), theirs):
        return
    taken = [c for c in columns if c.kind == "number" or admission.takes_text]
    ours = sum(own_widths(taken, sample.every_row(side.keys, side.workers.scratch), side.workers))
    largest = admission.room(MAX_ROWS)
    if not largest.holds(ours, theirs):
        raise RefusedError(
            f"This job has at least {ours + theirs:,} columns, and this method takes "
            f"{largest.together:,} in all, and {largest.participant:,} a side. Narrow it with "
            "--columns or --exclude, or a shorter list on the participant's side. With --label, "
            "the strongest go in.",
            Cause.MANY_COLUMNS,
        )
    guards.require_size(rows, ours if theirs <= room.participant else theirs, where)
