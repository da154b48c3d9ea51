"""Finds labelled photos: in a folder a class, or through a table of path and label."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zsl_runtime.core.errors import DataError
from zsl_runtime.core.progress import log
from zsl_runtime.labels.attributes import LABEL_HEADINGS
from zsl_runtime.labels.label import Label, name_key
from zsl_runtime.labels.spreadsheet import Line, read_lines
from zsl_runtime.media.formats import is_image_file
from zsl_runtime.media.items import Failure
from zsl_runtime.media.sources import Finder

_PATH_HEADINGS = (
    "path",
    "file",
    "filename",
    "file name",
    "filepath",
    "file path",
    "image",
    "image path",
    "photo",
    "source",
)
UNKNOWN_FOLDER = "(unknown)"  # where --sort-into puts the photos that have no label
_CLUTTER = ("__MACOSX", "@eaDir", UNKNOWN_FOLDER)  # the first two are made by archivers and file servers
_FEWEST_IN_GROUPS = 4  # of groups, and of classes in each. Fewer folders are more often splits or cameras


class LabelledPhoto(NamedTuple):
    path: str
    label: Label


def find_labelled_photos(sources: Sequence[Path], skip_empty: bool = False) -> list[LabelledPhoto]:
    """Each file once, however often it is listed. A class folder with no image is an error, or skipped."""
    photos: dict[str, LabelledPhoto] = {}
    for source in sources:
        for photo in _from_folders(source, skip_empty) if source.is_dir() else _from_table(source):
            earlier = photos.setdefault(os.path.abspath(photo.path), photo).label
            if earlier.key != photo.label.key:
                raise DataError(
                    f'{photo.label.origin}: {photo.path} is already labelled "{earlier.name}" '
                    f"({earlier.origin})."
                )
    return list(photos.values())


def by_inner_folders(photos: list[LabelledPhoto]) -> list[LabelledPhoto]:
    """Few-shot data often groups its classes, as alphabets do characters. Other photos keep their labels."""
    relabelled, groups = [], defaultdict(set)
    for path, label in photos:
        folder = Path(path).parent
        if str(folder.parent) != label.origin:  # which is the class's folder, unless a table gave the label
            return photos
        groups[label.key].add(folder.name)
        relabelled.append(LabelledPhoto(path, Label(f"{label.name} {folder.name}", origin=str(folder))))
    if min([len(groups), *map(len, groups.values())]) < _FEWEST_IN_GROUPS:
        return photos
    log.info(
        f"Took the {sum(map(len, groups.values())):,} inner folders as the classes, such as "
        f"{relabelled[0].label.origin}. If the outer ones are, give a table of path and label."
    )
    return relabelled


def _from_folders(root: Path, skip_empty: bool) -> Iterator[LabelledPhoto]:
    entries = [path for path in sorted(root.iterdir()) if not path.name.startswith((".", *_CLUTTER))]
    if loose := [path for path in entries if not path.is_dir() and is_image_file(str(path))]:
        raise DataError(
            f"{loose[0]} has no class. Put each image in a folder named after its class, inside {root}."
        )
    folders = [path for path in entries if path.is_dir()]
    if not folders:
        raise DataError(f"{root} has no folders. It needs one folder of images for each class.")
    for folder in folders:
        label, found = Label(folder.name, origin=str(folder)), list(Finder().find([folder]))
        if not (found or skip_empty):
            raise DataError(
                f'The class "{folder.name}" has no image in {folder}. Add some, or remove the folder.'
            )
        for item in found:
            if isinstance(item, Failure):
                raise DataError(f"{item.origin.source}: {item.cause}.")
            yield LabelledPhoto(str(item.origin.source), label)


def _from_table(table: Path) -> Iterator[LabelledPhoto]:
    header, lines, path_column, label_column = _columns(read_lines(table), table)
    written = [line.cells[path_column] for line in lines]
    base = _base_folder(table, written)
    for line, path in zip(lines, written, strict=True):
        if line.cells == header:  # repeated where files were joined
            continue
        if not (path and line.cells[label_column]):
            raise DataError(f"{line.place}: the row has no {'label' if path else 'path'}.")
        yield LabelledPhoto(_locate(base, path), Label(line.cells[label_column], origin=line.place))


def _columns(lines: list[Line], table: Path) -> tuple[list[str], list[Line], int, int]:
    """The header, the rows under it, and the columns of path and label."""
    for index, line in enumerate(lines[:-1]):
        headings = list(map(name_key, line.cells))
        paths, labels = (
            [headings.index(name) for name in names if name in headings]
            for names in (_PATH_HEADINGS, LABEL_HEADINGS)
        )
        if paths and labels:
            return line.cells, lines[index + 1 :], paths[0], labels[0]
        if images := [
            column for column, cell in enumerate(line.cells) if is_image_file(_locate(table.parent, cell))
        ]:
            if len(line.cells) == 2 and len(images) == 1:
                return [], lines[index:], images[0], 1 - images[0]
            break
    raise DataError(f'{table} needs a header with the columns "path" and "label", and rows under it.')


def _base_folder(table: Path, paths: Sequence[str]) -> Path:
    """Paths start at the table's folder, or at the working directory if only that finds any."""
    for base in (table.parent, Path()):
        if any(os.path.isfile(_locate(base, path)) for path in paths):
            return base
    raise DataError(f"None of the files in {table} exists, such as {_locate(table.parent, paths[0])}.")


def _locate(base: Path, path: str) -> str:
    return str(base / path if os.path.exists(base / path) else base / path.replace("\\", "/"))
