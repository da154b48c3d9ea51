"""Finds labelled photos: in a folder a class, or through a table of path and label."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from zsl_edge.data.photo_tables import read_photo_table, split_named, wanted_splits
from zsl_runtime.core.errors import DataError, cause_of
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.core.progress import log
from zsl_runtime.labels.label import Label, name_key
from zsl_runtime.media.formats import is_clutter, is_image_file
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.region import Region
from zsl_runtime.media.sources import Finder
from zsl_runtime.media.video.stills import Still
from zsl_runtime.pipeline.known_pictures import Place
from zsl_runtime.pipeline.label_folders import EMPTY_FOLDER, UNKNOWN_FOLDER
from zsl_runtime.pipeline.snapshot_folder import KEEP_FILE, VIEW_FILE

SORT_LOG = ".zsl-edge-sorted.jsonl"  # it marks a folder that --sort-into wrote, whose folders are all labels
_FEWEST_IN_GROUPS = 4  # of groups, and of classes in each. Fewer folders are more often splits or cameras


@dataclass(frozen=True, eq=False)
class InMemory:
    """A picture that has no file. It is equal only to itself, so that it is quick to compare and hash."""

    picture: Picture


class LabelledPhoto(NamedTuple):
    path: str
    label: Label
    time: float | None = None  # of a frame: seconds into the video at `path`
    region: str | None = None  # as a table names it
    box: UnitBox | None = None  # the part that has the label
    crop: type[Region] = Region  # how that is cut out
    in_memory: InMemory | None = None  # then `path` only names it

    @property
    def place(self) -> str:
        """For messages."""
        return self.path if self.time is None else f"{self.path} at {self.time:g} s"

    def picture(self) -> Picture:
        regions = (self.crop(*self.box),) if self.box else ()
        if self.in_memory:
            return replace(self.in_memory.picture, regions=regions)
        if self.time is None:
            return Picture(Origin(self.path), self.path, regions)
        return Picture(Origin(self.path, self.time), Still(self.path, self.time), regions)


def find_labelled_photos(
    sources: Sequence[Path],
    skip_empty: bool = False,
    held_out: bool = False,
    tags: Sequence[Label] | None = None,
) -> list[LabelledPhoto]:
    """Each once, however often it is listed. A class folder with no image is an error, or skipped.

    Of a data set's splits this takes the training one, or if `held_out` the test or else the validation one.
    With `tags`, the labels that a run of `--multi-label` was given, a photo comes once for each of its own.
    """
    photos: dict[tuple[object, ...], LabelledPhoto] = {}
    for source in sources:
        for photo in (
            _from_splits(source, skip_empty, held_out)
            if source.is_dir()
            else _from_table(source, held_out, tags)
        ):
            place = os.path.abspath(photo.path), photo.time, photo.box or photo.region
            earlier = photos.setdefault(place if tags is None else (*place, photo.label.key), photo).label
            if earlier.key != photo.label.key:
                raise DataError(
                    f'{photo.label.origin}: {photo.place} is already labelled "{earlier.name}" '
                    f"({earlier.origin}).{' For several labels a picture, add `multi_label`.' * held_out}"
                )
    return list(photos.values())


def accepted_as_empty(table: Path, tags: Sequence[Label] | None) -> set[Place]:
    """The empty frames of the sequences that were checked in a report."""
    return {
        (os.path.realpath(path), time, box)
        for path, label, time, _, box in read_photo_table(table, False, tags)
        if label.name.casefold() == EMPTY_FOLDER
    }


def by_inner_folders(photos: list[LabelledPhoto]) -> list[LabelledPhoto]:
    """Few-shot data often groups its classes, as alphabets do characters. Other photos keep their labels."""
    relabelled, groups = [], defaultdict(set)
    for path, label, *_ in photos:
        folder = Path(path).parent
        if str(folder.parent) != label.origin:  # which is the class's folder, unless a table gave the label
            return photos
        groups[label.key].add(folder.name)
        relabelled.append(LabelledPhoto(path, Label(f"{label.name} {folder.name}", origin=str(folder))))
    if min([len(groups), *map(len, groups.values())]) < _FEWEST_IN_GROUPS:
        return photos
    if any(Path(folder).with_name(SORT_LOG).exists() for folder in {photo.label.origin for photo in photos}):
        return photos
    log.info(
        f"Took the {sum(map(len, groups.values())):,} inner folders as the classes, such as "
        f"{relabelled[0].label.origin}. If the outer ones are, give a table of path and label."
    )
    return relabelled


def _from_table(table: Path, held_out: bool, tags: Sequence[Label] | None) -> list[LabelledPhoto]:
    rows = read_photo_table(table, held_out, tags)
    photos = [LabelledPhoto(*row) for row in rows if not is_unknown(row[1].name)]
    if not photos:
        raise DataError(f"No row of {table} has a label other than {UNKNOWN_FOLDER} or {EMPTY_FOLDER}.")
    return photos


def _from_splits(root: Path, skip_empty: bool, held_out: bool) -> Iterator[LabelledPhoto]:
    chosen, splits = [root], _splits_in(root)
    if splits:
        kinds = wanted_splits(held_out)
        with_classes = ([split for split in splits.get(kind, []) if _folders_in(split)] for kind in kinds)
        chosen = next(filter(None, with_classes), [])
        found = ", ".join(split.name for same_kind in splits.values() for split in same_kind)
        if not chosen:
            raise DataError(
                f"{root} holds the splits of a data set ({found}), and no {' or '.join(kinds)} split with a "
                "folder for each class. Give the folder that holds the class folders, or a table of path and "
                "label."
            )
        log.info(f"{root} holds the splits of a data set ({found}). Using {', '.join(map(str, chosen))}.")
    for folder in chosen:
        yield from _from_class_folders(folder, skip_empty)


def _splits_in(root: Path) -> dict[str, list[Path]]:
    """By kind. There are none if such folders may be classes, as `train` is beside `bus`."""
    folders, splits = _folders_in(root), defaultdict(list)
    for folder in folders:
        if kind := split_named(folder.name):
            splits[kind].append(folder)
    named = [folder for same_kind in splits.values() for folder in same_kind]
    if not named or any((root / marker).exists() for marker in (SORT_LOG, KEEP_FILE, VIEW_FILE)):
        return {}
    are_alone = not any(Finder().find(folder for folder in folders if folder not in named))
    signs = len(named) > 1, are_alone, any(map(_folders_in, named))
    return splits if sum(signs) >= 2 else {}


def _from_class_folders(root: Path, skip_empty: bool) -> Iterator[LabelledPhoto]:
    if loose := [path for path in _entries_in(root) if not path.is_dir() and is_image_file(str(path))]:
        raise DataError(
            f"{loose[0]} has no class. Put each image in a folder named after its class, inside {root}."
        )
    folders = _folders_in(root)
    if not folders:
        raise DataError(f"{root} has no folders. It needs one folder of images for each class.")
    if {name_key(folder.name) for folder in folders} in ({"images", "labels"}, {"images", "annotations"}):
        raise DataError(
            f"{root} is laid out for object detection. Give a folder of images for each class, or a table of "
            "path and label."
        )
    yield from _from_folders(folders, skip_empty)


def _from_folders(folders: Sequence[Path], skip_empty: bool) -> Iterator[LabelledPhoto]:
    for folder in folders:
        own: list[Path] = [folder]
        if (folder / VIEW_FILE).exists():  # a camera's snapshots. It may also be a label of the same name
            own = [path for path in _entries_in(folder) if path.is_file() and is_image_file(str(path))]
            yield from _from_folders(_folders_in(folder), skip_empty)
            if not own:
                continue
        label, found = Label(folder.name, origin=str(folder)), list(Finder().find(own))
        if not (found or skip_empty):
            raise DataError(
                f'The class "{folder.name}" has no image in {folder}. Add some, or remove the folder.'
            )
        for item in found:
            path = str(item.origin.source)
            if isinstance(item, Failure):
                raise DataError(f"{path}: {item.cause}.")
            if not any(map(is_unknown, path.removeprefix(str(folder)).split(os.sep))):
                yield LabelledPhoto(path, label)


def _entries_in(folder: Path) -> list[Path]:
    try:
        return sorted(
            path for path in folder.iterdir() if not (is_clutter(path.name) or is_unknown(path.name))
        )
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {cause_of(error)}.") from None


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in _entries_in(folder) if path.is_dir()]


def is_unknown(name: str) -> bool:
    """The product's own guess, which is never learnt from. A file manager's copy has more after the name."""
    return name.casefold().startswith((EMPTY_FOLDER, UNKNOWN_FOLDER))
