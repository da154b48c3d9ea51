"""Sorts the sources on the command line and on stdin into files and cameras, and hides their passwords."""

import itertools
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from zsl_edge.cli.parsing import expand_wildcards
from zsl_edge.cli.terminal import say
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.formats import has_image_ending, holds_video
from zsl_runtime.media.path_list import read_path_list
from zsl_runtime.media.sources import Finder, without_swept_up_clutter
from zsl_runtime.media.video.addresses import given_name, is_camera, location, public_name, public_names

STDIN = "-"
_OPTION = re.compile(r"--?[\w-]+=|")


def named_sources(context: typer.Context, sources: Sequence[str] | None) -> list[str]:
    """The arguments with their wildcards expanded, and with the cameras' addresses put back."""
    named = [(context.obj or {}).get(source, source) for source in sources or [STDIN]]
    return without_swept_up_clutter(expand_wildcards(named))


def without_comments(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not line.startswith("#") or os.path.lexists(line)]


class Inputs:
    def __init__(self, sources: Sequence[str]) -> None:
        self._paths = [source for source in sources if not is_camera(source)]
        self.cameras = [source for source in sources if is_camera(source)]  # grows as stdin is read
        self._listed = self._read_stdin() if STDIN in sources else iter(())

    def check(self, needs_camera: bool) -> list[os.stat_result]:
        """Catch slips before the model is loaded, or downloaded. Gives the status of each named file."""
        for camera in self.cameras:
            try:
                location(camera)
            except ZslError as error:
                raise ZslError(f"{public_name(camera)}: {error}.") from None
        statuses = [os.stat(sys.stdin.fileno() if path == STDIN else path) for path in self._paths]
        if not self.cameras and STDIN not in self._paths:
            if needs_camera:
                raise ZslError("--duration says for how long cameras are watched, and none is named.")
            finder = Finder(videos=True)
            if next(finder.find(self._paths), None) is None:
                raise self.nothing_found(finder.skipped)
        return statuses

    def is_live(self) -> bool:
        """Waits for the first lines of stdin, which may be a list of cameras."""
        first = next(self._listed, [])
        self._listed = itertools.chain([first], self._listed)
        return bool(self.cameras)

    def batches(self) -> Iterator[Sequence[str]]:
        """The files and folders, in order."""
        for is_stdin, group in itertools.groupby(self._paths, lambda path: path == STDIN):
            yield from self._listed if is_stdin else [list(group)]

    def all_at_once(self) -> Iterator[str]:
        """For a run that cannot watch cameras, and refuses one as soon as it is listed."""
        for batch in self.batches():
            yield from self.cameras or batch

    def count_photos(self) -> int | None:
        """None if the number of rows cannot be known ahead."""
        if STDIN in self._paths:
            return None
        count = 0
        for item in Finder(videos=True).find(self._paths):
            if not has_image_ending(path := str(item.origin.source)) and holds_video(path):
                return None
            count += 1
        return count

    def names(self) -> Iterator[str]:
        """The names of the cameras and files that are known ahead of the run."""
        yield from map(public_name, self.cameras)
        for item in Finder(videos=True).find(path for path in self._paths if path != STDIN):
            yield str(item.origin.source)

    def nothing_found(self, skipped: int) -> ZslError:
        places = ", ".join("the list on stdin" if path == STDIN else path for path in self._paths)
        return ZslError(f"No images were found in {places} ({counted(skipped, 'file')} skipped).")

    def _read_stdin(self) -> Iterator[Sequence[str]]:
        for lines in read_path_list(sys.stdin.fileno()):
            batch = without_comments(lines)
            if not batch:
                continue
            if not self.cameras and sys.stdin.isatty() and any(map(is_camera, batch)):
                say("Cameras start when the list ends. Press Ctrl-D after the last.")
            self.cameras += filter(is_camera, batch)
            yield [path for path in batch if not is_camera(path)]


def without_credentials(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments with a name in place of each camera's address, and the address of each name.

    A usage error quotes any argument that is out of place, so the parser never sees a password.
    """
    values = [_OPTION.sub("", argument, count=1) for argument in arguments]
    addresses = {
        f"{name}=***" if given_name(address) else name: address  # the name alone may be a folder's too
        for name, address in public_names(filter(is_camera, values)).items()
    }
    names = {address: name for name, address in addresses.items()}
    return [
        argument.removesuffix(value) + names.get(value, value)
        for argument, value in zip(arguments, values, strict=True)
    ], addresses


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one interrupts as usual."""
    stop = threading.Event()

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        stop.set()

    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()
