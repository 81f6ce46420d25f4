"""What `serve` says, through `logging`: the logger `fedscreen`, a line for each record."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedscreen.observer import Observer
from fedscreen.report import terminal
from fedscreen.report.words import printable

_LOGGER = logging.getLogger("fedscreen")


class _Logged(Observer):
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._stages: set[str] = set()

    def note(self, text: str) -> None:
        _LOGGER.info("%s", printable(self._prefix + text))

    def warn(self, text: str) -> None:
        _LOGGER.warning("%s", printable(self._prefix + text))

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        if stage not in self._stages:
            self._stages.add(stage)
            self.note(f"{stage}...")

    def about(self, partner: str) -> Observer:
        return _Logged(f"[{partner}] ")


class _Printing(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        terminal.say(f"{when} {record.levelname} {record.getMessage()}")


@contextmanager
def observer() -> Iterator[Observer]:
    """It prints with times, unless the program has set `logging` up for itself."""
    if _LOGGER.hasHandlers():
        yield _Logged()
        return
    handler = _Printing()
    level = _LOGGER.level
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(level or logging.INFO)
    try:
        yield _Logged()
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(level)
