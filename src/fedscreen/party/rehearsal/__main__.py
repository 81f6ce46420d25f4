"""The second process: it serves one job on 127.0.0.1, and ends with its parent."""

import _thread
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

from fedscreen.config.settings import Link
from fedscreen.errors import explain
from fedscreen.observer import Observer
from fedscreen.party import participant, route
from fedscreen.party.rehearsal import events, options
from fedscreen.party.rehearsal.events import Event, Orders


def _tell(event: Event) -> None:
    with suppress(OSError):  # the initiator may be gone
        sys.stdout.buffer.write(events.line(event))
        sys.stdout.buffer.flush()


class _Forwarding(Observer):
    def note(self, text: str) -> None:
        _tell(Event(note=text))

    def recap(self, text: str) -> None:
        """The same user has just read this from the initiator."""


def _end_with_parent(seed: Future[bytes]) -> None:
    """All that the parent writes after its orders is the seed."""
    while heard := os.read(0, 64):
        seed.set_result(heard)
    _thread.interrupt_main()


def main() -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # it may be inherited as ignored
    orders = events.read(sys.stdin.buffer.readline(), Orders)
    link = Link("", "", "", listen="127.0.0.1:0", wait=math.inf, patience=0)

    @contextmanager
    def reach() -> Iterator[route.Route]:
        with route.over_network(link, orders.credentials, Observer()) as found:
            _tell(Event(address=found.address))
            yield found

    def tell_lacking(names: set[str]) -> set[str]:
        _tell(Event(lacking=names))
        return set()  # the initiator judges, as it knows both files

    seed = Future[bytes]()
    rehearsal = participant.Rehearsal(seed=seed.result)
    if orders.initiators_data:
        mended = partial(options.mended, orders.initiators_data)
        rehearsal = participant.Rehearsal(tell_lacking, mended, seed.result)
    try:
        threading.Thread(target=_end_with_parent, args=(seed,), daemon=True).start()
        participant.rehearse(orders.settings, None, reach, _Forwarding(), rehearsal)
    except (Exception, KeyboardInterrupt) as error:
        failure = explain(error)
        _tell(Event(error=str(failure), exit_code=failure.exit_code, flags=failure.flags))
        return failure.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main())
