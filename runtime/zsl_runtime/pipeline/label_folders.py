"""Pictures are written into a folder for each label, in such a way that they can be read back as examples."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.formats import is_clutter
from zsl_runtime.pipeline.rows import Row

# For the pictures that have no label: those that show nothing, and the rest.
EMPTY_FOLDER, UNKNOWN_FOLDER = "(empty)", "(unknown)"
LONGEST_NAME_BYTES = 200  # it leaves room for a suffix
JPEG_OPTIONS = {"quality": 95, "subsampling": 0}

_NAME_MAX = 255
# What file systems forbid or hide gets its full-width twin, which is read back as the same label.
_UNSAFE = re.compile(r'[\\/:*?"<>|]|^\.|\.$|^\((?=(?:empty|unknown|none)\)$)', re.IGNORECASE)
_TO_FULL_WIDTH = 0xFEE0


def folder_for(row: Row) -> str:
    if row.label is not None:
        return folder_name(row.label)
    return EMPTY_FOLDER if row.reason in ("blank", "empty") else UNKNOWN_FOLDER


def view_folder(camera: str, region: str | None) -> Path:
    """What holds the label folders of one camera, or of one of its regions."""
    return Path(*(folder_name(name) for name in (camera, region) if name))


def folder_name(label: str) -> str:
    name = _UNSAFE.sub(_full_width, re.sub("[\x00-\x1f\x7f]", " ", label))
    if is_clutter(name):
        name = re.sub("^[!-~]|[.]", _full_width, name)
    return name if len(os.fsencode(name)) <= _NAME_MAX else with_suffix(name, label)


def with_suffix(name: str, identity: str) -> str:
    return f"{shortened(name)}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"


def shortened(name: str, most_bytes: int = LONGEST_NAME_BYTES) -> str:
    return os.fsencode(name)[:most_bytes].decode(errors="ignore")


def check_apart(folder: Path, read: Iterable[str | os.PathLike[str]], setting: str) -> None:
    """Refuses a folder that overlaps one that is read, so that no run reads its own output."""
    real = Path(os.path.realpath(folder))
    for source in filter(os.path.isdir, read):
        other = Path(os.path.realpath(source))
        if real.is_relative_to(other) or other.is_relative_to(real):
            raise ZslError(f"{setting} {folder} overlaps {source}, which is read. Choose a folder beside it.")


def check_writable(folder: Path, action: str) -> None:
    real = Path(os.path.realpath(folder))
    nearest = next(path for path in (real, *real.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ZslError(f"Cannot {action} {folder}: {nearest} is not a folder that you can write to.")


def _full_width(character: re.Match[str]) -> str:
    return chr(ord(character[0]) + _TO_FULL_WIDTH)
