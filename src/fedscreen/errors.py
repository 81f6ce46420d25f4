"""The ways a job can fail, and the codes that tell the other side."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

GIVES_ROWS_AWAY: frozenset[str] = frozenset({"correlation", "regression", "exact-counts"})
POOLING_ONLY = (
    "Exact counts and correlations can give people's rows away, so --exact and the open and "
    "regression methods are only for checking, and for parties that could lawfully pool their rows."
)


class Cause(StrEnum):
    """All that the other side hears of a failure: never a value, an ID or a path."""

    INPUT = "input"
    KEY_PARTS = "key-parts"
    KEY_MONTH = "key-month"
    NO_ID = "no-id"
    NO_TIME = "no-time"
    LABEL = "label"
    WITHHELD = "withheld"
    FEW_ROWS = "few-rows"
    FEW_MATCHES = "few-matches"
    TRAFFIC = "traffic"
    SIZE = "size"
    CLASSES = "classes"
    MANY_IDS = "many-ids"
    MANY_COLUMNS = "many-columns"
    FINE_PERIOD = "fine-period"
    BINS = "bins"
    SPELLING = "spelling"
    EXPIRED = "expired"
    QUOTA = "quota"
    CHANGED = "changed"
    MANY_BINS = "many-bins"
    NO_CONVERGENCE = "no-convergence"
    VERSION = "version"
    PROTOCOL = "protocol"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


class FedscreenError(Exception):
    """A failure whose message names the cause and the next step.

    `flags` repeats those that the message offers for reading a file, so that no code searches it.
    """

    exit_code = 4
    cause = Cause.FAILED

    def __init__(self, message: str, cause: Cause | None = None, flags: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.cause = cause or self.cause
        self.flags = frozenset(flags)


class Terminated(KeyboardInterrupt):
    """SIGTERM. It stops a job as Ctrl-C does, but is the usual end of an idle `serve`."""


class InputError(FedscreenError):
    """Bad input or settings."""

    exit_code = 2
    cause = Cause.INPUT


class RefusedError(FedscreenError):
    """A policy or a guard forbids the job."""

    exit_code = 3


class WithheldError(RefusedError):
    """The job needs outputs that the participant's policy does not allow."""

    cause = Cause.WITHHELD
    outputs: tuple[str, ...] = ()


class LinkError(FedscreenError):
    """The link or the other side failed."""


class ProtocolError(LinkError):
    """The other side sent something that the protocol does not allow."""

    cause = Cause.PROTOCOL

    def __str__(self) -> str:
        return (
            f"Protocol error: {self.args[0]}. Check that both sides run the same release of "
            "fedscreen, then run the job again."
        )


# For each kind of error, the causes that raise it here and what they say of the other side.
_HEARD: dict[type[FedscreenError], dict[Cause, str]] = {
    InputError: {
        Cause.INPUT: "it has a fault in its own input or settings. Ask it for details.",
        Cause.KEY_PARTS: "the two keys have different numbers of columns. "
        "Agree on the ID columns and their order.",
        Cause.KEY_MONTH: "its key holds months, and this side's does not. "
        "Set key_month under [data].",
        Cause.NO_ID: "it has no ID column to match on. It must set id under [data].",
        Cause.NO_TIME: "it has no time column. "
        "It must set time under [data], or the job must run without --time.",
        Cause.LABEL: "its label has only one class among the matched rows.",
        Cause.NO_CONVERGENCE: "the regressions did not converge. Try --method sealed.",
    },
    RefusedError: {
        Cause.FEW_MATCHES: "too few IDs matched. Check the keys, or use more rows.",
        Cause.TRAFFIC: "hiding the match would take more traffic than it has agreed to.",
        Cause.WITHHELD: "its policy withholds an output that this job needs.",
        Cause.FEW_ROWS: "too few rows for its min_rows. Use a larger sample.",
        Cause.SIZE: "too few rows for the size guard, which needs 300, and 20 for each column. "
        "Use more rows or fewer columns.",
        Cause.CLASSES: "its label has fewer than 30 matched rows of one class.",
        Cause.MANY_IDS: "the job would test more IDs than its policy's max_ids. "
        "Use a smaller sample.",
        Cause.MANY_COLUMNS: "the job has too many columns. Narrow the feature lists.",
        Cause.FINE_PERIOD: "the period is finer than its policy's finest_period. "
        "Choose a longer --period.",
        Cause.BINS: "it refused the bin definitions.",
        Cause.EXPIRED: "its approval has expired. Ask it to extend expires under [policy].",
        Cause.QUOTA: "the max_jobs of its policy are used up. "
        "Wait for the next period, or ask for more.",
        Cause.CHANGED: "its settings changed before the job had started. Run it again.",
        Cause.MANY_BINS: "a column has more bins than its policy's max_bins, "
        "counting codes that it has not declared.",
        Cause.SPELLING: "its IDs are not spelt as in its earlier cover list.",
    },
    LinkError: {
        Cause.VERSION: "it speaks another protocol version. Install the same release.",
        Cause.PROTOCOL: "it met a protocol error. Check that the releases are the same.",
        Cause.INTERRUPTED: "it was interrupted. Run the job again when it is back.",
        Cause.FAILED: "it failed on its own machine. Ask it for details.",
    },
}


def heard(cause: Cause, outputs: tuple[str, ...]) -> FedscreenError:
    """The error to raise here when the other side stops for this cause, or withholds `outputs`."""
    kind = next(kind for kind, sentences in _HEARD.items() if cause in sentences)
    sentence = _HEARD[kind][cause]
    if outputs:
        sentence = (
            f"its policy withholds {' and '.join(map(repr, outputs))}, which this job needs. "
            "Ask it to extend allow under [policy], or choose a job that needs less."
        )
    if GIVES_ROWS_AWAY.intersection(outputs):
        sentence += f" {POOLING_ONLY}"
    return kind(f"The other side stopped the job: {sentence}", cause)


@contextmanager
def explaining() -> Iterator[None]:
    """What the machine refuses, such as a missing file, becomes one of our errors."""
    try:
        yield
    except (OSError, MemoryError) as error:
        raise explain(error) from error


def explain(error: BaseException) -> FedscreenError:
    """Any failure as a sentence with an exit code."""
    if isinstance(error, FedscreenError):
        return error
    if isinstance(error, KeyboardInterrupt):
        interrupted = FedscreenError("Interrupted. No result was written.", Cause.INTERRUPTED)
        interrupted.exit_code = 130
        return interrupted
    if isinstance(error, OSError):
        path = f" ({error.filename})" if error.filename else ""
        return InputError(
            f"A file could not be read or written: {error.strerror or error}{path}. "
            "Check the path, its permissions and the free disk space.",
            Cause.FAILED,
        )
    if isinstance(error, MemoryError):
        return FedscreenError("This machine ran out of memory. Use fewer rows or columns.")
    return FedscreenError(
        f"Unexpected failure ({type(error).__name__}: {error}). Please report it; "
        "FEDSCREEN_DEBUG=1 shows where it happened."
    )
