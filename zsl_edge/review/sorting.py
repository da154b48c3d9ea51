"""`--sort-into`: each photo linked or copied into its label's folder. Nothing is moved or overwritten."""

import filecmp
import hashlib
import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from zsl_edge.data.photos import UNKNOWN_FOLDER
from zsl_runtime.errors import ZslError, cause_of
from zsl_runtime.rows import Row

_LONGEST_NAME_BYTES = 200
# What file systems forbid or hide gets its full-width twin, which is read back as the same label.
_UNSAFE = re.compile(r'[\\/:*?"<>|]|^\.|\.$|^\((?=unknown\)$)')
_TO_FULL_WIDTH = 0xFEE0


def folder_name(label: str | None) -> str:
    if label is None:
        return UNKNOWN_FOLDER
    name = _UNSAFE.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), re.sub("[\x00-\x1f\x7f]", " ", label))
    return name if len(os.fsencode(name)) <= _LONGEST_NAME_BYTES else _marked(name, label)


class Sorter:
    def __init__(self, folder: Path, sources: Iterable[str]) -> None:
        """Refuses a folder that the run would also read."""
        real = Path(os.path.realpath(folder))
        for source in filter(os.path.isdir, sources):
            if real.is_relative_to(os.path.realpath(source)):
                raise ZslError(
                    f"--sort-into {folder} lies in {source}, so its photos would be classified again. "
                    "Choose a folder outside it."
                )
        nearest = next(path for path in (real, *real.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ZslError(f"Cannot sort into {folder}: {nearest} is not a folder that you can write to.")
        self._folder = folder
        self.placed = self.already_there = 0
        self.failures, self.first_failure = 0, ""
        # A photo that the user has since moved to the right folder must not come back in the wrong one.
        self._earlier: dict[str, list[Path]] = defaultdict(list)
        for path in folder.glob("*/*"):
            self._earlier[path.name].append(path)

    def add(self, row: Row) -> None:
        """Frames and error rows have no photo to sort. A failure is counted, and the run goes on."""
        if row.source is None or row.time is not None or row.status == "error":
            return
        try:
            self._place(Path(row.source), self._folder / folder_name(row.label))
        except OSError as error:
            self.failures += 1
            self.first_failure = self.first_failure or f"{row.source}: {cause_of(error)}"

    def _place(self, photo: Path, folder: Path) -> None:
        # A hidden name would be passed over as an example. Marks keep apart the photos that share a name.
        stem, ending, origin = photo.stem.lstrip(".") or "photo", photo.suffix[:20], os.path.abspath(photo)
        marked = (_marked(stem, f"{origin}\0{attempt}") + ending for attempt in itertools.count())
        names = [stem + ending, next(marked)]
        if any(_is_same(photo, path) for name in names for path in self._earlier.get(name, ())):
            self.already_there += 1
            return
        for name in itertools.chain(names, marked):
            if not os.path.lexists(folder / name):
                folder.mkdir(parents=True, exist_ok=True)
                _link_or_copy(photo, folder / name)
                self.placed += 1
                return
            if _is_same(photo, folder / name):
                self.already_there += 1
                return


def _marked(name: str, identity: str) -> str:
    shortened = os.fsencode(name)[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return f"{shortened}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"


def _is_same(photo: Path, other: Path) -> bool:
    return other.is_file() and (photo.samefile(other) or filecmp.cmp(photo, other, shallow=False))


def _link_or_copy(photo: Path, target: Path) -> None:
    try:
        os.link(os.path.realpath(photo), target)
    except OSError:  # another file system, or one without links
        with photo.open("rb") as source, target.open("xb") as copy:
            try:
                shutil.copyfileobj(source, copy)
                copy.flush()
            except BaseException:
                target.unlink()
                raise
