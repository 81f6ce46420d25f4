"""One party's part in a job: its data, its end of the link, and how the job ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from fedscreen.errors import FedscreenError, explain
from fedscreen.jobs.audit import Audit
from fedscreen.jobs.route import Route
from fedscreen.link.channel import Channel
from fedscreen.observer import Observer
from fedscreen.protocols.session import Session, greet
from fedscreen.results import OMISSIONS, Traffic
from fedscreen.settings import Party, Role
from fedscreen.tables.columns import Column
from fedscreen.tables.table import Table
from fedscreen.workers.pool import Workers


@dataclass(frozen=True)
class Side:
    role: Role
    settings: Party
    table: Table
    workers: Workers
    observer: Observer

    def announce(self) -> None:
        """Say what was read, before anything leaves this machine."""
        summary, note = self.table.summary, self.observer.note
        note(" ".join([f"{summary.name}: {summary.rows:,} rows.", *summary.notes]))
        for count, what in (
            (summary.blank_labels, "Rows left out for a blank label"),
            (summary.blank_ids, "Rows with a blank ID, which matches nothing"),
            (summary.repeated_ids, "Rows left out for a repeated ID"),
        ):
            if count:
                note(f"{what}: {count:,}.")
        names = [f"{c.name} (text)" if c.kind == "text" else c.name for c in self.table.features]
        note(f"Features ({len(names)}): {', '.join(names) or 'none'}")
        if self.table.left_out:
            listed = ", ".join(f"{name} ({OMISSIONS[why]})" for name, why in self.table.left_out)
            note(f"Left out: {listed}")

    def point_out_code(self, column: Column, code: float | None) -> None:
        if code is not None:
            self.observer.note(
                f"{column.name!r} has a spike at {code:.15g}. If that is a code and not a "
                f"quantity, declare it with --special={code:.15g}."
            )

    def start_audit(self, peer_fingerprint: str) -> Audit:
        sections = ("data", "job", "policy") if self.role == "initiator" else ("data", "policy")
        settings: dict[str, Any] = {
            name: msgspec.to_builtins(getattr(self.settings, name)) for name in sections
        }
        sha256 = self.table.summary.sha256
        return Audit(self.settings.audit_log, self.role, peer_fingerprint, sha256, settings)

    @contextmanager
    def meet(self, route: Route, audit: Audit) -> Iterator[Session]:
        """One job's session. However it ends, the other side is told and the log is written."""
        channel: Channel | None = None
        failure: FedscreenError | None = None
        with ExitStack() as stack:
            try:
                channel = Channel(stack.enter_context(route.pipe()))
                folder = TemporaryDirectory(dir=self.workers.scratch, ignore_cleanup_errors=True)
                workers = replace(
                    self.workers, scratch=Path(stack.enter_context(folder)), watch=channel.check
                )
                yield greet(channel, self.role, workers, self.observer)
            except BaseException as error:
                failure = explain(error)
                raise
            finally:
                if channel is not None:
                    channel.close(failure)
                if channel is not None or self.role == "initiator":
                    audit.finish(
                        Traffic(channel.sent, channel.received) if channel else Traffic(), failure
                    )
