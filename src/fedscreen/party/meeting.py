"""What both parties do around a job: say what they read, meet, and record how it ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.metadata import version

import msgspec

from fedscreen.config import urls
from fedscreen.config.settings import Link, Party, Role, legible
from fedscreen.errors import FedscreenError, explain
from fedscreen.features.own_side import OwnSide
from fedscreen.link import certificates
from fedscreen.link.channel import Channel
from fedscreen.mpc.session import Session, greet
from fedscreen.observer import Observer
from fedscreen.party.audit import Audit, now
from fedscreen.party.route import Route
from fedscreen.results.features import OMISSIONS
from fedscreen.results.notes import Input
from fedscreen.results.records import Run, Traffic
from fedscreen.store.pool import Workers


def announce(own: OwnSide) -> None:
    """Say what was read, before anything leaves this machine."""
    summary = own.data.summary
    note = own.observer.note
    note(" ".join([f"{summary.name}: {summary.rows:,} rows.", *summary.notes]))
    for count, what in (
        (summary.blank_labels, "Rows with a blank label, which count only in PSI and match rates"),
        (summary.blank_ids, "Rows with a blank ID, which matches nothing"),
        (summary.repeated_ids, "Rows left out for a repeated ID"),
    ):
        if count:
            note(f"{what}: {count:,}.")
    names = [f"{c.name} (text)" if c.kind == "text" else c.name for c in own.data.features]
    note(f"Features ({len(names)}): {', '.join(names) or 'none'}")
    if own.data.left_out:
        listed = ", ".join(f"{name} ({OMISSIONS[why]})" for name, why in own.data.left_out)
        note(f"Left out: {listed}")


def warn_of_expiry(link: Link, observer: Observer) -> None:
    for warning in certificates.warnings(link):
        observer.warn(warning)


def start_audit(own: Party, summary: Input | None, role: Role, route: Route) -> Audit:
    """A participant has no `summary` until a request has passed."""
    sections = ("data", "job", "policy") if role == "initiator" else ("data", "policy")
    settings = {name: legible(msgspec.to_builtins(getattr(own, name))) for name in sections}
    settings["data"]["path"] = own.data.path and legible(urls.shown(own.data.path))
    return Audit(
        path=own.audit_log,
        role=role,
        peer_fingerprint=route.peer_fingerprint,
        input_sha256=summary.sha256 if summary else "",
        settings=settings,
        is_rehearsal=route.is_rehearsal,
        peer_name=own.link.partner_name if own.link and not route.is_rehearsal else None,
    )


def stamp(result: Run, own: Party, summary: Input, trail: Audit, session: Session) -> None:
    """What was run."""
    result.version = version("fedscreen")
    result.finished = now()
    result.job_id = trail.job_id
    result.settings = trail.settings
    result.input = summary
    result.peer_fingerprint = trail.peer_fingerprint
    result.is_rehearsal = trail.is_rehearsal
    result.peer_name = own.link.peer_name if own.link else None
    result.traffic = Traffic(session.channel.sent, session.channel.received)


@contextmanager
def meet(workers: Workers, observer: Observer, route: Route, audit: Audit) -> Iterator[Session]:
    """The initiator's session."""
    with linked(route, audit) as channel:
        session = greet(channel, audit.role, replace(workers, watch=channel.check), observer)
        audit.job_id = session.job_id
        yield session


@contextmanager
def linked(route: Route, audit: Audit) -> Iterator[Channel]:
    """One job's channel. However it ends, the other side is told and the log is written."""
    channel: Channel | None = None
    failure: FedscreenError | None = None
    with ExitStack() as stack:
        try:
            channel = Channel(stack.enter_context(route.pipe()), audit.role, audit.logged)
            yield channel
        except BaseException as error:
            failure = explain(error)
            raise
        finally:
            if channel is not None:
                channel.close(failure)
                audit.finish(Traffic(channel.sent, channel.received), failure, channel.opened)
            elif audit.role == "initiator":
                audit.finish(Traffic(), failure, opened=set())
