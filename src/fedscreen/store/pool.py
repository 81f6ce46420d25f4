"""One executor for threads and for a cluster.

A task is a plain function of its arguments and of files in the scratch folder. It draws no
randomness of its own, so running it twice is harmless, and `map` yields each result once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from fedscreen.config.settings import Compute
from fedscreen.store.scratch import private_folder

P = ParamSpec("P")
R = TypeVar("R")
_DEFAULT_THREADS = 4  # each holds a whole column or two, so more would cost memory


@dataclass(frozen=True)
class Workers:
    """Where a party's tasks run, and the folder that they share."""

    executor: Executor
    tasks_at_once: int
    scratch: Path
    watch: Callable[[], None] = lambda: None  # raises when the job is no longer worth finishing

    def map(self, task: Callable[..., R], arguments: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """Results in order. Arguments are drawn as tasks finish, which bounds the memory."""
        running: deque[Future[R]] = deque()
        try:
            for args in arguments:
                running.append(self.executor.submit(task, *args))
                if len(running) > self.tasks_at_once:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            for future in running:
                future.cancel()

    def run(self, task: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return self._result(self.executor.submit(task, *args, **kwargs))

    @contextmanager
    def in_new_folder(self) -> Iterator["Workers"]:
        """With a private folder beside the present one, which may have been lost."""
        with private_folder(self.scratch.parent) as folder:
            yield replace(self, scratch=folder)

    def _result(self, future: Future[R]) -> R:
        self.watch()
        while not wait([future], timeout=0.2).done:
            self.watch()
        return future.result()


@contextmanager
def start(settings: Compute) -> Iterator[Workers]:
    """Threads, or the cluster that the settings name, with a new scratch folder."""
    # Once it has freed a block, of at most 32 MiB, glibc reuses smaller ones and unmaps none.
    np.empty(31 << 20, np.uint8)
    with private_folder(settings.scratch) as scratch, threadpool_limits(1):
        if settings.scheduler:
            from fedscreen.store import cluster

            with cluster.connect(settings, scratch) as (executor, threads):
                yield Workers(executor, threads, scratch)
        else:
            threads = settings.threads or min(os.cpu_count() or 1, _DEFAULT_THREADS)
            with ThreadPoolExecutor(threads) as executor:
                yield Workers(executor, threads, scratch)
