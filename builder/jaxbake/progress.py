"""How long work tells the user about itself without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Says nothing. The CLI has subclasses for terminals and for logs."""

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        """One long step. The yielded function adds bytes done, from any thread."""
        yield lambda _: None

    def detail(self, text: str) -> None:
        """What the current step is doing now."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def warn(self, text: str) -> None:
        """Something that the user must not miss."""


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
