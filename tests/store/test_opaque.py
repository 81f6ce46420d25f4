import gc
import threading
import weakref
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from fedscreen.errors import InputError
from fedscreen.store import opaque


class Cluster:
    """Runs a task only when told to."""

    def submit(self, task, *args, key):
        self.future = Future()
        self.run = lambda: self.future.set_result(task(*args))
        return self.future


class Odd(Exception):
    def __init__(self, cell, line):
        super().__init__(f"{cell} on {line}")


def fail(error_type, *args):
    raise error_type(*args)


def outcome(task, *args, **kwargs):
    cluster = Cluster()
    future = opaque.OpaqueExecutor(cluster).submit(task, *args, **kwargs)
    cluster.run()
    assert isinstance(cluster.future.result(), bytes)
    return future.result()


def test_a_result_comes_back():
    assert outcome(int, "11", base=2) == 3


def test_an_error_reaches_the_caller_whole_and_the_cluster_sees_none():
    with pytest.raises(InputError, match="'Smith' is no number") as caught:
        outcome(fail, InputError, "'Smith' is no number", None, ["--text"])
    assert caught.value.flags == {"--text"}
    assert "in fail" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("call", "words"), [((fail, Odd, "Smith", 7), "Odd: Smith on 7"), ((threading.Lock,), "pickle")]
)
def test_so_does_what_cannot_be_pickled(call, words):
    with pytest.raises(Exception, match=words):
        outcome(*call)


def test_a_worker_that_joins_late_is_checked_too(monkeypatch):
    cluster = Cluster()
    future = opaque.OpaqueExecutor(cluster).submit(int)
    cluster.future.set_exception(ModuleNotFoundError("No module named 'fedscreen'"))
    with pytest.raises(InputError, match="has no fedscreen"):
        future.result()
    future = opaque.OpaqueExecutor(cluster).submit(int)
    monkeypatch.setattr(opaque, "_release", lambda: "0.1.0")
    cluster.run()
    with pytest.raises(InputError, match=r"has fedscreen 0\.1\.0"):
        future.result()


def test_cancelling_passes_both_ways():
    cluster = Cluster()
    opaque.OpaqueExecutor(cluster).submit(int).cancel()
    assert cluster.future.cancelled()
    future = opaque.OpaqueExecutor(cluster).submit(int)
    cluster.future.cancel()
    with pytest.raises(CancelledError):
        future.result()


def test_a_result_is_freed_with_no_collection_of_cycles():
    gc.disable()
    try:
        with ThreadPoolExecutor(1) as threads:
            cluster = SimpleNamespace(submit=lambda task, call, key: threads.submit(task, call))
            result = weakref.ref(opaque.OpaqueExecutor(cluster).submit(np.zeros, 3).result())
        assert result() is None
    finally:
        gc.enable()
