"""`--sort-into`: a copy of each photo or frame in its label's folder, or each tag's. Photos are only read."""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from zsl_edge.data.photos import is_unknown
from zsl_edge.review.gallery import frame_time
from zsl_edge.review.sorted_folder import History, SortedFolder
from zsl_runtime.bundle.checksummed import FileRecord, record_of
from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.media.capture_time import exif_of, time_after
from zsl_runtime.media.decode import whole_picture
from zsl_runtime.media.formats import is_clutter
from zsl_runtime.media.readers.raster import cropped
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import FrameFinder
from zsl_runtime.pipeline.label_folders import (
    JPEG_OPTIONS,
    LONGEST_NAME_BYTES,
    check_apart,
    check_writable,
    folder_for,
    folder_name,
    shortened,
    with_suffix,
)
from zsl_runtime.pipeline.rows import Row

_LONGEST_REGION_BYTES = 100


class Sorter:
    def __init__(
        self,
        folder: Path,
        sources: Sequence[str],
        examples: Path | None = None,
        crop: type[Region] = Region,
        regions: Sequence[Region] = (),
    ) -> None:
        """Refuses a folder that overlaps one that the run reads."""
        self._folder, self._real_folder = folder, Path(os.path.realpath(folder))
        check_apart(folder, [*sources, examples or ""], "--sort-into")
        check_writable(folder, "sort into")
        self._top, self._crop = common_folder(sources), crop
        self._regions = {region.name: region for region in regions}
        self._whole_picture = lru_cache(maxsize=1)(whole_picture)  # a photo's regions come in a row
        self._frame_finder = FrameFinder()
        self._sorted = SortedFolder(folder)
        self._histories: dict[FileRecord, History] = {}
        self._moved_ahead = Counter[FileRecord]()  # the copies of identical photos move together
        self.placed = self.frames = self.moved = self.already_there = self.links_replaced = 0
        self.further_copies = 0  # in the folders of other tags
        self.failures, self.first_failure = 0, ""

    def add(self, row: Row) -> None:
        """Cameras' rows and error rows have no picture to sort. A failure is counted, and the run goes on."""
        if row.source is None or row.captured or row.status == "error":
            return
        source = Path(row.source)
        self._sorted.clear_partials()
        try:
            if Path(os.path.realpath(source)).is_relative_to(self._real_folder):  # as `find .` lists them
                self.already_there += 1
            elif row.time is None and not (row.box and (row.region or self._crop is not Region)):
                self._sort(source, self._inner_path(source), row)
            else:
                self._sort_part(source, row)
        except (OSError, ImageError) as error:
            self.failures += 1
            self.first_failure = self.first_failure or f"{row.source}: {cause_of(error)}"

    def _sort_part(self, source: Path, row: Row) -> None:
        """A frame, or a named region or detector's box of a photo, as a new JPEG."""
        inner, placed, time = self._inner_path(source), self.placed, frame_time(row)
        if time is None:
            picture, endings = self._whole_picture(str(source)), []
        else:
            picture, endings = self._frame_finder.at(str(source), time), [f"{time:09.3f}s"]
        if row.region:
            endings.append(shortened(folder_name(row.region), _LONGEST_REGION_BYTES))
        # Unless it is a detector's, a row's box may be that of what moved.
        is_detection = self._crop is not Region
        if part := self._crop(*row.box) if row.box and is_detection else self._regions.get(row.region):
            corners = part.box(*picture.size)
            picture = cropped(picture, corners)
            if is_detection:  # a detector gives many boxes one name
                endings.append("{}_{}".format(*corners))
        ending = "".join(f"-{text}" for text in endings)
        name = f"{shortened(inner.name, LONGEST_NAME_BYTES - len(os.fsencode(ending)))}{ending}.jpg"
        with tempfile.TemporaryDirectory() as folder:
            # The comment gives equal frames different bytes, so that a rerun tells their copies apart.
            photo = Path(folder, name)
            save = partial(picture.save, photo, "JPEG", **JPEG_OPTIONS, comment=os.fsencode(name))
            save()
            taken = row.taken if time is None else time_after(row.taken, time - (row.time or 0))
            if taken and not self._sorted.knows(record_of(photo)):  # as version 0.2 saved it, with no date
                save(exif=exif_of(taken))
            status = source.stat()
            os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))
            self._sort(photo, inner.with_name(name), row)
        self.frames += (self.placed - placed) * (time is not None)

    def _sort(self, photo: Path, inner_path: Path, row: Row) -> None:
        self.links_replaced += self._sorted.replace_links(photo)
        content = record_of(photo)
        folders = list(dict.fromkeys([folder_for(row), *(folder_name(tag.label) for tag in row.tags or ())]))
        if not (history := self._histories.get(content)):
            history = self._histories[content] = self._sorted.history(content)
            # To delete a photo from a label's folder and keep it in another is a correction too.
            if not history.is_filed_by_user and history.emptied.isdisjoint(folders):
                self._move_stale(history, content, folders)
        if self._moved_ahead[content]:
            self._moved_ahead[content] -= 1
            self.moved += 1
        elif not history.is_there and self._copy(photo, content, self._folder / folders[0] / inner_path):
            self.placed += 1
        else:
            self.already_there += 1
        if row.tags and not history.is_filed_by_user:
            for folder in folders[not history.is_there :]:
                if folder not in history.folders:  # a copy that the user deleted stays away
                    self.further_copies += self._copy(photo, content, self._folder / folder / inner_path)

    def _move_stale(self, history: History, content: FileRecord, folders: Sequence[str]) -> None:
        """Untouched copies leave the folders of labels that their photo no longer has."""
        for copy in history.copies:
            folder = self._sorted.folder_of(copy)
            is_current = any(_is_same(self._folder / folder, self._folder / name) for name in folders)
            if not is_current and self._sorted.is_untouched(copy, content):
                wanted = self._folder / folders[0] / copy.relative_to(self._folder / folder)
                if target := self._free_name(wanted, content):
                    self._sorted.move(copy, target)
                else:
                    self._sorted.remove(copy)
                history.folders.add(folders[0])
                self._moved_ahead[content] += 1

    def _copy(self, photo: Path, content: FileRecord, wanted: Path) -> bool:
        """False if it is there already, as when a photo is named twice."""
        if target := self._free_name(wanted, content):
            self._sorted.add(photo, content, target)
        return bool(target)

    def _free_name(self, wanted: Path, content: FileRecord) -> Path | None:
        """None if a copy of this content has the name."""
        path = next(
            path for path in _names(wanted) if not os.path.lexists(path) or self._sorted.holds(path, content)
        )
        return None if os.path.lexists(path) else path

    def _inner_path(self, photo: Path) -> Path:
        """With the subfolders that tell cameras apart, and no name that `--examples` would pass over."""
        path = Path(os.path.abspath(photo))
        parts = path.relative_to(self._top if path.is_relative_to(self._top) else path.anchor).parts
        return Path(*(f"_{part}" if is_clutter(part) or is_unknown(part) else part for part in parts))


def common_folder(sources: Sequence[str]) -> Path:
    """The working directory for a list on stdin, whose paths are not known ahead."""
    paths = [os.path.abspath(source) for source in sources if os.path.isdir(source) or os.path.isfile(source)]
    try:
        return Path(
            os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])
        )
    except ValueError:  # there are none, or they are on several drives
        return Path.cwd()


def _is_same(folder: Path, other: Path) -> bool:
    """A file system may take no notice of letter case."""
    return folder == other or (other.exists() and folder.exists() and folder.samefile(other))


def _names(wanted: Path) -> Iterator[Path]:
    """Suffixes keep apart the photos that share a name."""
    yield wanted
    for attempt in itertools.count():
        yield wanted.with_name(with_suffix(wanted.stem, f"{wanted.name}\0{attempt}") + wanted.suffix[:20])
