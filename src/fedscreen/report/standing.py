"""What `status` and `renew` print."""

from collections.abc import Iterator

from fedscreen.link.certificates import Identity
from fedscreen.party.standing import PartnerStatus, Status
from fedscreen.report.words import printable


def summary(status: Status) -> Iterator[str]:
    yield f"This side's certificate: {_days(status.certificate_days)}"
    yield f"  It shows     {status.fingerprint}"
    for partner in status.partners:
        yield f"\n{printable(partner.name)}"
        for heading, text in _facts(partner):
            yield f"  {heading:<13}{printable(text)}"
    if status.warnings:
        yield "".join(f"\nWarning: {printable(warning)}" for warning in status.warnings)


def _facts(partner: PartnerStatus) -> Iterator[tuple[str, str]]:
    policy = partner.policy
    if policy.never:
        yield "Never", ", ".join(policy.never)
    if partner.columns is not None or policy.allow:  # an initiator offers nothing
        columns = partner.columns or "none"
        yield "Columns", columns if isinstance(columns, str) else ", ".join(columns)
        yield "Allowed", ", ".join(policy.allow) or "nothing"
        limits = ("noise", "min_rows", "finest_period", "max_ids", "max_bins")
        yield "Limits", ", ".join(f"{name} {getattr(policy, name)}" for name in limits)
        yield "Jobs left", _jobs_left(partner)
        last_day = f"{_days(partner.approval_days)} (last day {policy.expires})"
        yield "Approval", last_day if policy.expires else "does not expire"
    yield "Certificate", _days(partner.certificate_days)
    for fingerprint in partner.fingerprints:
        yield "Accepted", fingerprint
    for fault in partner.faults:
        yield "Fault", fault


def _jobs_left(partner: PartnerStatus) -> str:
    policy = partner.policy
    if policy.max_jobs is None:
        return "no limit"
    if partner.jobs_left is None:
        return "unknown"
    return f"{partner.jobs_left} of {policy.max_jobs}" + (
        f" this {policy.per}" if policy.per else ""
    )


def _days(count: int | None) -> str:
    if count is None:
        return "unknown"
    return "expired" if count < 0 else f"{count:,} day{'' if count == 1 else 's'} left"


def renewed(ours: Identity) -> Iterator[str]:
    yield (
        f"Added a certificate to this side's .crt file, valid until {ours.expires:%Y-%m-%d}. "
        "The key is the same, so histories and quotas go on."
    )
    if ours.current == ours.certificates[-1]:
        yield "Hand the whole file to each partner now. No job can run until it is installed there."
    else:
        deadline = ours.current.not_valid_after_utc
        yield (
            f"Hand the whole file to each partner before {deadline:%Y-%m-%d}. This side shows the "
            "old certificate until then, so no job is interrupted."
        )
    yield "Compare these fingerprints by phone. The partner's `fedscreen status` lists them:"
    yield from (f"  {fingerprint}" for fingerprint in ours.fingerprints)
