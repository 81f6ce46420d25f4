"""Saying which connections a listener refused, in few enough lines that no flood fills a log."""

import ssl
import threading
import time

from fedscreen.observer import Observer

MOST_LINES = 10  # in one span; the rest are only counted
SPAN_SECONDS = 600.0


class Refusals:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._lock = threading.Lock()
        self._count = 0  # in this span, which begins with its first refusal
        self._span_end = 0.0

    def add(self, host: str, reason: str) -> None:
        with self._lock:
            if not self._count:
                self._span_end = time.monotonic() + SPAN_SECONDS
            self._count += 1
            if self._count <= MOST_LINES:
                self._observer.warn(f"Refused a connection from {host}: {reason}.")
            elif self._count == MOST_LINES + 1:
                minutes = SPAN_SECONDS / 60
                self._observer.warn(f"For up to {minutes:g} minutes, refusals are only counted.")

    def sum_up_if_due(self) -> None:
        if time.monotonic() > self._span_end:
            self.sum_up()

    def sum_up(self) -> None:
        with self._lock:
            if self._count > MOST_LINES:
                self._observer.warn(f"Further connections refused: {self._count - MOST_LINES:,}.")
            self._count = 0


def reason_for(failure: OSError) -> str:
    """In our own words, so that nothing a stranger sends reaches the log."""
    match failure:
        case ssl.SSLCertVerificationError():
            is_dated = "expired" in str(failure) or "not yet valid" in str(failure)
            return f"its certificate is {'out of date' if is_dated else 'not pinned here'}"
        case ssl.SSLError() if "ALERT" in str(failure):
            return "it does not accept this side's certificate"
        case ssl.SSLError():
            return "it did not show a certificate under TLS 1.3"
        case TimeoutError():
            return "it took too long"
    return failure.strerror or str(failure)
