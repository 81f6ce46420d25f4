"""A participant's one prepared copy of its data, which its jobs borrow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from fedscreen.config import urls
from fedscreen.config.settings import Party
from fedscreen.errors import FedscreenError, InputError, LinkError, RefusedError
from fedscreen.features import bundles
from fedscreen.features.own_side import OwnSide
from fedscreen.observer import Observer
from fedscreen.party import meeting, policy
from fedscreen.store import pool
from fedscreen.store.pool import Workers
from fedscreen.tables import cuts, dataset, staging
from fedscreen.tables.dataset import Dataset, Needs

# A column that a later version lacks leaves the offer, so that both sides see it go.
_AT_A_JOB = Needs(listed=False, lacked_by_both=lambda names: set())


@dataclass
class _Copy:
    """One version of the data in scratch, and what each list of columns makes of it."""

    origin: tuple[object, ...]  # the version, and the settings that all partners share
    workers: Workers
    ending: ExitStack  # of the workers and their folder
    views: dict[tuple[object, ...], Dataset] = field(default_factory=dict)
    faults: dict[tuple[object, ...], str] = field(default_factory=dict)  # in place of a view
    borrowers: int = 0

    def is_whole(self) -> bool:
        return self.workers.scratch.is_dir() and all(v.is_whole() for v in self.views.values())


class Holding:
    """When the data or its settings change, later jobs get a new copy; running ones keep theirs.

    Nothing shows when a database has changed, so each job on one gets a holding of its own.
    """

    def __init__(
        self, frame: Any, watch: Callable[[], None] = lambda: None, needs: Needs = _AT_A_JOB
    ) -> None:
        self._frame = frame
        self._watch = watch
        self._needs = needs
        self._lock = threading.Lock()  # for the copy and its borrowers; never held for a partner
        self._copy: _Copy | None = None

    def check(self, settings: Party, observer: Observer, needs: Needs) -> None:
        """Read the data before any job, when `needs` can ask for more than a job would."""
        with self._borrowed(settings, observer) as copy, self._lock:
            data = self._view(copy, settings, observer, needs)
            bundles.check_own(settings.data.bundles, data.source)

    @contextmanager
    def lend(self, settings: Party, observer: Observer) -> Iterator[OwnSide]:
        """The data as this partner may see it, with a working folder for the one job."""
        with self._borrowed(settings, observer) as copy:
            with self._lock:
                data = self._view(copy, settings, observer, self._needs)
            with copy.workers.in_new_folder() as workers:
                yield OwnSide(settings, data, workers, observer)

    def close(self) -> None:
        with self._lock:
            self._retire()

    @contextmanager
    def _borrowed(self, settings: Party, observer: Observer) -> Iterator[_Copy]:
        with self._lock:
            copy = self._current(settings, observer)
            copy.borrowers += 1
        is_sound = True
        with ExitStack() as last_out:  # through which a cluster's errors become ours
            try:
                yield copy
            except Exception as error:
                if not (isinstance(error, LinkError | RefusedError) or copy.is_whole()):
                    raise FedscreenError(
                        f"The working files in {copy.workers.scratch} were lost during the job. "
                        "The next job reads the data again."
                    ) from error
                is_sound = isinstance(error, FedscreenError)  # or the workers may have failed
                raise
            finally:
                with self._lock:
                    if not is_sound and copy is self._copy:
                        self._retire()
                    copy.borrowers -= 1
                    if copy is not self._copy and not copy.borrowers:
                        last_out.push(copy.ending)

    def _current(self, settings: Party, observer: Observer) -> _Copy:
        path = settings.data.path
        is_a_file = self._frame is None and not urls.is_url(path)
        shared = msgspec.structs.replace(settings.data, columns=None, bundles={})
        origin = (staging.version_of(path if is_a_file else None), shared, settings.compute)
        if self._copy and self._copy.origin != origin:
            observer.note("The data or its settings have changed, so it is read again.")
            self._retire()
        elif self._copy and not self._copy.is_whole():
            observer.warn("The working copy of the data was lost, so it is read again.")
            self._retire()
        if self._copy is None:
            ending = ExitStack()
            workers = ending.enter_context(pool.start(settings.compute))
            self._copy = _Copy(origin, replace(workers, watch=self._watch), ending)
        return self._copy

    def _retire(self) -> None:
        copy = self._copy
        self._copy = None
        if copy and not copy.borrowers:
            copy.ending.close()

    def _view(self, copy: _Copy, settings: Party, observer: Observer, needs: Needs) -> Dataset:
        """Each list of columns is checked alone, so no partner's can fail another's job."""
        needs = replace(
            needs,
            keys=policy.allows_screening(settings.policy),
            dates="stability" in settings.policy.allow,
        )
        key = (settings.data.columns, needs.keys, needs.dates, repr(cuts.read(settings.data.cuts)))
        if fault := copy.faults.get((key, needs.listed)):
            raise InputError(fault)
        if key not in copy.views:
            like = max(copy.views.values(), key=lambda view: view.keys is not None, default=None)
            try:
                data = dataset.load(settings.data, self._frame, copy.workers, needs, observer, like)
            except BaseException as error:  # it may leave files, which must not pile up
                if like and isinstance(error, InputError):
                    copy.faults[key, needs.listed] = str(error)
                elif copy is self._copy:
                    self._retire()
                raise
            copy.views[key] = data
            meeting.announce(OwnSide(settings, data, copy.workers, observer))
        policy.check_own_file(OwnSide(settings, copy.views[key], copy.workers, observer))
        return copy.views[key]
