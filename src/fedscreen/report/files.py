"""The output folder. The result is written first, so that a fault in a report cannot lose it."""

import json
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from fedscreen.errors import InputError, explain
from fedscreen.report.contents import Report
from fedscreen.store import durable

_NAMES = ("result.json", "report.html", "report.xlsx")


def prepare(folder: Path, history: str | None) -> None:
    """Find out before the job, not after it, that its result cannot be written."""
    paths = [folder / name for name in _NAMES]
    if history and Path(history).resolve() in map(Path.resolve, paths):
        raise InputError("--history names one of the files that --out replaces. Choose another.")
    try:
        durable.make_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
        for path in filter(Path.exists, paths):
            path.open("r+b").close()  # a report that is open in a spreadsheet cannot be replaced
    except OSError as error:
        raise InputError(
            f"Cannot write to {error.filename or folder}: {error.strerror}. Choose another --out."
        ) from None


def write(folder: Path, report: Report) -> None:
    result, html, xlsx = [folder / name for name in _NAMES]
    document = msgspec.json.format(msgspec.json.encode(report.record)) + b"\n"
    try:
        durable.write(result, document)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. {_rescue(document)}"
        ) from None
    try:
        for earlier in (html, xlsx):  # they would pass for this result's
            earlier.unlink(missing_ok=True)
        from fedscreen.report import page, workbook

        durable.write(html, page.render(report).encode())
        durable.write(xlsx, workbook.render(report))
    except Exception as error:
        failure = explain(error)
        raise type(failure)(f"{failure} A report is missing, but {result} is whole.") from error


def _rescue(document: bytes) -> str:
    """The job may have been the only one allowed, so its result must survive somewhere."""
    path = Path(tempfile.gettempdir(), f"fedscreen-result-{secrets.token_hex(4)}.json")
    try:
        path.touch(durable.PRIVATE, exist_ok=False)
        path.write_bytes(document)
    except OSError:
        with suppress(OSError):
            path.unlink()
        print(json.dumps(json.loads(document)), flush=True)  # in ASCII, which any output takes
        return "The result was printed as JSON instead; save it from there."
    return f"The result is safe in {path}, and fedscreen.Result.load opens it."
