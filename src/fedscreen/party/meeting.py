"""What both parties do around a job: say what they read, meet, and record how it ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from fedscreen.jobs.steps.context import OwnSide
from fedscreen.link.channel import Channel
from fedscreen.model.errors import FedscreenError, explain
from fedscreen.model.records import OMISSIONS, Traffic
from fedscreen.model.settings import Role
from fedscreen.mpc.session import Session, greet
from fedscreen.party.audit import Audit
from fedscreen.party.route import Route


def announce(own: OwnSide) -> None:
    """Say what was read, before anything leaves this machine."""
    summary, note = own.data.summary, own.observer.note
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


def start_audit(own: OwnSide, role: Role, peer_fingerprint: str) -> Audit:
    sections = ("data", "job", "policy") if role == "initiator" else ("data", "policy")
    settings: dict[str, Any] = {
        name: msgspec.to_builtins(getattr(own.settings, name)) for name in sections
    }
    sha256 = own.data.summary.sha256
    return Audit(own.settings.audit_log, role, peer_fingerprint, sha256, settings)


@contextmanager
def meet(own: OwnSide, route: Route, audit: Audit) -> Iterator[Session]:
    """One job's session. However it ends, the other side is told and the log is written."""
    channel: Channel | None = None
    failure: FedscreenError | None = None
    with ExitStack() as stack:
        try:
            channel = Channel(stack.enter_context(route.pipe()))
            folder = TemporaryDirectory(dir=own.workers.scratch, ignore_cleanup_errors=True)
            workers = replace(
                own.workers, scratch=Path(stack.enter_context(folder)), watch=channel.check
            )
            yield greet(channel, audit.role, workers, own.observer)
        except BaseException as error:
            failure = explain(error)
            raise
        finally:
            if channel is not None:
                channel.close(failure)
            if channel is not None or audit.role == "initiator":
                audit.finish(
                    Traffic(channel.sent, channel.received) if channel else Traffic(), failure
                )
