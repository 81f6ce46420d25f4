"""The result and the report of `compare` on results of `stability`: many partners on one page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from importlib.metadata import version

from fedscreen.report.contents import NAME, PSI, Listing, SideBySide
from fedscreen.report.stability import COLOURS, cause_of
from fedscreen.report.table import Field, Row, Table, field, noisy
from fedscreen.report.words import Phrase, Word, Words, printable
from fedscreen.results.drift import FEED_ALARMS, UNANSWERED, Drift, LatestDrift, Monitored
from fedscreen.results.records import Overview, Stability

_WORST_FIRST = ("shifted", None, "watch", "stable", "small-sample")  # None is not compared
_PARTNER = field("partner", "Partner")
_PARTNER_FIELDS = [
    _PARTNER,
    field("period", "Latest period"),
    field("shifted", "Shifted", "count"),
    field("not_compared", "Not compared", "count"),
    field("watch", "To watch", "count"),
    field("psi", "Highest PSI", "3"),
    field("feed_alarms", "Alarm"),
    field("finished", "Finished"),
]
_FEATURE_FIELDS = [_PARTNER, NAME, PSI, field("band", "Verdict"), field("cause", "Likely cause")]


def overview(results: Mapping[str, Stability]) -> Overview:
    """From each partner's name and result. The worst partner comes first, and its worst feature."""
    partners = [
        Monitored(
            name=name,
            period=result.latest_period,
            finished=result.finished,
            feed_alarms=result.feed_alarms,
            alarms=result.alarms,
            features=sorted((_latest(result, drift) for drift in result.features), key=_rank),
        )
        for name, result in results.items()
    ]
    partners.sort(key=_severity, reverse=True)
    return Overview(
        partners=partners,
        version=version("fedscreen"),
        finished=max(partner.finished for partner in partners),
        is_rehearsal=any(result.is_rehearsal for result in results.values()),
    )


def _latest(result: Stability, drift: Drift) -> LatestDrift:
    return LatestDrift(
        name=drift.name,
        psi=result.latest_psi(drift),
        psi_error=result.latest_psi_error(drift),
        band=result.latest_band(drift),
        cause=drift.cause,
        reason_code=drift.reason_code,
    )


def _rank(drift: LatestDrift) -> tuple[int, float]:
    return _WORST_FIRST.index(drift.band), -(drift.psi or 0)


def _severity(partner: Monitored) -> tuple[bool, int, bool, int, float]:
    """A broken feed comes first, since its PSIs say nothing of the present."""
    bands = Counter(drift.band for drift in partner.features)
    return (
        bool(partner.feed_alarms),
        bands["shifted"] + bands[None],
        _needs_attention(partner),
        bands["watch"],
        max((drift.psi or 0 for drift in partner.features), default=0),
    )


def _needs_attention(partner: Monitored) -> bool:
    bands = {drift.band for drift in partner.features}
    return bool(partner.feed_alarms or partner.alarms or bands - {"stable", "watch"})


class OverviewReport(SideBySide):
    record: Overview
    peer_role = "partner"
    verdict_tables = ("partners",)

    @cached_property
    def drifts(self) -> list[tuple[Monitored, LatestDrift]]:
        """Of all the partners, the worst first."""
        pairs = [(partner, drift) for partner in self.record.partners for drift in partner.features]
        return sorted(pairs, key=lambda pair: _rank(pair[1]))

    def headline(self) -> Iterator[str]:
        partners = self.record.partners
        if names := [printable(partner.name) for partner in partners if _needs_attention(partner)]:
            text = "{count} of {total} partners need attention: {names}."
            yield self.say(text, count=len(names), total=len(partners), names=", ".join(names))
        else:
            yield self.say("No feature shifted at any of {total} partners.", total=len(partners))

    def details(self) -> Iterator[str]:
        partners = self.record.partners
        shifted_at = Counter(drift.name for _, drift in self.drifts if drift.band == "shifted")
        if common := [printable(name) for name, count in shifted_at.items() if count > 1]:
            yield self.say("Shifted at more than one partner: {names}.", names=", ".join(common))
        periods = {partner.period for partner in partners}
        if len(periods) > 1:
            yield self.say("Each partner is shown in its own latest period, and these differ.")

    def job_tables(self) -> dict[str, Table]:
        partners = self.record.partners
        names = list(dict.fromkeys(drift.name for _, drift in self.drifts))
        grid = []
        for partner in partners:
            psis = {drift.name: noisy(drift.psi, drift.psi_error) for drift in partner.features}
            grid.append([partner.name, *map(psis.get, names)])
        grid_fields = [_PARTNER, *(Field(f"psi:{name}", name, "3") for name in names)]
        features = (_feature_row(partner, drift) for partner, drift in self.drifts)
        return {
            "partners": Table.of("Partners", _PARTNER_FIELDS, map(_partner_row, partners)),
            "psi_by_partner": Table("PSI by partner", grid_fields, grid),
            "features": Table.of("Stability", _FEATURE_FIELDS, features),
        }

    def not_stable(self) -> Listing:
        """The first rows of the table of features, with their bands."""
        table = self.tables["features"]
        bands = [drift.band for _, drift in self.drifts if drift.band in _WORST_FIRST[:3]]
        worst = Table(table.title, table.fields, table.rows[: len(bands)])
        return Listing.by_row(worst.filled(), (COLOURS[band] for band in bands))

    def summary(self, width: int) -> Iterator[Listing | str]:
        partners = self.tables["partners"]
        yield Listing(partners.select(*partners.columns[:-1]))
        if (listing := self.not_stable()).table.rows:
            yield listing


def _partner_row(partner: Monitored) -> Row:
    bands = Counter(drift.band for drift in partner.features)
    highest = max(partner.features, key=lambda drift: drift.psi or 0)
    faults = [FEED_ALARMS[alarm] for alarm in partner.feed_alarms]
    if bands["small-sample"]:
        faults.append("small-sample")
    if {*partner.alarms} - {d.name for d in partner.features if d.band in _WORST_FIRST[:3]}:
        faults.append("an alarm in other periods or rows")
    return {
        "partner": partner.name,
        "period": partner.period,
        "shifted": bands["shifted"],
        "not_compared": bands[None],
        "watch": bands["watch"],
        "psi": noisy(highest.psi, highest.psi_error),
        "feed_alarms": Words.of(*faults),
        "finished": partner.finished[:10],
    }


def _feature_row(partner: Monitored, drift: LatestDrift) -> Row:
    cause: str | None = None
    if drift.reason_code:
        cause = Word(UNANSWERED[drift.reason_code])
    elif drift.cause:
        cause = Phrase(partial(cause_of, drift.cause))
    return {
        "partner": partner.name,
        "name": drift.name,
        "psi": noisy(drift.psi, drift.psi_error),
        "band": Word(drift.band or "not compared"),
        "cause": cause,
    }
