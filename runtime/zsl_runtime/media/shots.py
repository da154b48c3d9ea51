"""The photos and clips of each folder, put in order of time and cut into sequences."""

import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.media.decode import info_of
from zsl_runtime.media.formats import has_image_ending, holds_video
from zsl_runtime.media.items import Failure, Picture

MOST_SHOTS = 200  # in one sequence, all of which is held in memory
_MOST_AT_ONE_TIME = 10  # more than that in one second, and the clock has stopped
_LONGEST_CLIP_SECONDS = 300  # a longer video is a recording of many things, and no visit
_LONGEST_LULL_SECONDS = 300  # within one animal's visit
_ZONE_STEP, _MOST_ZONE_SECONDS = 15 * 60, 14 * 3600
_CLIP_DELAY_SECONDS = 60  # after its photo, at most
_CARD_FOLDER = re.compile(r"(?:^|[/\\])DCIM[/\\]\d{3}\w{5}$", re.ASCII | re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)", re.ASCII | re.DOTALL)
_BY_NAME = "SELECT folder, path, start, seconds FROM found ORDER BY folder, stem, seconds, path"
_IN_ORDER = f"""
    SELECT folder, path, CASE WHEN count(*) OVER (PARTITION BY folder, start) <= {_MOST_AT_ONE_TIME}
        THEN start END AS time, seconds
    FROM shots ORDER BY folder, time, rowid"""


class Shot(NamedTuple):
    """A photo or a clip."""

    folder: str
    path: str
    start: float | None  # in seconds, by the camera's clock
    seconds: float | None = None  # the length of a clip


def camera_folder(path: str) -> str:
    """Its folder. But DCIM/100MEDIA, DCIM/101MEDIA and so on are one card, which is the folder above."""
    return _CARD_FOLDER.sub("", os.path.dirname(path)) or "."


def folder_of(path: str) -> str:
    return camera_folder(os.path.abspath(path))


def in_time_order(
    found: Iterable[Picture | Failure],
    gap: float,
    with_clips: bool,
    place_of: Callable[[str], str],
    is_stopped: Callable[[], bool],
) -> Generator[Shot | Picture | Failure, None, None]:
    """First what can be in no sequence, and then the shots by folder and time. They wait on disk."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.execute("CREATE TABLE found (folder BLOB, path BLOB UNIQUE, start, seconds, stem BLOB)")
            database.execute("CREATE TABLE shots (folder BLOB, path BLOB, start, seconds)")
            for item in found:
                if is_stopped():
                    return
                path = item.content if isinstance(item, Picture) else None
                if isinstance(path, str) and (shot := _shot_of(place_of(path), path, with_clips)):
                    record = *_record_of(shot), os.fsencode(os.path.splitext(path)[0])
                    database.execute("INSERT OR IGNORE INTO found VALUES (?, ?, ?, ?, ?)", record)
                else:
                    yield item
            by_name = _with_clips_beside_photos(_shots_in(database, _BY_NAME), gap)
            database.executemany("INSERT INTO shots VALUES (?, ?, ?, ?)", map(_record_of, by_name))
            yield from _shots_in(database, _IN_ORDER)
    except sqlite3.Error as error:
        raise ZslError(
            f"`sequences` cannot sort the photos in a temporary file: {error}. Point TMPDIR elsewhere."
        ) from error


def _record_of(shot: Shot) -> tuple[bytes, bytes, float | None, float | None]:
    return os.fsencode(shot.folder), os.fsencode(shot.path), shot.start, shot.seconds


def _shots_in(database: sqlite3.Connection, query: str) -> Iterator[Shot]:
    for folder, path, *times in database.execute(query):
        yield Shot(os.fsdecode(folder), os.fsdecode(path), *times)


def _shot_of(folder: str, path: str, with_clips: bool) -> Shot | None:
    """Reads only its header. None for a long video, or a file that cannot be read."""
    if has_image_ending(path) or not holds_video(path):
        with suppress(ImageError):
            return Shot(folder, path, _seconds(info_of(path).taken))
        return None
    if not with_clips:
        return None
    from zsl_runtime.media.video.files import time_and_length  # PyAV is slow to import

    created, seconds = time_and_length(path)
    return Shot(folder, path, _seconds(created), seconds) if 0 < seconds <= _LONGEST_CLIP_SECONDS else None


def _with_clips_beside_photos(by_name: Iterable[Shot], gap: float) -> Iterator[Shot]:
    """Many cameras write a clip right after a photo, and date it in UTC or not at all."""
    photo = None
    for shot in by_name:
        if shot.seconds is not None and photo and photo.folder == shot.folder and photo.start is not None:
            later = 0 if shot.start is None else shot.start - photo.start
            delay = later % _ZONE_STEP
            if delay <= _CLIP_DELAY_SECONDS and abs(later - delay) <= _MOST_ZONE_SECONDS:
                with suppress(OSError):
                    if abs(os.path.getmtime(shot.path) - os.path.getmtime(photo.path)) <= gap + shot.seconds:
                        shot = shot._replace(start=photo.start + delay)
        photo = shot if shot.seconds is None else None
        yield shot


def _seconds(taken: str | None) -> float | None:
    """By the wall clock, since a camera may state its zone in photos and not in clips."""
    if not taken:
        return None
    return (datetime.fromisoformat(taken).replace(tzinfo=None) - datetime.min).total_seconds()


def close_in_time(shots: Iterable[Shot], gap: float) -> Iterator[list[Shot]]:
    """Cuts one folder's shots, which are in order, at each pause. One that has no time is alone."""
    group: list[Shot] = []
    end, is_cut = 0.0, False
    for shot in shots:
        goes_on = group and group[0].start is not None and shot.start is not None and shot.start - end <= gap
        if goes_on and len(group) == MOST_SHOTS and not is_cut:
            is_cut = True
            log.warning(
                f"{shot.folder} has over {MOST_SHOTS} photos without a pause, as in a time lapse. "
                "A sequence ends after that many, so a visit may be counted twice."
            )
        if group and (not goes_on or len(group) == MOST_SHOTS):
            yield group
            group = []
        elif not group and shot.start is None:
            log.warning(
                f"Some files in {shot.folder} have no time, or that of a clock which has stopped. "
                "Each of those is judged by itself."
            )
        own_end = (shot.start or 0) + (shot.seconds or 0)
        end = max(end, own_end) if group else own_end
        group.append(shot)
    if group:
        yield group


def burst_numbers(shots: Sequence[Shot]) -> dict[str | None, int]:
    """By path. A long `gap` puts several bursts in one sequence, which may be of different animals."""
    bursts = close_in_time(shots, _LONGEST_LULL_SECONDS)
    return {shot.path: number for number, burst in enumerate(bursts) for shot in burst}


def after_lulls(shots: Sequence[Shot], showing: Container[str | None], gap: float) -> Iterator[str]:
    """The paths that show something when nothing has for long, though the camera did not pause."""
    end = shots[0].start or 0
    for shot in (one for one in shots if one.path in showing):
        if (start := shot.start or 0) - end > max(gap, _LONGEST_LULL_SECONDS):
            yield shot.path
        end = max(end, start + (shot.seconds or 0))


def runs_of_names(paths: Sequence[str]) -> list[list[str]]:
    """Splits photos, which are in order of time, where their numbers go on and the clock goes back.

    That is a clock that was reset, or a second camera. Names that do not count in runs tell nothing.
    """
    names = [_NUMBERED.fullmatch(os.path.splitext(os.path.basename(path))[0]) for path in paths]
    if len(numbered := list(filter(None, names))) < len(paths):
        return [list(paths)]
    last = max(int(name[2]) for name in numbered)

    def key(place: int) -> tuple[str, str, list[str], bool, int]:
        before, digits, after = numbered[place].groups()
        has_wrapped = last % 1000 == 999 and int(digits) < last / 2  # 1 follows 9999
        return before, after, _CARD_FOLDER.findall(os.path.dirname(paths[place])), has_wrapped, int(digits)

    run_of = {(places := sorted(range(len(paths)), key=key))[0]: 0}
    for earlier, later in pairwise(places):
        run_of[later] = run_of[earlier] + (later < earlier)
    runs = defaultdict(list)
    for place, path in enumerate(paths):
        runs[run_of[place]].append(path)
    return list(runs.values()) if min(map(len, runs.values())) > 1 else [list(paths)]
