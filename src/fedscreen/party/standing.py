"""`status`: what each partner may still do, and for how long."""

from dataclasses import dataclass
from datetime import datetime

from fedscreen.config.settings import Link, Party, Policy
from fedscreen.errors import InputError, explain
from fedscreen.link import certificates
from fedscreen.link.certificates import Identity
from fedscreen.party import quota
from fedscreen.tables import staging


@dataclass(frozen=True)
class PartnerStatus:
    """Each count of days is 0 on the last day, and negative after it."""

    name: str
    policy: Policy
    columns: tuple[str, ...] | str | None
    approval_days: int | None  # None with no `expires`
    fingerprints: list[str]  # all that are accepted
    certificate_days: int | None  # None if its file cannot be read
    jobs_left: int | None  # None with no `max_jobs`, or if they cannot be counted
    faults: list[str]  # that stop its jobs until someone mends them


@dataclass(frozen=True)
class Status:
    fingerprint: str  # of the certificate that this side shows
    certificate_days: int  # of its newest
    partners: list[PartnerStatus]
    warnings: list[str]


def of(settings: Party) -> Status:
    """It writes nothing, and one partner's fault hides nothing of another."""
    ours = certificates.read(settings.required_link.certificate, "certificate")
    partners = []
    warnings = []
    for one in settings.for_each_partner():
        link = one.required_link
        partners.append(_of_partner(one, link))
        if not partners[-1].faults:
            warnings += certificates.warnings(link)
    return Status(ours.fingerprint, _days_to(ours.expires), partners, list(dict.fromkeys(warnings)))


def _of_partner(settings: Party, link: Link) -> PartnerStatus:
    policy = settings.policy
    theirs: Identity | None = None
    jobs_left = None
    faults = []
    try:
        theirs = certificates.read(link.peer_certificate)
        jobs_left = quota.Quota(policy, theirs.aliases, link.key, settings.audit_log).jobs_left()
        certificates.load(link)
        staging.version_of(settings.data.path)  # which finds a file that is gone
    except (InputError, OSError) as error:
        faults.append(str(explain(error)))
    return PartnerStatus(
        name=link.partner_name,
        policy=policy,
        columns=settings.data.columns,
        approval_days=(policy.expires - quota.today()).days if policy.expires else None,
        fingerprints=theirs.fingerprints if theirs else [],
        certificate_days=_days_to(theirs.expires) if theirs else None,
        jobs_left=jobs_left,
        faults=faults,
    )


def _days_to(moment: datetime) -> int:
    return (moment - certificates.now()).days
