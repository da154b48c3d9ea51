import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from zsl_edge.data.photos import SORT_LOG, by_inner_folders, find_labelled_photos
from zsl_edge.review import sorted_folder
from zsl_edge.review.sorting import Sorter
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.core.errors import ZslError
from zsl_runtime.labels.label import name_key
from zsl_runtime.media.decode import info_of
from zsl_runtime.media.formats import is_clutter
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.label_folders import folder_name
from zsl_runtime.pipeline.rows import Row, Tag


def write(*paths, text=None):
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text or path)


def sort(label, *photos, sources=("in",), reason=None):
    sorter = Sorter(Path("sorted"), sources)
    for photo in photos or sorted(Path("in").rglob("*.jpg")):
        sorter.add(Row(source=str(photo), status="ok" if label else "unknown", label=label, reason=reason))
    return sorter


def sorted_files():
    files = (path for path in Path("sorted").rglob("*") if path.is_file() and path.name != SORT_LOG)
    return {path.relative_to("sorted").as_posix(): path.read_text() for path in files}


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=40))
@example("#recycle")
@example("(none)")
@example("(Unknown)")
@example("(empty)")
def test_a_labels_folder_is_one_visible_name_that_reads_back_as_the_label(label):
    name = folder_name(label)
    assert "/" not in name and not is_clutter(name) and name.lower() not in ("(none)", "(unknown)", "(empty)")
    assert name_key(name) == name_key(label)


def test_a_copy_has_the_photos_date_and_editing_it_leaves_the_photo_alone():
    write("in/1.jpg")
    os.utime("in/1.jpg", (1e9, 1e9))
    os.chmod("in/1.jpg", 0o440)
    sort("cat")
    copy = Path("sorted/cat/1.jpg")
    assert (copy.stat().st_mtime, copy.stat().st_mode & 0o777) == (1e9, 0o640)
    copy.write_text("edited")
    assert Path("in/1.jpg").read_text() == "in/1.jpg"


@pytest.mark.parametrize(
    ("sources", "above"),
    [(["in"], ""), (["in/a", "in/b"], ""), (["in/a/1.jpg", "in/b/1.jpg"], ""), (["-"], "in/")],
)
def test_cameras_subfolders_stay_apart(sources, above):
    write("in/a/1.jpg", "in/b/1.jpg")
    sort("cat", sources=sources)
    assert sorted_files() == {f"cat/{above}{name}": f"in/{name}" for name in ("a/1.jpg", "b/1.jpg")}


def test_a_listed_photo_outside_the_working_directory_stays_inside_the_folder(tmp_path, monkeypatch):
    write(".cards/1.jpg", "work/empty")
    monkeypatch.chdir("work")
    sort("cat", "../.cards/1.jpg", sources=["-"])
    assert list(sorted_files()) == [f"cat{tmp_path}/_.cards/1.jpg"]


def test_nothing_is_overwritten_or_copied_twice():
    write("in/1.jpg", "sorted/cat/1.jpg")
    sorter = sort("cat", "in/1.jpg", "in/1.jpg", "sorted/cat/1.jpg", "gone.jpg")
    assert (sorter.placed, sorter.already_there, sorter.failures) == (1, 2, 1)
    assert sorted(sorted_files().values()) == ["in/1.jpg", "sorted/cat/1.jpg"]
    assert sort("dog").placed == 0


@pytest.mark.parametrize("first", [None, "owl"])
def test_a_rerun_moves_only_untouched_copies(first):
    names = ["untouched", "moved", "renamed", "edited", "same_date", "both", "copied", "rated", "deleted"]
    names += ["annotated"]
    write(*(f"in/a/{name}.jpg" for name in names))
    sort(first)
    unknown = Path("sorted", first or "(unknown)", "a")
    write(unknown / "rated.jpg.xmp", unknown / "annotated.txt", unknown / "own.jpg", text="mine")
    os.renames(unknown / "moved.jpg", "sorted/dog/moved.jpg")
    os.rename(unknown / "renamed.jpg", unknown / "mine.jpg")
    write(unknown / "edited.jpg", text="cropped")
    write(unknown / "same_date.jpg", text="IN/A/SAME_DATE.JPG")
    shutil.copystat("in/a/same_date.jpg", unknown / "same_date.jpg")
    os.remove(unknown / "both.jpg")
    write("sorted/dog/both.jpg", text="moved and cropped")
    shutil.copy(unknown / "copied.jpg", "sorted/dog")
    os.remove(unknown / "deleted.jpg")
    expected = sorted_files() | {"cat/a/deleted.jpg": "in/a/deleted.jpg"}
    expected["cat/a/untouched.jpg"] = expected.pop(f"{unknown.parent.name}/a/untouched.jpg")

    sorter = sort("cat")
    assert (sorter.placed, sorter.moved, sorter.already_there) == (1, 1, 8)
    assert sorted_files() == expected
    assert sort("cat").already_there == len(names)
    assert [sort(label).moved for label in (None, "fox", "cat")] == [2, 2, 2]
    assert sorted_files() == expected


def test_what_shows_nothing_is_sorted_apart_and_no_guess_is_learnt_from():
    for reason in ("blank", "empty", "other", "unsure", None):
        write(photo := f"in/{reason}.jpg")
        sort(None if reason else "cat", photo, reason=reason)
    assert sorted(sorted_files()) == [
        "(empty)/blank.jpg",
        "(empty)/empty.jpg",
        "(unknown)/other.jpg",
        "(unknown)/unsure.jpg",
        "cat/None.jpg",
    ]
    shutil.copytree("sorted/(empty)", "sorted/(empty) copy")
    for held_out in (False, True):
        (photo,) = find_labelled_photos([Path("sorted")], held_out=held_out)
        assert photo.label.name == "cat"


def test_a_rerun_takes_only_untouched_copies_from_unknown_to_empty():
    write(*(f"in/{name}.jpg" for name in ("untouched", "edited", "rated", "filed")))
    sort(None)  # with no reason, as version 0.2 did
    write(
        "sorted/(unknown)/edited.jpg", "sorted/(unknown)/rated.xmp", "sorted/(unknown)/own.jpg", text="mine"
    )
    os.renames("sorted/(unknown)/filed.jpg", "sorted/fox/filed.jpg")
    expected = sorted_files()
    expected["(empty)/untouched.jpg"] = expected.pop("(unknown)/untouched.jpg")
    assert sort(None, reason="empty").moved == 1
    assert sorted_files() == expected


def test_a_copy_that_the_user_has_moved_away_and_back_stays():
    write("in/1.jpg")
    sort("cat")
    os.renames("sorted/cat/1.jpg", "sorted/dog/1.jpg")
    sort("cat")
    os.renames("sorted/dog/1.jpg", "sorted/cat/1.jpg")
    sort("fox")
    assert list(sorted_files()) == ["cat/1.jpg"]


def test_a_folder_of_version_0_2_keeps_its_corrections():
    write("in/1.jpg", "in/2.jpg")
    lines = []
    for name, now, places in [
        ("1.jpg", "cat", [("(unknown)", False), ("cat", False), ("(unknown)", True)]),  # moved by a rerun
        ("2.jpg", "dog", [("cat", False), ("dog", True)]),  # moved by the user
    ]:
        write(copy := Path("sorted", now, name), text=f"in/{name}")
        content = record_of(copy)
        facts = content.size_bytes, content.sha256, copy.stat().st_mtime_ns
        lines += [json.dumps([f"{folder}/{name}", *facts, by_user]) for folder, by_user in places]
    write(f"sorted/{SORT_LOG}", text="\n".join(lines))
    sort(None)
    assert sorted(sorted_files()) == ["(unknown)/1.jpg", "dog/2.jpg"]


@pytest.mark.parametrize("labels", [["cat"], [None, "cat"]])
def test_what_the_user_moves_into_unknown_stays_there(labels):
    write("in/1.jpg")
    for label in labels:
        sort(label)
    os.renames("sorted/cat/1.jpg", "sorted/(unknown)/1.jpg")
    sort("cat")
    assert list(sorted_files()) == ["(unknown)/1.jpg"]


def test_identical_photos_each_move_and_are_read_once(monkeypatch):
    write(*(f"in/{camera:02}/1.jpg" for camera in range(20)), text="the same")
    sort(None)
    read = []
    monkeypatch.setattr(sorted_folder, "record_of", lambda path: read.append(path) or record_of(path))
    assert sort("cat").moved == len(read) == 20
    assert sorted(sorted_files()) == [f"cat/{camera:02}/1.jpg" for camera in range(20)]


def test_what_a_killed_run_left_is_cleared():
    write("in/1.jpg", "sorted/dog/a/.partial-0123456789abcdef", "sorted/dog/.partial-notes")
    sort("cat")
    assert sorted(sorted_files()) == ["cat/1.jpg", "dog/.partial-notes"]


def sort_crop(taken):
    row = Row(source="a.png", status="ok", label="cat", region="left", box=(0, 0, 0.5, 1), taken=taken)
    Sorter(Path("sorted"), ["a.png"], regions=[Region(*row.box, "left")]).add(row)
    return list(Path("sorted").rglob("*.jpg"))


@pytest.mark.parametrize("taken", ["2024-05-07T08:09:31", "2024-05-07T08:09:31.050-03:30", None])
def test_a_crop_keeps_its_capture_time_and_file_date(taken):
    Image.new("RGB", (16, 8)).save("a.png")
    os.utime("a.png", (1e9, 1e9))
    sort_crop(taken)
    (crop,) = sort_crop(taken)
    assert (info_of(str(crop)).taken, crop.stat().st_mtime) == (taken, 1e9)


def test_a_crop_that_was_saved_without_a_date_is_known_again():
    Image.new("RGB", (16, 8)).save("a.png")
    os.renames(*sort_crop(None), "sorted/dog/mine.jpg")
    assert sort_crop("2024-05-07T08:09:31") == [Path("sorted/dog/mine.jpg")]


def test_a_deleted_copy_is_not_mistaken_for_another_cameras_edited_one():
    write("in/a/1.jpg", "in/b/1.jpg")
    sort("cat")
    os.remove("sorted/cat/a/1.jpg")
    write("sorted/cat/b/1.jpg", text="cropped")
    sort("cat")
    assert sorted_files() == {"cat/a/1.jpg": "in/a/1.jpg", "cat/b/1.jpg": "cropped"}


def test_hard_links_of_the_first_version_become_copies_where_they_are():
    write("in/a/1.jpg", "in/a/2.jpg")
    for photo, link in (("in/a/1.jpg", "sorted/dog/1.jpg"), ("in/a/2.jpg", "sorted/(unknown)/2.jpg")):
        Path(link).parent.mkdir(parents=True)
        os.link(photo, link)
    before = sorted_files()
    assert sort("cat").links_replaced == 2
    assert sorted_files() == before
    write("sorted/dog/1.jpg", "sorted/(unknown)/2.jpg", text="cropped")
    assert [path.read_text() for path in sorted(Path("in/a").iterdir())] == ["in/a/1.jpg", "in/a/2.jpg"]
    assert sort("cat").already_there == 2


def test_a_copy_that_fails_leaves_nothing_and_is_made_by_the_next_run(monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write("in/1.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", disk_full)
        assert sort("cat").first_failure == "in/1.jpg: No space left on device"
    assert sorted_files() == {}
    write(f"sorted/{SORT_LOG}", text='\n["cat/1.jpg", 8, "cut')
    sort(None)
    sort("cat")
    assert sorted_files() == {"cat/1.jpg": "in/1.jpg"}


def test_places_that_cannot_serve_are_refused_first():
    write("in/1.jpg", "few/cat/1.jpg")
    for folder in ("in/sorted", ".", "few"):
        with pytest.raises(ZslError, match="overlaps"):
            Sorter(Path(folder), ["in"], Path("few"))
    with pytest.raises(ZslError, match="not a folder"):
        Sorter(Path("in/1.jpg"), [])


@pytest.mark.parametrize("labels", [["train"], ["cat", "dog", "fox", "owl"]])
def test_a_sorted_folder_reads_back_by_label_whatever_its_subfolders(labels):
    for label in labels:
        write(*(photos := [f"in/{camera}/{label}.jpg" for camera in ("a", "b", "c", "(unknown)")]))
        sort(label, *photos)
    found = by_inner_folders(find_labelled_photos([Path("sorted")]))
    assert [photo.label.name for photo in found] == sorted(labels * 4)


def sort_tags(*names):
    sorter, tags = Sorter(Path("sorted"), ["in"]), tuple(Tag(name, 0.9, None) for name in names)
    for _ in range(2):  # a photo that is named twice is sorted once
        sorter.add(Row(source="in/a.jpg", status="ok", label=names[0], tags=tags))
    return sorted(sorted_files())


def test_a_photo_goes_into_each_tags_folder_unless_the_user_has_said_otherwise():
    write("in/a.jpg")
    sort(None)
    assert sort_tags("cat", "dog") == ["cat/a.jpg", "dog/a.jpg"]
    os.remove("sorted/cat/a.jpg")
    assert sort_tags("cat", "dog", "fox") == ["dog/a.jpg", "fox/a.jpg"]
    os.renames("sorted/fox/a.jpg", "sorted/wolf/a.jpg")
    assert sort_tags("cat", "fox", "owl") == ["dog/a.jpg", "wolf/a.jpg"]


def test_a_photo_leaves_the_folders_of_tags_that_it_has_lost():
    write("in/a.jpg")
    sort_tags("cat", "dog", "fox")
    assert sort_tags("owl", "dog") == ["dog/a.jpg", "owl/a.jpg"]
    assert sort_tags("cat", "dog") == ["cat/a.jpg", "dog/a.jpg"]
    os.remove("sorted/cat/a.jpg")
    assert sort_tags("cat") == ["dog/a.jpg"]
