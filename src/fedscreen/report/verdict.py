"""A result in a few sentences."""

from decimal import Decimal
from functools import partial
from statistics import median

from fedscreen.config.settings import Language
from fedscreen.errors import GIVES_ROWS_AWAY, POOLING_ONLY
from fedscreen.privacy import promise
from fedscreen.report import comparison, drifts, gains
from fedscreen.report.words import Voice, joined, printable, say
from fedscreen.results.records import Comparison, Evaluation, Finished, Match, Screening, Stability


def sentences(record: Finished, lang: Language = "en") -> list[str]:
    """The headline first."""
    voice = Voice(lang, record.peer_name)
    if isinstance(record, Comparison):
        lines = comparison.sentences(record, voice)
    elif isinstance(record, Evaluation):
        lines = gains.sentences(record, voice)
        lines += [_who_matched(record.match, voice)] if record.match else []
    else:
        lines = (
            _screening(record, voice)
            if isinstance(record, Screening)
            else drifts.sentences(record, voice)
        )
    if isinstance(record, Screening) and record.match and record.match.rate_fall is not None:
        lines[0] = joined(voice, lines[0], _match_fell(record.match, voice))
    if isinstance(record, Screening) and record.rows_set_aside:
        tell = partial(say, voice=voice, people=record.people, count=record.rows_set_aside)
        lines.append(
            tell("One row stands for each of {people:,} people; {count:,} more were set aside.")
        )
    if record.noise and not isinstance(record, Comparison):
        lines += _noise(record, voice)
    elif GIVES_ROWS_AWAY.intersection(record.disclosed):
        lines.append(say(POOLING_ONLY, voice))
    if record.is_rehearsal:
        lines.append(say("This is a rehearsal: both files were on one machine.", voice))
    return lines


def _screening(record: Screening, voice: Voice) -> list[str]:
    tell, features = partial(say, voice=voice), record.features
    theirs = [feature for feature in features if feature.party == "participant"]
    lines = [
        tell(
            "Keep {kept} of {total} features, including {bought} of the participant's {theirs}.",
            kept=sum(f.kept for f in features),
            total=len(features),
            bought=sum(f.kept for f in theirs),
            theirs=len(theirs),
        )
    ]
    if match := record.match:
        if match.bad_rate_matched is not None:
            rate = tell("The bad rate is {rate:.2%}.", rate=match.bad_rate_matched)
            lines[0] = joined(voice, lines[0], rate)
        lines.append(
            tell(
                "{rows:,} rows matched, {rate:.1%} of the initiator's.",
                rows=match.overall.matched,
                rate=match.overall.rate,
            )
        )
        if match.bad_rate_unmatched is not None:
            lines.append(
                tell(
                    "The bad rate is {matched:.2%} in those and {unmatched:.2%} in the rest.",
                    matched=match.bad_rate_matched,
                    unmatched=match.bad_rate_unmatched,
                )
            )
        lines.append(_who_matched(match, voice))
    if record.period_rows is not None and len(record.period_rows) < 2:
        lines.append(tell("There is no PSI, as fewer than two periods have enough matched rows."))
    if names := record.unmatched_periods:
        lines.append(
            tell(
                "No row of these periods was counted, so PSI and IV say nothing of them: {names}.",
                names=", ".join(names),
            )
        )
    lines += _reselection(record, voice)
    if count := sum(bool(feature.not_assessed) for feature in features):
        lines.append(tell("Kept without a VIF: {count}.", count=count))
    if count := sum(feature.reason == "width" for feature in features):
        lines.append(
            tell(
                "Passed, but not among the strongest that the VIF step takes: {count}.", count=count
            )
        )
    if record.leverage and (count := record.leverage.initiator + record.leverage.participant):
        lines.append(
            tell("Extreme rows or values counted as missing for VIF: {count}.", count=count)
        )
    return lines


def _reselection(record: Screening, voice: Voice) -> list[str]:
    if record.reselection is None:
        return []
    tell, holds = partial(say, voice=voice), record.reselection.holds
    lines = [tell("Selected again from a saved result, with no partner, from the same counts.")]
    if "vif" in holds:
        lines.append(
            tell("The job's joint and local VIFs still hold, among the features that it assessed.")
        )
    else:
        lines.append(
            tell(
                "The job's joint VIFs no longer hold, nor the local ones of a side whose "
                "features or WOE have changed. Those of the drops are from the job."
            )
        )
    if "vif_final" in holds:
        lines.append(tell("Its final VIFs still hold."))
    else:
        lines.append(tell("Its final VIFs no longer hold."))
    if names := [printable(f.name) for f in record.features if "needs-new-job" in f.marks]:
        lines.append(tell("Only a new job can settle the VIF of: {names}.", names=", ".join(names)))
    return lines


def _noise(record: Screening | Stability, voice: Voice) -> list[str]:
    """How far it moves a typical figure, and what it promises."""
    tell = partial(say, voice=voice)
    errors = {
        "an IV by {error}": [getattr(feature, "iv_error", 0) for feature in record.features],
        "a PSI by {error}": [
            error
            for f in record.features
            for error in (getattr(f, "period_errors", None) or {"": f.psi_error}).values()
        ],
        "the gain by {error}": [record.gain.auc_error] if isinstance(record, Evaluation) else [],
    }
    moves = [tell("a count by about {noise:g}", noise=record.noise)]
    for text, each in errors.items():
        if some := [error for error in each if error]:
            moves.append(tell(text, error=f"{Decimal(f'{median(some):.1g}'):f}"))
    return [
        tell("The participant's noise moves {moves}.", moves=", ".join(moves)),
        joined(voice, tell(promise.SENTENCE, chance=record.promise), tell(promise.LIMITS)),
    ]


def _match_fell(match: Match, voice: Voice) -> str:
    periods = reversed((match.by_period or {}).items())
    period, lowest = min(periods, key=lambda item: item[1].rate)
    text = "But the match rate fell to {rate:.1%} in {period}."
    return say(text, voice, rate=lowest.rate, period=period)


def _who_matched(match: Match, voice: Voice) -> str:
    tell = partial(say, voice=voice)
    if cover := match.cover:
        return tell(
            "The participant learnt that those who matched are among {covered:,} of its {people:,} "
            "people, {ratio:.1f} for each of the initiator's. To it, each of those is a customer "
            "with a chance of {after:.2%}, up from {before:.2%}.",
            covered=cover.covered,
            people=cover.participant,
            ratio=cover.ratio,
            after=cover.matched / max(cover.covered, 1),
            before=cover.matched / cover.participant,
        )
    if match.kind == "hidden":
        return tell("The participant did not learn who matched.")
    return tell("The participant learnt exactly who matched.")
