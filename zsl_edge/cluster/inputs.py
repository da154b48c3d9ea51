"""A job's inputs: listed on the driver, and brought to a worker's disk if they are in a store."""

import errno
import json
import os
import sqlite3
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow import fs

from zsl_edge.cluster.storage import Location
from zsl_runtime.cache.file_content import change_time_ns
from zsl_runtime.core.chunks import ChunkedMap
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.formats import (
    IMAGE_START,
    START_BYTES,
    has_image_ending,
    has_shared_ending,
    has_video_ending,
    is_clutter,
    is_video,
)
from zsl_runtime.media.items import Failure
from zsl_runtime.media.live_photos import is_live_photo_clip
from zsl_runtime.media.sources import Finder
from zsl_runtime.media.video.addresses import is_camera, is_uri, public_uri

_DOWNLOAD_THREADS = 16  # they mostly wait
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_root_of = lru_cache(maxsize=64)(Location.of)  # opening a store may take a request


class Input(NamedTuple):
    source: str  # as its rows name it
    path: str  # absolute, or else from `root`
    root: str | None = None  # a URI
    error: str | None = None
    stamp: str | None = None  # its size and times when it was listed

    @property
    def identity(self) -> str:
        """Equal for two spellings of one input."""
        return self.source if self.root else os.path.normpath(self.path)


class Lister:
    """Finds what a local run would, and counts what it skips."""

    def __init__(self) -> None:
        self._finder, self._skipped = Finder(videos=True), 0

    @property
    def skipped(self) -> int:
        return self._skipped + self._finder.skipped

    def inputs(self, sources: Iterable[str]) -> Iterator[Input]:
        here = os.getcwd()
        for source in sources:
            if is_uri(source):
                yield from self._in_store(source)
                continue
            refuse_camera(source)
            for item in self._finder.find([source]):
                name = str(item.origin.source)
                path, error = os.path.join(here, name), item.cause if isinstance(item, Failure) else None
                yield Input(name, path, None, error, _local_stamp(path))

    def _in_store(self, uri: str) -> Iterator[Input]:
        root, name = _root_of(uri), unquote(public_uri(uri)).rstrip("/")
        if (info := root.info()).type != fs.FileType.Directory:
            yield Input(name, "", uri, None, _store_stamp(info))
            return
        names_in = lru_cache(maxsize=8)(lambda folder: set(Location(root.system, folder).names()))

        def is_file(path: str) -> bool:
            folder, _, name = path.rpartition("/")
            return name in names_in(folder)

        def checked(entry: tuple[str, fs.FileInfo]) -> tuple[str, fs.FileInfo, bool]:
            file = root / entry[0]
            return *entry, _is_wanted(file) and not is_live_photo_clip(
                file.path, is_file, file.system.open_input_file
            )

        chunks = ChunkedMap(_DOWNLOAD_THREADS).map(lambda some: (list(map(checked, some)), True), root.walk())
        for path, info, is_wanted in chain.from_iterable(chunks):
            if is_wanted:
                yield Input(f"{name}/{path}", path, uri, None, _store_stamp(info))
            else:
                self._skipped += 1


class Inventory:
    """Tells which of a run's inputs are new to its job, and which have changed since they were listed.

    It is a nameless database on disk, since the names of millions of inputs would not fit in memory.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE inputs (identity BLOB PRIMARY KEY, part INTEGER, stamp TEXT) WITHOUT ROWID;"
            "CREATE TABLE changed (part INTEGER, identity BLOB, input TEXT, UNIQUE (part, identity));"
        )

    def add(self, item: Input, part: int | None = None) -> bool:
        """Whether it is new. If it is in a part under another stamp, it is noted as changed."""
        identity, run = item.identity.encode(errors="surrogatepass"), self._database.execute
        if run("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", (identity, part, item.stamp)).rowcount:
            return True
        run(
            "INSERT OR IGNORE INTO changed SELECT part, identity, ? FROM inputs "
            "WHERE identity = ? AND part IS NOT NULL AND stamp IS NOT ?",
            (json.dumps(item), identity, item.stamp),
        )
        return False

    def changed(self) -> Iterator[tuple[int, dict[str, Input]]]:
        """Each part that has changed inputs, and those by identity, as they are now."""
        run = self._database.execute
        for (part,) in run("SELECT DISTINCT part FROM changed ORDER BY part").fetchall():
            rows = run("SELECT input FROM changed WHERE part = ?", (part,))
            items = (Input(*json.loads(fields)) for (fields,) in rows)
            yield part, {item.identity: item for item in items}

    def close(self) -> None:
        self._database.close()


def refuse_camera(source: str) -> None:
    if not is_uri(source) and is_camera(source):
        raise ZslError("--ray takes files, folders and addresses such as s3://bucket/photos, but no cameras.")


def _local_stamp(path: str) -> str | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # the worker will name the cause
        return None
    return f"{status.st_size} {status.st_mtime_ns} {change_time_ns(status)}"


def _store_stamp(info: fs.FileInfo) -> str:
    return f"{info.size} {info.mtime_ns}"


def _is_wanted(file: Location) -> bool:
    """By its ending. A file is opened only if that does not tell, since that takes a request."""
    name = PurePosixPath(file.path)
    if is_clutter(name.name):
        return False
    if name.suffix and not has_shared_ending(name.name):
        return has_image_ending(name.name) or has_video_ending(name.name)
    try:
        start = file.read(START_BYTES)
    except OSError:
        return True  # so that it gets an error row
    return bool(IMAGE_START.match(start) or is_video(name.name, start))


def on_this_disk(inputs: Sequence[Input], scratch: str) -> Generator[Input, None, None]:
    """Each with a local path, or else an error. Those from a store are downloaded into `scratch`."""

    def fetch(item: Input) -> Input:
        if item.root is None:
            return item
        file = _root_of(item.root) / item.path if item.path else _root_of(item.root)
        # The ending decides how a broken file is reported.
        descriptor, copy = tempfile.mkstemp(PurePosixPath(file.path).suffix[:10], dir=scratch)
        os.close(descriptor)
        try:
            file.download(copy)
        except OSError as error:
            _root_of(item.root).exists()  # raises if it is the store that is down: that is no row's fault
            if error.errno in _DISK_FULL:
                raise
            return item._replace(error=f"cannot read the file: {cause_of(error)}")
        return item._replace(path=copy)

    if any(item.root for item in inputs):
        yield from map_in_order(fetch, inputs, _DOWNLOAD_THREADS)
    else:
        yield from inputs
