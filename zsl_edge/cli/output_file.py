"""Output goes to a file beside its target, which it replaces only when it is complete.

A live run is never complete, so it adds to the target itself.
"""

import codecs
import csv
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TextIO

from zsl_edge.cli.terminal import say
from zsl_edge.review.counts import Count, Counts
from zsl_edge.review.megadetector import megadetector_writer
from zsl_edge.review.sorting import common_folder
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.progress import stage
from zsl_runtime.media.formats import holds_video, is_image_file
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import WRITERS, RowWriter, csv_writer, jsonl_writer

MEGADETECTOR_ENDING = ".json"

_CAPTURED = re.compile(rb'"captured": "\d|,\d{4}-\d\d-\d\dT[\d:.]+\+00:00,(ok|unknown|error),')
_ALWAYS_NEEDED = ("source", "time", "end", "captured", "status", "label", "error")
_LONGEST_ROW_BYTES = 1 << 20


def check_output(path: Path, inputs: Sequence[os.stat_result], endings: Sequence[str], option: str) -> None:
    if path.suffix.lower() not in endings:
        raise ZslError(f"{option} must end in {' or '.join(endings)}, which {path} does not.")
    if path.exists():
        if not path.is_file():
            raise ZslError(f"{option} {path} is not a regular file, so it stays. Choose another name.")
        is_media = is_image_file(str(path)) or holds_video(str(path))
        if is_media or any(os.path.samestat(path.stat(), status) for status in inputs):
            raise ZslError(f"{option} {path} would replace an input. Choose another name.")
        if not os.access(path, os.W_OK):
            raise ZslError(f"{option} {path} is read-only.")
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ZslError(f"Cannot write {path}: {folder} is not a folder that you can write to.")


def check_rows_file(path: Path | None, inputs: Sequence[os.stat_result], *more_endings: str) -> None:
    if path:
        check_output(path, inputs, (*WRITERS, *more_endings), "--output")


def check_takes_any_row(path: Path) -> None:
    if path.suffix.lower() == MEGADETECTOR_ENDING:
        raise ZslError(
            f"{path} would be in MegaDetector's format, which lists files, and has no place for events or "
            "cameras. For those, choose .jsonl or .csv."
        )


def check_report(path: Path | None, inputs: Sequence[os.stat_result]) -> None:
    if path:
        check_output(path, inputs, (".html", ".htm"), "--report")


def write_report(path: Path | None, render: Callable[[], str]) -> None:
    if path:
        with stage("Drawing the report", None), replacing(path) as stream:
            stream.write(render())
        say(f"Wrote {path}.")


def write_counts(path: Path, counts: Counts) -> None:
    _check_no_camera_rows(path)
    with replacing(path) as stream:
        write = csv_writer(stream, [field.name for field in fields(Count)])
        for count in counts.table():
            write(count)
    say(f"Wrote {path}.")


@contextmanager
def replacing(path: Path, has_rows: Callable[[], bool] = lambda: False) -> Iterator[TextIO]:
    """If the run stops early and `has_rows`, what it wrote is kept beside the target."""
    target = Path(os.path.realpath(path))
    # Hidden, so that a walk of the same folder takes no interest in it.
    partial = target.with_name(f".{target.stem[:100]}.partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("x+", encoding="utf-8", newline="", buffering=1) as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            if path.suffix.lower() == ".csv":
                stream.seek(0)
                if _needs_bom(stream):
                    _prepend_bom(stream, target.parent)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        partial.unlink(missing_ok=True)  # its last row may be cut, and the disk may need the room
        raise ZslError(f"Cannot write {path}: {cause_of(error)}.") from error
    except BaseException:
        if has_rows():
            say(f"{path} was not written. The rows so far are in {partial}")
        else:
            partial.unlink(missing_ok=True)
        raise


@contextmanager
def output_file(path: Path, sources: Sequence[str] = ()) -> Iterator[RowWriter]:
    """MegaDetector's JSON names each file from the folder that holds all `sources`."""
    _check_no_camera_rows(path)
    started = False

    def write(row: Row) -> None:
        nonlocal started
        started = True
        write_row(row)

    with replacing(path, lambda: started) as stream, ExitStack() as stack:
        if writer := WRITERS.get(path.suffix.lower()):
            write_row = writer(stream)
        else:
            write_row = stack.enter_context(megadetector_writer(stream, common_folder(sources)))
        yield write


@contextmanager
def growing_file(path: Path, names: Iterable[str] = (), needed: Sequence[str] = ()) -> Iterator[RowWriter]:
    """Each row is added at once, after those of earlier runs, so neither a kill nor a restart loses any."""
    columns = prepare_growing_file(path, names, needed)
    with _appending(path) as stream:
        yield csv_writer(stream, columns) if columns else jsonl_writer(stream)


def prepare_growing_file(
    path: Path, names: Iterable[str] = (), needed: Sequence[str] = ()
) -> list[str] | None:
    """Makes it ready for rows to be added, and gives their columns if it is a CSV.

    Programs follow the file, so its start never changes. A CSV keeps the columns of its header, and is
    refused if it lacks a `needed` one. For a new one, the `names` that rows will hold decide on a BOM.
    """
    check_takes_any_row(path)
    is_csv = path.suffix.lower() == ".csv"
    with _appending(path) as stream:
        if is_csv and not stream.tell():
            stream.write("\ufeff" * _needs_bom(names))
            csv_writer(stream)
        columns = _columns_of(path, needed) if is_csv else None
        stream.write(_end_of_last_row(path, is_csv))
    return columns


@contextmanager
def _appending(path: Path) -> Iterator[TextIO]:
    try:
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", newline="", buffering=1) as stream:
            yield stream
            os.fsync(stream.fileno())
    except OSError as error:
        raise ZslError(f"Cannot write {path}: {cause_of(error)}.") from error


def _check_no_camera_rows(path: Path) -> None:
    if path.exists() and _CAPTURED.search(_tail(path)):
        raise ZslError(f"{path} holds rows from cameras, which could not be made again. Choose another name.")


def _needs_bom(texts: Iterable[str]) -> bool:
    """Excel garbles all but ASCII without one. Other programs take it for part of the first column's name."""
    return not all(text.isascii() for text in texts)


def _prepend_bom(stream: TextIO, folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as rows:
        stream.buffer.seek(0)
        shutil.copyfileobj(stream.buffer, rows)
        rows.seek(0)
        stream.seek(0)
        stream.buffer.write(codecs.BOM_UTF8)
        shutil.copyfileobj(rows, stream.buffer)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LONGEST_ROW_BYTES))
        return file.read()


def _columns_of(path: Path, needed: Sequence[str]) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        columns = next(csv.reader([file.readline(csv.field_size_limit())]), [])
    if missing := [name for name in (*_ALWAYS_NEEDED, *needed) if name not in columns]:
        raise ZslError(
            f'A live run adds its rows to {path}, which has no column "{missing[0]}". Choose another name.'
        )
    return columns


def _end_of_last_row(path: Path, is_csv: bool) -> str:
    """What a cut-off last row lacks of its ending. Without it, that row would swallow the next."""
    cut_row = _tail(path).rpartition(b"\n")[2]
    if not cut_row:
        return ""
    return '"\n' if is_csv and cut_row.count(b'"') % 2 else "\n"
