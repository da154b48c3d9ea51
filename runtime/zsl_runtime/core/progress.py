"""How slow steps report to whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The command line subclasses it to draw on stderr."""

    def note(self, message: str) -> None:
        """Say one line."""

    @contextmanager
    def stage(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        """Open a stage of `total` steps, if known, and yield the function that marks one step done."""
        yield lambda: None


SILENT = Progress()
