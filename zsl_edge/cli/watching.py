"""A run of `zsl-edge watch`: where its rows go, and what it says."""

import errno
import logging
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer
from filelock import FileLock, Timeout

from zsl_edge.cli.hangups import Hangups
from zsl_edge.cli.inputs import stop_signals
from zsl_edge.cli.output_file import check_output, prepare_growing_file
from zsl_edge.cli.summary import camera_lines
from zsl_edge.cli.terminal import Table, flags, say
from zsl_edge.watch.broker import Broker
from zsl_edge.watch.config import read_site
from zsl_edge.watch.row_file import Printer, RowFile, hidden_beside
from zsl_edge.watch.sender import Sender, note
from zsl_edge.watch.service import Service
from zsl_edge.watch.site import Site, ViewSettings, view_name
from zsl_edge.watch.states import State
from zsl_edge.watch.watched_view import WatchedView
from zsl_edge.watch.webhook import Webhook
from zsl_edge.watch.yaml_file import KEYS, SettingsError
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import WRITERS, jsonl_writer

LAST_SEND_SECONDS = 5.0
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def watch_site(path: Path, duration: float | None, port: int | None = None, host: str = "127.0.0.1") -> None:
    flags.update(KEYS)  # its users know the options as keys of the file
    site = read_site(path, is_being_set_up=port is not None)
    with Hangups() as hangups, _owning_output(site), _keeping_secrets(site), ExitStack() as page:
        if port is not None:  # only then are its libraries loaded. A slip is caught before the model is
            from zsl_edge.setup_page.server import PageServer

            server = page.enter_context(PageServer(host, port))
        service = Service(site)
        until = f"for {duration:g} seconds" if duration else "until Ctrl-C"
        note(f"{service.encoder.description}.")
        with stop_signals() as stop, _Outputs(service, stop) as outputs:
            hangups.answer(reload := partial(_reload, service, site))
            if port is not None:
                note(server.start(service, reload))
            note(f"Watching {counted(len(site.cameras), 'camera')} {until}.")
            cameras = service.run(outputs, duration, stop)
    with suppress(OSError):
        say(*camera_lines(cameras))
    if outputs.has_lost_rows:
        raise typer.Exit(1)


def _reload(service: Service, first: Site) -> str:
    service.reload()
    for name, value in service.site.fixed.items():
        if value != first.fixed[name]:
            note(f"`{name}:` has changed, which takes a restart.")
    return f"watching {counted(len(service.site.cameras), 'camera')}"


@contextmanager
def _owning_output(site: Site) -> Iterator[None]:
    """A second run on the same file would take this one's open events for those of a killed run."""
    with ExitStack() as stack:
        if path := site.output:
            named = [file for view in site.views for file in view.options.files]
            with site.file.place("output").locating_errors(), _unless_full():
                check_output(
                    path, [file.stat() for file in (site.file.path, *named)], tuple(WRITERS), "output"
                )
                try:
                    stack.enter_context(FileLock(hidden_beside(path, "lock"), timeout=0))
                except Timeout:
                    raise ZslError(
                        f"another `zsl-edge watch` is writing {path}. Stop it, or choose another file."
                    ) from None
        yield


@contextmanager
def _unless_full() -> Iterator[None]:
    """A full disk does not keep a run from starting. Its rows wait for room."""
    try:
        yield
    except (OSError, ZslError) as error:
        if getattr(error.__cause__ or error, "errno", None) not in _NO_ROOM:
            raise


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

    def __init__(self, service: Service, stop: threading.Event) -> None:
        site, self.has_lost_rows = service.site, False
        self._said_down, self._states = set[str](), dict[str, State]()
        labels = [label for view in service.views.values() for label in view.labels]
        self._webhook = Webhook(site.webhook) if site.webhook else None
        self._broker = Broker(site.broker, _labels_of(service.views)) if site.broker else None
        self._rows: RowFile | Printer
        if site.output:
            self._open_file(site, site.output, service, labels)
        else:
            write = Table(labels, events=True).write if sys.stdout.isatty() else jsonl_writer(sys.stdout)
            self._rows = Printer(write, stop)
        self._senders: list[Sender[Any]] = [one for one in (self._broker, self._webhook, self._rows) if one]
        for row in self._rows.left_open if isinstance(self._rows, RowFile) else ():
            self.add(row)

    def __enter__(self) -> "_Outputs":
        for sender in self._senders:
            sender.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for sender in self._senders:
            sender.close(LAST_SEND_SECONDS)
        for sender in self._senders:
            if unsent := sender.join():
                note(f"{counted(unsent, 'row')} never reached {sender.receiver}.")
                self.has_lost_rows = True
        if isinstance(self._rows, Printer) and self._rows.error:
            raise self._rows.error

    def set_views(self, views: Mapping[str, WatchedView]) -> None:
        if self._broker:
            self._broker.set_views(_labels_of(views))

    def set_picture(self, name: str, part: Part) -> None:
        if self._broker:
            self._broker.set_picture(name, part)

    def set_state(self, name: str, state: State) -> None:
        if self._broker:
            self._broker.set_state(name, state)
        last, self._states[name] = self._states.get(name, State()), state
        if state.is_online and name in self._said_down:
            self._said_down.remove(name)
            note(f"{name}: online.")
        if state.value and (state.value, state.tags) != (last.value, last.tags):
            note(f"{name} is now: {', '.join(state.tags) or state.value}.")
        elif state.is_stale != last.is_stale:
            cause = "the picture is dark or blank" if state.reason == "blank" else "no label is clear"
            note(f"{name} cannot tell its state: {cause}." if state.is_stale else f"{name} is clear again.")

    def add(self, row: Row) -> None:
        for sender in self._senders:
            sender.put(row)
        if row.error and isinstance(self._rows, RowFile):  # nobody may be reading the file
            self._said_down.add(view_name(row))
            note(f"{view_name(row)}: {row.error}")

    def _open_file(self, site: Site, path: Path, service: Service, labels: list[str]) -> None:
        names = [*labels, *service.views]
        prepare = partial(prepare_growing_file, path, names, needed=["region", "snapshot"])
        with site.file.place("output").locating_errors(), _unless_full():
            self._rows = file = RowFile(path, prepare, service.events.seen_until)
            prepare()
        if file.left_open:
            note(f"Closing {counted(len(file.left_open), 'event')} that the last run left open.")


def _labels_of(views: Mapping[str, WatchedView]) -> dict[ViewSettings, Sequence[str]]:
    return {view.settings: view.labels for view in views.values() if view.labels}
