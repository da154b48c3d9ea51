"""Notes go to the `zsl_edge` logger, and the progress of slow steps to whoever asked to show it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Stage = AbstractContextManager[Callable[[], None]]
Display = Callable[[str, int | None], Stage]

log = logging.getLogger("zsl_edge")
log.addHandler(logging.NullHandler())

_display: Display | None = None


def show_stages(display: Display | None) -> None:
    global _display
    _display = display


def stage(description: str, total: int | None) -> Stage:
    """Opens a stage of `total` steps, if known, and gives the function that marks one step done."""
    return _display(description, total) if _display and not log.disabled else nullcontext(lambda: None)


@contextmanager
def quietly() -> Iterator[None]:
    """Without notes or stages, for a step that is repeated many times."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
