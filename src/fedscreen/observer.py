"""How a running job talks to the person who started it."""


class Observer:
    """Hears notes and progress. This base class stays silent."""

    def note(self, text: str) -> None:
        """A line for this party's own eyes; it may name rows and values."""

    def recap(self, text: str) -> None:
        """A participant's note of what the initiator sees anyway, which a rehearsal leaves out."""
        self.note(text)

    def progress(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        """`done` of `total` units of a stage; `total` is None where it cannot be known."""
