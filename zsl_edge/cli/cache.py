"""`zsl-edge cache`."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from zsl_edge.cli.terminal import say
from zsl_runtime.cache.database import count_entries
from zsl_runtime.cache.folder import cache_folder
from zsl_runtime.cache.vectors import IMAGES, SIZE_VARIABLE, TEXT, most_bytes, store_path
from zsl_runtime.core.display import counted, printable

EXAMPLES = f"""Examples:

zsl-edge cache

zsl-edge cache --clear

{SIZE_VARIABLE}=20GB zsl-edge classify ./archive --classes labels.txt
"""

_VECTORS = {IMAGES: "photos and videos", TEXT: "labels"}
_MODELS = {"bundles": "converted models", "engines": "TensorRT engines"}
# Its folders may be links or mounts that hold other things too. Locks stay, since a run may hold them.
_CACHE_NAME = re.compile(
    r"vectors\.sqlite(-journal)?|(pretrained|encoder)-[0-9a-f]{8,}(-\w+)+|[0-9a-f]{24}\.(engine|timing|fault)"
)


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete all that is kept of photos, videos and labels.")
    ] = False,
    clear_all: Annotated[
        bool, typer.Option("--clear-all", help="Also delete the converted models and TensorRT engines.")
    ] = False,
) -> None:
    """Show what the cache holds, or clear it.

    Whatever is deleted is made again when it is needed.
    """
    if clear or clear_all:
        folders = [cache_folder() / name for name in [*_VECTORS, *(_MODELS if clear_all else ())]]
        before = sum(map(_size, folders))
        for folder in folders:
            _empty(folder)
        say(f"Freed {decimal(max(0, before - sum(map(_size, folders))))}.")
    lines = [printable(str(cache_folder()))]
    for kind, content in _VECTORS.items():
        count = count_entries(store_path(kind))
        held = "unreadable" if count is None else counted(count, "vector")
        lines.append(_line(kind, f"{held} of {content}; at most {decimal(most_bytes(kind))}"))
    print(*lines, *(_line(name, content) for name, content in _MODELS.items()), sep="\n")


def _line(name: str, content: str) -> str:
    return f"  {name:<8}{decimal(_size(cache_folder() / name)):>10}  {content}"


def _size(folder: Path) -> int:
    sizes = {}  # by inode, since bundles share files
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a run may be at work
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _empty(folder: Path) -> None:
    for path in (entry for entry in folder.glob("*") if _CACHE_NAME.fullmatch(entry.name)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
