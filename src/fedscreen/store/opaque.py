"""Tasks of which Dask sees only bytes, since it shows its logs to anyone who can reach it.

It logs a task's error, a result that it cannot pickle, and a message that it cannot unpickle, and
any of those can hold a cell. So we pickle tasks ourselves, and an error comes back as a result.
All that Dask runs is `pickle.loads`, so its scheduler needs no fedscreen.
"""

import pickle
import secrets
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import cloudpickle

from fedscreen.errors import Cause, InputError


class OpaqueExecutor(Executor):
    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        call = _dumps(_RunsWhenLoaded(_dumps(partial(task, *args, **kwargs))))
        key = f"{getattr(task, '__name__', 'task')}-{secrets.token_hex(16)}"
        theirs = self._cluster.submit(pickle.loads, call, key=key)
        ours: Future[Any] = Future()
        # Two futures that held each other would keep their results until a full collection.
        ours.add_done_callback(partial(_pass_on_cancelling, weakref.ref(theirs)))
        theirs.add_done_callback(partial(_pass_on, ours))
        return ours


def require_release(ours: str, workers: str | None) -> None:
    if workers != ours:
        found = f"fedscreen {workers}" if workers else "no fedscreen"
        message = f"A Dask worker has {found}. Install fedscreen {ours} on every worker."
        raise InputError(message, Cause.FAILED)


class _RunsWhenLoaded:
    def __init__(self, call: bytes) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return _run, (self._call, _release())


def _run(call: bytes, release: str) -> bytes:
    """On a worker, which may have joined after the others were checked."""
    try:
        require_release(release, _release())
        return _dumps((pickle.loads(call)(), None))
    except Exception as error:
        return _dumps((None, _portable(error)))


def _portable(error: Exception) -> Exception:
    """Pickling drops the traceback, and some errors do not survive it."""
    copy: Exception = RuntimeError(f"{type(error).__name__}: {error}")
    with suppress(Exception):
        copy = pickle.loads(_dumps(error))
    copy.add_note("On a Dask worker:\n" + "".join(traceback.format_exception(error)))
    return copy


def _pass_on_cancelling(theirs: Callable[[], Future[bytes] | None], ours: Future[Any]) -> None:
    if ours.cancelled() and (running := theirs()):
        running.cancel()


def _pass_on(ours: Future[Any], theirs: Future[bytes]) -> None:
    try:
        if isinstance(theirs.exception(), ImportError):  # `_run` itself could not be loaded
            require_release(_release(), None)
        result, failure = pickle.loads(theirs.result())
    except Exception as error:
        failure = error
    with suppress(InvalidStateError):  # it was cancelled meanwhile
        if failure is None:
            ours.set_result(result)
        else:
            ours.set_exception(failure)


def _dumps(value: object) -> bytes:
    pickled: bytes = cloudpickle.dumps(value)
    return pickled


@cache
def _release() -> str:
    return version("fedscreen")
