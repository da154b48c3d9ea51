"""A snapshot's JPEG comment says when and where it was saved, and what it held then.

So each file shows by itself whether it is still as it was saved, and there is no list to lose or repair.
"""

import hashlib
import io
import os
import re
import stat
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from zsl_runtime.pipeline.label_folders import JPEG_OPTIONS

_MARK = re.compile(rb"zsl-edge snapshot, (frame|crop): (\d{20}) ([0-9a-f]{16}) ([0-9a-f]{16})")
_BLANK = b"0" * 20 + b" " + b"0" * 16 + b" " + b"0" * 16
_HEAD_BYTES = 256


class Mark(NamedTuple):
    is_crop: bool
    serial: int  # it grows with each picture of a folder
    place: bytes
    content: bytes
    file_bytes: int

    def is_in_place(self, path: Path) -> bool:
        return self.place == _place_digest(path)


def to_jpeg(picture: Image.Image, is_crop: bool) -> bytes:
    """With room for the mark."""
    file, kind = io.BytesIO(), b"crop" if is_crop else b"frame"
    picture.save(file, "JPEG", **JPEG_OPTIONS, comment=b"zsl-edge snapshot, %s: %s" % (kind, _BLANK))
    return file.getvalue()


def marked(jpeg: bytes, serial: int, path: Path) -> bytes:
    return jpeg.replace(_BLANK, b"%020d %s %s" % (serial, _place_digest(path), _digest(jpeg)), 1)


def mark_of(path: Path) -> Mark | None:
    """None for any other file, and for a link."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            with path.open("rb", buffering=0) as file:
                if found := _MARK.search(file.read(_HEAD_BYTES)):
                    return Mark(found[1] == b"crop", int(found[2]), found[3], found[4], status.st_size)
    return None


def is_untouched(path: Path) -> bool:
    """Whether it is a snapshot that has not been moved, renamed or edited. It is read to its end."""
    if path.parent.is_symlink() or not ((mark := mark_of(path)) and mark.is_in_place(path)):
        return False
    written = b"%020d %s %s" % (mark.serial, mark.place, mark.content)
    return _digest(path.read_bytes().replace(written, _BLANK, 1)) == mark.content


def _place_digest(path: Path) -> bytes:
    """A file system may list a label's folder in another letter case, or with its accents apart."""
    return _digest(os.fsencode(unicodedata.normalize("NFC", f"{path.parent.name.casefold()}/{path.name}")))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:16].encode()
