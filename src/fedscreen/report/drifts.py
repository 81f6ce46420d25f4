"""The sentences and the tables by bin of `stability`. The latest period leads."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from fedscreen.report.words import Voice, Words, joined, printable, say
from fedscreen.results.records import FEED_ALARMS, NO_PERIODS, SHIFTS, Drift, Shift, Stability
from fedscreen.stats.divergence import least_for_a_verdict

_MOST_NAMED = 8


def sentences(record: Stability, voice: Voice) -> list[str]:
    tell, latest = partial(say, voice=voice), record.latest_period
    lines = _latest(record, voice)
    quiet = (
        "stable",
        "small-sample",
        "watch" if record.settings.get("job", {}).get("fail_on") == "shifted" else "",
    )
    if others := [
        d for d in record.features if d.name in record.alarms and record.latest_band(d) in quiet
    ]:
        warning = tell(
            "But see the other periods, small samples or undated rows of: {names}.",
            names=_names(others),
        )
        lines[0] = joined(voice, lines[0], warning)
    if faults := [tell(FEED_ALARMS[alarm]) for alarm in record.feed_alarms]:
        alarm = tell("Alarm: {faults}.", faults=Words.SEPARATOR.join(faults))
        lines[0] = joined(voice, alarm, lines[0])
    unjudged = sorted(
        {*record.small_periods, *record.unanswered_periods} - {*record.future_periods}
    )
    if later := [period for period in unjudged if period > (latest or "")]:
        lines.append(tell("Too few rows for a verdict in: {names}.", names=", ".join(later)))
    if record.future_periods:
        lines.append(tell("Not yet begun: {names}.", names=", ".join(record.future_periods)))
    bands = Counter(drift.band for drift in record.features)
    if latest and not bands["small-sample"]:
        figures: dict[str, Any] = {name: bands[name] for name in ("shifted", "watch", "stable")}
        lines.append(
            tell(
                "Over the whole sample: {shifted} shifted, {watch} to watch, {stable} stable.",
                **figures,
            )
        )
    if record.periods[1:]:
        count = sum("shifted" in (drift.period_bands or {}).values() for drift in record.features)
        lines.append(
            tell(
                "Shifted in at least one of the {periods} periods: {count}.",
                periods=len(record.periods),
                count=count,
            )
        )
    if code := record.periods_reason_code:
        lines.append(tell("There is no PSI by period: {reason}.", reason=tell(NO_PERIODS[code])))
    return lines


def cause(shift: Shift, voice: Voice) -> str:
    return say(
        SHIFTS[shift.code], voice, bin=printable(shift.bin), before=shift.before, after=shift.after
    )


def in_band(record: Stability, band: str | None) -> list[Drift]:
    """In the latest period, the worst first. None is for those that could not be compared."""
    found = (drift for drift in record.features if record.latest_band(drift) == band)
    return sorted(found, key=lambda drift: -(record.latest_psi(drift) or 0))


def _latest(record: Stability, voice: Voice) -> list[str]:
    tell, total = partial(say, voice=voice), len(record.features)
    shifted, watch, missing = (in_band(record, band) for band in ("shifted", "watch", None))
    if in_band(record, "small-sample"):
        lines = [
            tell(
                "No verdict: a sample has fewer than {rows:,} rows.",
                rows=least_for_a_verdict(record.noise),
            )
        ]
    elif len(missing) == total:
        lines = [tell("No verdict: no feature could be compared.")]
    elif shifted:
        lines = [
            tell(
                "{count} of {total} features shifted: {names}.",
                count=len(shifted),
                total=total,
                names=_names(shifted),
            )
        ]
    else:
        lines = [tell("None of {total} features shifted.", total=total - len(missing))]
    if record.latest_period:
        lines[0] = tell("{period}: {verdict}", period=record.latest_period, verdict=lines[0])
    if missing:
        gone = tell("Vanished, or not comparable: {names}.", names=_names(missing))
        lines[0] = joined(voice, lines[0], gone)
    lines += [
        tell("{name}: {cause}.", name=printable(drift.name), cause=cause(drift.cause, voice))
        for drift in [*shifted, *watch][:_MOST_NAMED]
        if drift.cause
    ]
    return [*lines, tell("To watch: {names}.", names=_names(watch))] if watch else lines


def _names(drifts: Sequence[Drift]) -> str:
    names = [printable(drift.name) for drift in drifts[:_MOST_NAMED]]
    return ", ".join(names) + (f" (+{len(drifts) - _MOST_NAMED})" if drifts[_MOST_NAMED:] else "")
