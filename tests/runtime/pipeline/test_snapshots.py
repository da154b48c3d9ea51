import io
import os
import resource
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from zsl_runtime.core.errors import DeviceError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline import snapshots
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.label_folders import folder_name
from zsl_runtime.pipeline.rows import Row, Tag
from zsl_runtime.pipeline.snapshot_folder import Snapshots
from zsl_runtime.pipeline.snapshots import EventsWithSnapshots

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))  # 7 kB as a JPEG
_seconds = count()


def step(label, fit=0.9, frame=lambda: NOISE, source="door", region=None, box=None, tags=None):
    """A camera's next frame, as a batch and its rows."""
    second = next(_seconds)
    origin = Origin(source, second / 100, f"2026-01-02T03:04:05.{second:06}+00:00", region=region, box=box)
    row = Row(**vars(origin), status="ok" if label else "unknown", label=label, score=1, fit=fit, tags=tags)
    return [Part(origin, np.ones(1, np.float32), frame=frame)], [row]


def grey(level):
    return lambda: Image.new("RGB", (64, 48), (level,) * 3)


def level_of(row):
    with Image.open(row.snapshot) as picture:
        return picture.getpixel((0, 0))[0]


def events(folder=None, wake=None):
    return closing(EventsWithSnapshots(folder or Snapshots("saved"), Events(), wake or threading.Event()))


def rows_of(steps, folder=None):
    with events(folder) as run:
        return list(run.of(steps))


def save(folder, label="car", **given):
    """One event's picture."""
    snapshot = rows_of([step(label, **given)], folder)[-1].snapshot
    return snapshot and Path(snapshot)


def pictures():
    return set(Path("saved").glob("*/*.jpg"))


def opening_row(run, wake, *steps):
    rows = [row for one in steps for row in run.add(*one)]
    while not rows:
        wake.wait(0.1)
        rows += run.add([], [])
    return rows[0]


def test_the_opening_row_has_the_best_frame_so_far_and_the_closing_row_the_best():
    with events(wake=(wake := threading.Event())) as run:
        opened = opening_row(run, wake, step("car", 0.7, grey(10)), step("car", 0.6, grey(20)))
        assert (opened.end, level_of(opened)) == (None, 10)
        later = [("car", 0.9, 30), ("cat", 1, 40), ("car", 0.8, 50), (None, 0.3, 60), (None, 0.1, 70)]
        closed, _, unknown = run.of(step(label, fit, grey(level)) for label, fit, level in later)
    assert (closed.snapshot, level_of(closed), level_of(unknown)) == (opened.snapshot, 30, 70)
    assert sorted(path.parent.name for path in pictures()) == ["(unknown)", "car"]


def test_an_unknown_event_keeps_a_lit_frame_though_a_dim_one_fits_less():
    steps = [step(None, fit, grey(level)) for fit, level in [(0.0, 8), (0.3, 200), (0.2, 150), (0.01, 30)]]
    for (part,), _ in steps:
        part.brightness = part.frame().getpixel((0, 0))[0]
    assert level_of(rows_of(steps)[-1]) == 150


def test_each_tag_has_its_best_frame():
    def tagged(level, **fits):
        return step("a", frame=grey(level), tags=tuple(Tag(name, fit, None) for name, fit in fits.items()))

    rows = rows_of([tagged(10, a=0.9), tagged(20, a=0.8, b=0.6), tagged(30, a=0.7, b=0.7), tagged(40, b=0.6)])
    assert {(Path(row.snapshot).parent.name, level_of(row)) for row in rows} == {("a", 10), ("b", 30)}


def test_a_region_is_cut_out_at_full_size_also_from_a_polled_photo():
    NOISE.save(photo := io.BytesIO(), "PNG")
    path = save(None, frame=photo.getvalue(), region="gate", box=(0.5, 0, 0.5, 1))
    with Image.open(path) as picture:
        assert np.abs(np.asarray(picture, int) - np.asarray(NOISE)[:, 32:]).mean() < 5
    assert "door_gate" in path.name


def test_only_the_frames_of_open_stretches_are_held():
    frames = weakref.WeakSet()
    with events() as run:
        for number in range(300):
            frames.add(frame := grey(0))
            tags = (Tag("a", number / 300, None), Tag(f"b{number}", 0.9, None))
            list(run.add(*step("a", frame=frame, tags=tags)))
        assert len(frames) <= 4


@settings(max_examples=25)
@given(st.text(min_size=1).filter(str.strip), st.text(max_size=300), st.text(max_size=100))
def test_any_names_stay_inside_the_folder(label, source, region):
    path = save(None, label, source=f"../{source}", region=region)
    assert path.parts[:-1] == ("saved", folder_name(label)) and path.is_file()


def test_the_oldest_go_first_across_restarts_whatever_the_clock_and_the_dates_say(monkeypatch):
    saved = [save(Snapshots("saved", "40kB"), label) for label in "zyx"]
    for age, path in enumerate(saved):
        os.utime(path, (1000 - age, 1000 - age))
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    for label in "abcde":
        saved.append(save(Snapshots("saved"), label))  # it remembers the size
        assert len(kept := pictures()) >= 3 and kept == set(saved[-len(kept) :])
        assert sum(path.stat().st_size for path in kept) <= 40_000


def test_nothing_of_the_users_is_deleted():
    folder = Snapshots("saved", "100kB")
    moved, renamed, edited, linked, copied, untouched = (save(folder) for _ in range(6))
    behind_link = save(folder, "cat")
    Path("saved/dog").mkdir()
    content, status = bytearray(edited.read_bytes()), edited.stat()
    content[3000] ^= 1
    edited.write_bytes(content)
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    linked.symlink_to(linked.rename("elsewhere.jpg").absolute())
    Path("saved/cat").symlink_to(Path("saved/cat").rename("cat").absolute())
    NOISE.save(photo := untouched.with_name(f"1{untouched.name[1:]}"))
    users = [
        *(edited, linked, behind_link, photo),
        moved.rename(f"saved/dog/{moved.name}"),
        renamed.rename("saved/car/mine.jpg"),
        Path(shutil.copy2(copied, "saved/dog")),
    ]
    for number in range(20):
        assert save(folder if number % 2 else Snapshots("saved"))
    assert all(path.exists() for path in users)
    assert not (untouched.exists() or copied.exists())
    assert save(folder, "cat") is None and len(os.listdir("cat")) == 1


def test_each_camera_and_region_has_label_folders_within_one_size_with_the_older_pictures():
    older = save(Snapshots("saved", "60kB"), "door")
    views = [("door", None), ("yard", "gate"), ("..", "(none)")]
    saved = [save(Snapshots("saved", by_camera=True), source=name, region=region) for name, region in views]
    assert [str(path.parent) for path in saved[:2]] == ["saved/door/car", "saved/yard/gate/car"]
    assert len(saved[2].resolve().relative_to(Path("saved").resolve()).parts) == 4 and older.exists()
    os.renames(shutil.copy2(saved[1], "copy"), moved := Path("saved/door/car", saved[1].name))
    Path("saved/link").symlink_to(Path("saved/yard").absolute())
    assert save(Snapshots("saved", by_camera=True), source="link", region="gate") is None
    for _ in range(10):
        save(Snapshots("saved", by_camera=True), source="shed")
    assert moved.exists() and not any(path.exists() for path in [older, *saved])


def test_a_picture_that_is_filed_while_its_event_is_open_is_not_made_again():
    with events(wake=(wake := threading.Event())) as run:
        opened = Path(opening_row(run, wake, step("car"), step("car")).snapshot)
        os.renames(opened, filed := Path("saved/van", opened.name))
        (closed,) = run.of([step("car", 1)])
    assert pictures() == {filed} == {Path(closed.snapshot)}


def test_threads_and_processes_share_one_size():
    folders = [Snapshots("saved", "50kB"), Snapshots("saved", "50kB")]
    with ThreadPoolExecutor(4) as pool:
        saved = list(pool.map(lambda number: save(folders[number % 2]), range(20)))
    assert all(saved) and 30_000 < sum(path.stat().st_size for path in pictures()) <= 50_000


def test_a_picture_larger_than_the_size_deletes_nothing(notes):
    small = save(folder := Snapshots("saved", "5kB"), frame=grey(0))
    assert (save(folder), pictures()) == (None, {small})
    assert notes.text.count("larger than the 5,000 bytes") == 1


def test_a_full_disk_costs_only_the_picture(notes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    Path("saved").mkdir()
    Path("saved/.zsl-edge-partial").write_bytes(b"left by a kill")
    steps = [step("car", 0.6, grey(10)), step("car", 0.6), step("car"), *(step(label) for label in "aabb")]
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        rows = rows_of(steps)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [row.label for row in rows] == ["car", "car", "a", "a", "b", "b"]
    assert [row.snapshot and level_of(row) for row in rows] == [10, 10, None, None, None, None]
    assert len(pictures()) == 1 and not Path("saved/.zsl-edge-partial").exists()
    assert notes.text.count("Cannot save a snapshot in saved: File too large") == 1


def test_the_last_of_the_disk_is_left_for_the_rows(monkeypatch, notes):
    kept = save(None)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**10, free=10**7))
    assert (save(None), pictures()) == (None, {kept})
    assert "the disk is nearly full" in notes.text


def test_a_disk_that_does_not_answer_holds_up_no_frame_and_few_pictures(monkeypatch):
    monkeypatch.setattr(snapshots, "_LIVE_WAIT_SECONDS", 0)
    answers, frames = threading.Event(), weakref.WeakSet()
    monkeypatch.setattr(os, "fsync", lambda _: answers.wait())
    with events() as run:
        rows = []
        for label in "aabb" * 25:
            frames.add(frame := grey(0))
            rows += run.add(*step(label, frame=frame))
        held = len(frames)
        answers.set()
        run._saver.submit(lambda: None).result()
        (last,) = run.finish()
    assert len(rows) == 99 and not any(row.snapshot for row in rows)
    assert held <= 10 and Path(last.snapshot).exists()


def test_a_fault_comes_after_the_rows_that_wait_and_closes_a_cameras_event():
    def steps():
        yield from [step("car"), step("car")]
        raise DeviceError("gone")

    with events() as run, pytest.raises(DeviceError):
        rows = run.of(steps())
        assert next(rows).snapshot
        assert next(rows).end is not None
        next(rows)


@pytest.mark.parametrize(
    ("folder", "keep", "message"),
    [("saved", 500, "with its unit"), ("saved", "0GB", "above 0"), ("file/saved", None, "not a folder")],
)
def test_slips_are_refused_at_once(folder, keep, message):
    Path("file").touch()
    with pytest.raises(ZslError, match=message):
        Snapshots(folder, keep)
