"""Output goes to a file beside its target, which it replaces only when it is complete."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from zsl_edge.cli.terminal import say
from zsl_runtime.errors import ZslError, cause_of
from zsl_runtime.rows import Row
from zsl_runtime.sources import is_image_file
from zsl_runtime.writers import WRITERS, RowWriter


def check_output(path: Path, inputs: Sequence[os.stat_result], endings: Sequence[str], option: str) -> None:
    if path.suffix.lower() not in endings:
        raise ZslError(f"{option} must end in {' or '.join(endings)}, which {path} does not.")
    if path.exists():
        if not path.is_file():
            raise ZslError(f"{option} {path} is not a regular file, so it stays. Choose another name.")
        if any(os.path.samestat(path.stat(), status) for status in inputs) or is_image_file(str(path)):
            raise ZslError(f"{option} {path} would replace an input. Choose another name.")
        if not os.access(path, os.W_OK):
            raise ZslError(f"{option} {path} is read-only.")
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ZslError(f"Cannot write {path}: {folder} is not a folder that you can write to.")


@contextmanager
def replacing(path: Path, has_rows: Callable[[], bool] = lambda: False) -> Iterator[TextIO]:
    """If the run stops early and `has_rows`, what it wrote is kept beside the target."""
    target = Path(os.path.realpath(path))
    # Hidden, so that a walk of the same folder takes no interest in it.
    partial = target.with_name(f".{target.stem[:100]}.partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("x", encoding="utf-8", newline="", buffering=1) as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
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
def output_file(path: Path) -> Iterator[RowWriter]:
    started = False

    def write(row: Row) -> None:
        nonlocal started
        started = True
        write_row(row)

    with replacing(path, lambda: started) as stream:
        write_row = WRITERS[path.suffix.lower()](stream)
        yield write
