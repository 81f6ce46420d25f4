"""A file's faults, gathered so that one run names them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fedscreen.errors import InputError

_MOST_SHOWN = 25


class Faults:
    def __init__(self) -> None:
        self._messages: list[str] = []
        self._flags: set[str] = set()
        self._lines: list[int] = []
        self._count = 0

    def add(self, message: str, flags: Iterable[str] = (), line: int | None = None) -> None:
        """`line` is one that leaving out would mend."""
        if message in self._messages:
            return
        self._count += 1
        if self._count <= _MOST_SHOWN:
            self._messages.append(message)
            self._flags.update(flags)
            if line:
                self._lines.append(line)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Go on after a fault in this block."""
        try:
            yield
        except InputError as error:
            self.add(str(error), error.flags)

    def raise_any(self) -> None:
        lines = self._messages
        if self._count > 1:
            lines = [f"There are {self._count:,} faults.", *(f"- {line}" for line in lines)]
        if self._count > _MOST_SHOWN:
            lines.append(f"Only the first {_MOST_SHOWN} are shown.")
        elif len(self._lines) > 1:
            listed = ",".join(map(str, sorted(self._lines)))
            lines.append(f"To leave all those lines out, use --skip-lines {listed}.")
        if lines:
            raise InputError("\n".join(lines), flags=self._flags)
