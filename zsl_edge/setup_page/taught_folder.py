"""The examples that clicks have made: plain JPEGs in a folder for each label, and nothing beside them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zsl_edge.setup_page.frames import Frame
from zsl_edge.watch.site import ViewSettings
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.labels.label import NONE_LABEL, name_key
from zsl_runtime.pipeline.label_folders import folder_name

# A picture of any other name is the user's own, which the page neither shows nor removes.
_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d\d)-(\d\d)-(\d\d)Z_taught-([0-9a-f]{16})\.jpg")


class Example(NamedTuple):
    captured: str
    paths: list[Path]  # one for each of its labels

    @property
    def labels(self) -> list[str]:
        return [path.parent.name for path in self.paths]


def examples_of(view: ViewSettings) -> dict[str, Example]:
    """By their frames' ids, the newest first."""
    examples: dict[str, Example] = {}
    folders = {Path(folder).resolve() for folder in (view.taught, view.options.examples) if folder}
    paths = (path for folder in folders for path in folder.glob("*/*_taught-*.jpg"))
    for path in sorted(paths, key=lambda path: path.name, reverse=True):
        if name := _NAME.fullmatch(path.name):
            captured = "{}T{}:{}:{}+00:00".format(*name.groups())
            examples.setdefault(name[5], Example(captured, [])).paths.append(path)
    return examples


def set_labels(folder: Path, frame: Frame, labels: Collection[str], old: Collection[Path]) -> list[Path]:
    """Makes it an example of just these labels, in place of its `old` files. Returns the new ones."""
    name = f"{frame.captured[:19].replace('T', '_').replace(':', '-')}Z_taught-{frame.id}.jpg"
    by_key = {name_key(path.parent.name): path for path in old}
    paths = [
        by_key.get(name_key(label)) or folder / (label if label == NONE_LABEL else folder_name(label)) / name
        for label in labels
    ]
    try:
        for path in set(paths) - set(old):
            _write(path, frame.jpeg)
        for path in set(old) - set(paths):
            path.unlink(missing_ok=True)
            with suppress(OSError):  # it has other examples
                path.parent.rmdir()
    except OSError as error:
        raise ZslError(
            f"Cannot change the examples in {folder}: {cause_of(error)}. "
            "`taught:` in the file names another folder for them."
        ) from None
    return paths


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all, since half a picture would keep the next run from starting."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (partial := path.with_name(".zsl-edge-partial")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
