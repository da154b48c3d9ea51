import os
from pathlib import Path

import pytest
from PIL import Image

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media import listing
from zsl_runtime.media.path_list import read_path_list
from zsl_runtime.media.sources import Finder, ListedPath


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("text")


def find(*sources):
    finder = Finder()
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
    monkeypatch.setattr(listing, "_MOST_SORTED_IN_MEMORY", 3)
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
