"""What people see: messages and progress on stderr, and the table of rows. Users' text stays text."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.display import REASON_SENTENCES, clock, printable
from zsl_runtime.core.progress import log, show_stages
from zsl_runtime.pipeline.rows import Row

_LOG_EVERY_SECONDS = 30
_WIDEST_LABEL_COLUMN = 32
_WIPE_LINE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means error rows


_stderr = _Console(stderr=True, soft_wrap=True)
flags: dict[str, str] = {}  # of the running command, by option


def say(*lines: str, style: str = "") -> None:
    for line in lines:
        _stderr.print(Text(printable(line), style))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(respelt(record.getMessage(), flags))


def show_progress() -> None:
    """Notes and stages go to stderr from now on."""
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    show_stages(terminal_stage)


@contextmanager
def terminal_stage(
    description: str, total: int | Callable[[], int | None] | None
) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and else a line now and then.

    A `total` that is a function is worked out in the background, and only for a bar.
    """
    if not _stderr.is_interactive:
        yield _logger(description, total if isinstance(total, int) else None)
        return
    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
    with bars.Progress(
        *columns, console=_stderr, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as display:
        task = display.add_task(description, total=None if callable(total) else total)
        if callable(total):
            threading.Thread(target=lambda: display.update(task, total=total()), daemon=True).start()
        yield lambda: display.advance(task)


def _logger(description: str, total: int | None) -> Callable[[], None]:
    done, last_line = 0, time.monotonic()
    if total:
        say(f"{description}...")

    def advance() -> None:
        nonlocal done, last_line
        done += 1
        if time.monotonic() - last_line >= _LOG_EVERY_SECONDS:
            say(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))
            last_line = time.monotonic()

    return advance


def _codes_around(style: str) -> list[str]:
    """What Rich writes to stdout before and after a line in that style."""
    console = Console()
    with console.capture() as captured:
        if _stderr.is_interactive:
            console.control(_WIPE_LINE)
        console.print(Text("|", style), end="")
    return captured.get().split("|")


class Table:
    """Prints each row as it comes. The source goes last, since its width is not known ahead."""

    def __init__(self, labels: Sequence[str], events: bool) -> None:
        self._events = events
        self._stdout = sys.stdout
        # Rich would take longer over a row than all the rest does when the vector is cached.
        self._codes = {style: _codes_around(style) for style in ("", "bold", "red", "yellow")}
        widest = max(cell_len(printable(name)) for name in (*labels, "(unknown)"))
        self._width = min(widest, _WIDEST_LABEL_COLUMN)
        self._print("label", "score   fit  source", "bold")

    def write(self, row: Row) -> None:
        if row.status == "error":
            self._print("(error)", f"    -     -  {self._place(row)}: {row.error}", "red")
            return
        rest = f"{row.score:5.2f} {row.fit:5.2f}  {self._place(row)}"
        if row.label is None:
            why = f"  {REASON_SENTENCES[row.reason]}" if row.reason else ""
            nearest = f" (nearest: {row.top[0].label})" if row.top else ""
            self._print("(unknown)", rest + why + nearest, "yellow")
        else:
            self._print(row.label, rest, "")
            for tag in (row.tags or ())[1:]:  # each line names its source, for grep and sort
                self._print(tag.label, f"{tag.fit:5.2f} {tag.fit:5.2f}  {self._place(row)}", "")

    def _place(self, row: Row) -> str:
        box = row.box and ",".join(f"{value:.2f}" for value in row.box)
        part = " ".join(filter(None, [row.region, box]))
        return "  ".join(filter(None, [str(row.source), part and f"[{part}]", self._time(row), row.taken]))

    def _time(self, row: Row) -> str:
        if row.time is None:
            return ""
        if row.end is not None:
            return f"{clock(row.time)} to {clock(row.end)}"
        return clock(row.time) + (" to ..." if self._events and row.status != "error" else "")

    def _print(self, label: str, rest: str, style: str) -> None:
        label = printable(label)
        line = f"{set_cell_size(label, max(self._width, cell_len(label)))}  {printable(rest)}"
        before, after = self._codes[style]
        # One write, so that a redraw of the bar cannot land inside it.
        self._stdout.write(f"{before}{line}{after}\n")
