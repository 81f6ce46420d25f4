"""How a running job talks to the person who started it."""


class Observer:
    """Hears notes and progress. This base class stays silent."""

    def note(self, text: str) -> None:
        """A line for this party's own eyes; it may name rows and values."""

    def warn(self, text: str) -> None:
        """A note of something that needs putting right."""
        self.note(text)

    def recap(self, text: str) -> None:
        """A participant's note of what the initiator sees anyway, which a rehearsal leaves out."""
        self.note(text)

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        """`done` of `total` units of a stage; `total` is None where it cannot be known."""

    def about(self, partner: str) -> "Observer":
        """For what concerns one partner of `serve`, whose jobs run on threads of their own."""
        return _About(self, partner)


class _About(Observer):
    def __init__(self, observer: Observer, partner: str) -> None:
        self._observer = observer
        self._partner = partner

    def note(self, text: str) -> None:
        self._observer.note(f"[{self._partner}] {text}")

    def warn(self, text: str) -> None:
        self._observer.warn(f"[{self._partner}] {text}")

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        self._observer.progress(f"[{self._partner}] {stage}", done, total, detail)
