"""A party's own Dask cluster as the executor."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fedscreen.config.settings import Compute, is_loopback
from fedscreen.errors import InputError, LinkError

_WAIT_SECONDS = 20


@contextmanager
def connect(settings: Compute, scratch: Path) -> Iterator[tuple[Executor, int]]:
    """The cluster's executor, and how many tasks it runs at once."""
    address = settings.scheduler or ""
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    tls_files = {
        "tls_ca_file": settings.scheduler_ca,
        "tls_client_cert": settings.scheduler_certificate,
        "tls_client_key": settings.scheduler_key,
    }
    is_tls = url.scheme == "tls"
    if not is_tls and not is_loopback(address):
        raise InputError(
            "Workers hold this party's rows and secrets, so a scheduler on another machine needs "
            "a tls:// address. Start the cluster with TLS."
        )
    if is_tls and not all(tls_files.values()):
        raise InputError(
            "A tls:// scheduler needs scheduler_ca, scheduler_certificate and scheduler_key "
            "under [compute]."
        )
    try:
        import distributed

        from fedscreen.store.opaque import OpaqueExecutor, require_release
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install fedscreen with its [dask] extra."
        ) from None
    dask: Any = distributed
    security = dask.Security(require_encryption=True, **tls_files) if is_tls else None
    try:
        client = dask.Client(
            url.geturl(), security=security, timeout=_WAIT_SECONDS, set_as_default=False
        )
    except OSError:
        raise LinkError(f"No Dask scheduler answers at {address}. Check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise LinkError(
                f"The Dask scheduler at {address} has no workers. Start some."
            ) from None
        threads_by_worker = client.nthreads()
        if not is_tls and not all(map(is_loopback, threads_by_worker)):
            raise InputError("The cluster has workers off loopback, so it must use TLS.")
        for found in client.run(version, "fedscreen", on_error="return").values():
            require_release(version("fedscreen"), found if isinstance(found, str) else None)
        if not all(client.run(Path.is_dir, scratch).values()):
            raise InputError(
                f"Some Dask workers cannot see {scratch.parent}. Set --scratch to a folder on "
                "storage that this process and all workers share."
            )
        try:
            yield OpaqueExecutor(client.get_executor(pure=False)), sum(threads_by_worker.values())
        except (dask.KilledWorker, CancelledError, dask.client.ClosedClientError):
            raise LinkError(
                "The Dask cluster failed: its scheduler went away, or a task kept killing workers. "
                "Check their logs and memory."
            ) from None
