"""A run of `zsl-edge watch`: where its rows go, and what it says."""

import errno
import logging
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer

from zsl_edge.cli.cameras import stop_signals
from zsl_edge.cli.output_file import check_output, prepare_growing_file
from zsl_edge.cli.summary import camera_lines
from zsl_edge.cli.terminal import Table, counted, say
from zsl_edge.watch.broker import Broker
from zsl_edge.watch.config import read_site
from zsl_edge.watch.row_file import RowFile, unclosed_events
from zsl_edge.watch.sender import Sender, note
from zsl_edge.watch.service import Service
from zsl_edge.watch.site import Site, View
from zsl_edge.watch.topics import State
from zsl_edge.watch.webhook import Webhook
from zsl_edge.watch.yaml_file import SettingsError
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import WRITERS, jsonl_writer

_LAST_SEND_SECONDS = 5.0
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def watch_site(path: Path, duration: float | None) -> None:
    site = read_site(path)
    if site.output:
        named = [value for view in site.views for value in view.options.values() if isinstance(value, Path)]
        with site.settings["output"].locating_errors():
            check_output(site.output, [file.stat() for file in (path, *named)], tuple(WRITERS), "output")
    with _keeping_secrets(site):
        service = Service(site)
        outputs = _Outputs(site, service.labels)
        until = f"for {duration:g} seconds" if duration else "until Ctrl-C"
        note(f"{service.encoder.description}.")
        with stop_signals() as stop, outputs:
            note(f"Watching {counted(len(site.cameras), 'camera')} {until}.")
            cameras = service.run(outputs.add, outputs.set_state, duration, stop)
    with suppress(OSError):
        say(*camera_lines(cameras))
    if outputs.has_lost_rows:
        raise typer.Exit(1)


@contextmanager
def _keeping_secrets(site: Site) -> Iterator[None]:
    """A message may name a path or a host that came from the environment."""

    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = site.file.redact(record.getMessage()), ()
        return True

    log.addFilter(redact)
    try:
        yield
    except SettingsError:
        raise
    except ZslError as error:
        raise ZslError(site.file.redact(str(error))) from None
    finally:
        log.removeFilter(redact)


class _Outputs:
    """Every row goes to each of them. Without a file, rows are printed."""

    def __init__(self, site: Site, labels: Sequence[str]) -> None:
        self.has_lost_rows = False
        self._lock, self._said_down = threading.Lock(), set[View]()
        self._print = Table(labels, events=True).write if sys.stdout.isatty() else jsonl_writer(sys.stdout)
        self._file: RowFile | None = None
        self._webhook = Webhook(site.webhook) if site.webhook else None
        self._broker = Broker(site.broker, site.views) if site.broker else None
        if site.output:
            self._open_file(site, site.output, labels)
        self._senders: list[Sender[Any]] = [one for one in (self._file, self._broker, self._webhook) if one]

    def __enter__(self) -> None:
        for sender in self._senders:
            sender.start()

    def __exit__(self, *exception: object) -> None:
        deadline = time.monotonic() + _LAST_SEND_SECONDS
        for sender in self._senders:
            sender.close()
        for sender in self._senders:
            if unsent := sender.join(deadline):
                note(f"{counted(unsent, 'row')} never reached {sender.receiver}.")
                self.has_lost_rows |= sender is self._file

    def add(self, view: View, row: Row) -> None:
        with self._lock:  # one order for all
            self._send(view, row)
        if row.error and self._file:  # nobody may be reading the file
            self._said_down.add(view)
            note(f"{view.name}: {row.error}")

    def set_state(self, view: View, state: State) -> None:
        if self._broker:
            self._broker.set_state(view, state)
        if state.is_online and view in self._said_down:
            self._said_down.remove(view)
            note(f"{view.name}: online.")

    def _send(self, view: View | None, row: Row) -> None:
        (self._file.put if self._file else self._print)(row)
        if self._broker and view:
            self._broker.put((view, row))
        if self._webhook:
            self._webhook.put(row)

    def _open_file(self, site: Site, path: Path, labels: Sequence[str]) -> None:
        prepare = partial(prepare_growing_file, path, [*labels, *(view.name for view in site.views)])
        with site.settings["output"].locating_errors():
            unclosed = unclosed_events(path, {camera.name for camera in site.cameras})
            try:
                prepare()
            except ZslError as error:
                if getattr(error.__cause__, "errno", None) not in _NO_ROOM:
                    raise
        self._file = RowFile(path, prepare)
        if unclosed:
            note(f"Closing {counted(len(unclosed), 'event')} that the last run left open.")
        views = {(view.camera, view.region_name): view for view in site.views}
        for row in unclosed:
            self._send(views.get((str(row.source), row.region)), row)
