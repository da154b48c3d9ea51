import io
import os
import struct
from glob import glob
from pathlib import Path

import pytest
from PIL import Image

from clips import write_still_and_clip
from zsl_runtime.core.errors import ZslError
from zsl_runtime.media import sources
from zsl_runtime.media.items import Failure
from zsl_runtime.media.live_photos import is_live_photo_clip
from zsl_runtime.media.path_list import read_path_list
from zsl_runtime.media.sources import Finder, ListedPath, without_swept_up_clutter


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("text")


def find(*sources):
    finder = Finder(videos=True)
    return [item.origin.source for item in finder.find(sources)], finder.skipped


def test_folders_are_walked_in_order_and_the_rest_is_counted():
    wanted = [
        "in/a.JPG",
        "in/b/c/d.png",
        "in/b/e.heic",
        "in/no ending",
        "in/z.webp",
        "in/사진.jpg",
        "in/\udcff.jpg",
    ]
    touch(*reversed(wanted), "in/.hidden.jpg", "in/._a.JPG", "in/.git/x.jpg", "in/notes.txt", "in/LICENSE")
    Image.new("RGB", (2, 2)).save("in/no ending", "JPEG")
    os.mkfifo("in/pipe")
    assert find("in") == (wanted, 6)


def test_a_folder_too_large_to_sort_in_memory_keeps_its_order(monkeypatch):
    touch(*(f"in/{name}.jpg" for name in ("b", "a", "a b/c", "Z", "\udcff", "\ue000", "\U0001f408", "é")))
    expected = find("in")
    monkeypatch.setattr(sources, "_MOST_SORTED_IN_MEMORY", 3)
    assert find("in") == expected
    assert len(expected[0]) == 8


def test_links_are_followed_but_never_loop_or_repeat():
    touch("in/real/a.jpg", "elsewhere/b.jpg", "outside.jpg")
    links = {
        "in/alias": "real",
        "in/real/up": "..",
        "in/top": "..",
        "in/out": "../elsewhere",
        "in/self": "self",
    }
    for link, target in (links | {"in/out_again": "../elsewhere", "elsewhere/back": "../in"}).items():
        os.symlink(target, link)
    assert find("in")[0] == ["in/out/b.jpg", "in/real/a.jpg"]


def test_what_is_named_is_never_skipped_but_what_is_listed_may_be():
    touch(".private/a.jpg", ".b.jpg", "notes.txt")
    assert find(".private", ".b.jpg", "notes.txt") == ([".private/a.jpg", ".b.jpg", "notes.txt"], 0)
    assert find(*map(ListedPath, [".b.jpg", "notes.txt", "missing"])) == (["missing"], 2)


def test_a_listed_folder_and_its_listed_content_give_each_photo_once():
    touch("t/a/x.jpg", "u.jpg")
    assert find(*map(ListedPath, ["t", "t/a", "t/a/x.jpg", "t/../u.jpg"]))[0] == ["t/a/x.jpg", "t/../u.jpg"]


CLUTTER = [
    "@eaDir/a.jpg",
    "#recycle",
    "$Recycle.Bin/S-1-5",
    "@Recycle",
    ".@__thumb",
    ".Trash-1000/files",
    "__MACOSX",
]


@pytest.mark.parametrize("how", ["in", "in/*", "in/*/", "find", "find -type f"])
def test_thumbnails_and_recycle_bins_are_skipped(how):
    wanted = ["in/@home/a.jpg", "in/recycler/a.jpg"]
    touch(*wanted, *(f"in/{folder}/b.jpg" for folder in CLUTTER), "in/clip.THM")
    if how.startswith("find"):
        sources = [
            ListedPath(path) for path in sorted(Path("in").rglob("*")) if how == "find" or path.is_file()
        ]
    else:
        sources = without_swept_up_clutter(sorted(glob(how)))
    assert find(*sources)[0] == wanted


def test_a_recycle_bin_is_read_if_it_is_asked_for():
    touch("in/#recycle/a.jpg", "in/one/b.jpg", "in/other/c.jpg", ".local/d.jpg")
    assert len(find(*without_swept_up_clutter(["in/#recycle", "in/one"]))[0]) == 2
    assert find(ListedPath(".local/d.jpg"))[0] == [".local/d.jpg"]


@pytest.mark.parametrize(
    ("clip", "in_still", "in_clip", "is_kept"),
    [
        ("in/IMG_1.MOV", "4F0C-A1", "4F0C-A1", False),
        ("in/IMG_1_HEVC.mp4", None, "4F0C-A1", False),
        ("in/IMG_1.MOV", "77D2-B9", "4F0C-A1", True),
        ("in/IMG_2.MOV", "4F0C-A1", "4F0C-A1", True),
        ("in/IMG_1.MOV", None, None, True),
    ],
    ids=["live photo", "converted", "another phone's", "no still", "trail camera"],
)
def test_a_live_photo_counts_once(clip, in_still, in_clip, is_kept):
    write_still_and_clip("in/IMG_1.JPG", clip, in_still, in_clip)
    both = ["in/IMG_1.JPG", clip]
    expected = (both, 0) if is_kept else (both[:1], 1)
    assert find("in") == find(*map(ListedPath, both)) == find(*without_swept_up_clutter(both)) == expected
    assert find(clip)[0] == [clip]


def test_a_broken_clip_beside_a_photo_is_kept_to_be_reported():
    touch("in/a.jpg", "in/a.mov")
    assert find("in")[0] == ["in/a.jpg", "in/a.mov"]


def test_bytes_and_open_files_are_read_at_once():
    touch("a.jpg")
    buffer = bytearray(b"text")
    with open("a.jpg", "rb") as file, open(os.open("a.jpg", os.O_RDONLY), "rb") as nameless:
        found = list(Finder().find([b"text", buffer, io.BytesIO(b"text"), nameless, file]))
    buffer.clear()
    assert [item.content for item in found] == [b"text"] * 5
    assert [item.origin.source for item in found] == [None] * 4 + ["a.jpg"]


def test_bytes_and_open_files_that_hold_no_photo_say_why():
    (closed := io.BytesIO()).close()
    causes = {"closed": closed, "empty": b"", '"rb"': io.StringIO("a"), "video": b"\0\0\0\x18ftypisom"}
    for cause, item in zip(causes, Finder().find(causes.values()), strict=True):
        assert isinstance(item, Failure) and cause in item.cause


def listed(content):
    Path("list").write_bytes(content)
    with open("list", "rb") as file:
        return [path for batch in read_path_list(file.fileno()) for path in batch]


@pytest.mark.parametrize(
    "content", [b"a b.jpg\n\xff.jpg\n", b"\xef\xbb\xbfa b.jpg \r\n\r\n\xff.jpg", b"a b.jpg\0\xff.jpg\0"]
)
def test_path_lists(content):
    assert listed(content) == ["a b.jpg", "\udcff.jpg"]


@pytest.mark.parametrize(
    "content", ["a.jpg\n".encode("utf-16"), b"\xff\xd8\xff\xe0\0\x10JFIF\0", b"a" * 100_000], ids=range(3)
)
def test_other_things_on_stdin_are_refused(content):
    with pytest.raises(ZslError, match=r"(?i)stdin"):
        listed(content)


def test_listing_reads_little_of_a_live_photo_and_survives_any_damage_to_it():
    write_still_and_clip("in/a.JPG", "in/a.MOV", "4F0C-A1", "4F0C-A1")
    frames = struct.pack(">I4sQ", 1, b"mdat", 16 + 10**6) + bytes(10**6)
    clip, still = Path("in/a.MOV").read_bytes(), Path("in/a.JPG").read_bytes()
    read = []

    class Counted(io.BytesIO):
        def read(self, count):
            read.append(len(content := super().read(count)))
            return content

    def is_live(clip):
        contents = {"in/a.MOV": clip, "in/a.JPG": still + frames}
        return is_live_photo_clip("in/a.MOV", open_file=lambda path: Counted(contents[path]))

    assert is_live(frames + clip) and sum(read) < 10_000
    damaged = (
        clip[:place] + ending for place in range(len(clip)) for ending in (b"", b"\xff" + clip[place + 1 :])
    )
    assert set(map(is_live, damaged)) == {True, False}
