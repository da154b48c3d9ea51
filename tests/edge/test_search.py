"""`search`, with the real model."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from clips import scene, write_clip
from helpers import in_format_2, write_noise
from zsl_edge import Classifier, Encoder, ZslError
from zsl_edge.cli.app import app
from zsl_runtime.core.display import REASON_SENTENCES
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.pipeline import search

CAMERA = "rtsp://127.0.0.1:1/camera"


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder("pretrained", windows=True, preload=False)


def names(rows):
    return [Path(row.source).stem for row in rows]


def invoke(*arguments):
    return CliRunner().invoke(app, ["search", *map(str, arguments)], catch_exceptions=False)


def test_a_match_is_told_from_the_best_of_nothing(encoder, photos):
    rows = encoder.search(photos, text="a cat", top=3)
    assert names(rows)[0] == "cat"
    assert [(row.status, row.label) for row in rows] == [("ok", "a cat"), *[("unknown", None)] * 2]
    assert [row.fit for row in rows] == sorted((row.fit for row in rows), reverse=True)
    assert {(row.status, row.box) for row in encoder.search(photos, text="zebra")} == {("unknown", None)}
    assert {row.status for row in encoder.search(photos, text="zebra", threshold=0)} == {"ok"}


def test_the_first_pass_keeps_a_small_thing(encoder, photos, monkeypatch):
    monkeypatch.setattr(search, "_SPARE_CANDIDATES", 0)
    picture = Image.fromarray(data.astronaut()).resize((600, 600))
    picture.paste(Image.fromarray(data.coffee()).resize((170, 170)), (420, 10))
    picture.save("small.png")
    (hit,) = encoder.search([photos, "small.png"], text="cup", top=1)
    x, y, width, height = hit.box
    assert (hit.source, hit.status) == ("small.png", "ok")
    assert x + width / 2 > 0.7 and y + height / 2 < 0.3
    (whole,) = encoder.search("small.png", text="cup", whole_picture=True)
    assert whole.box is None and whole.fit < hit.fit


def test_like_a_photo(encoder, photos):
    rows = encoder.search(photos, like=data.chelsea()[:, ::-1])
    assert names(rows)[0] == "cat" and rows[0].score > 0.9
    assert [row.status for row in rows] == ["ok", "unknown", "unknown", "unknown"]


def test_a_run_of_frames_is_one_hit(encoder):
    write_clip("clip.mp4", [scene(name) for name in ("cat", "cat", "wall", "cat", "cat", "cat")], rate=1)
    first, again = (encoder.search(["clip.mp4"] * count, text="cat") for count in (1, 2))
    assert sorted((row.time, row.end, row.status) for row in first) == [
        (0, 2, "ok"),
        (2, 3, "unknown"),
        (3, 6, "ok"),
    ]
    assert again == [row for row in first for _ in range(2)]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"text": "cat"}, {"text": "dog"}),
        ({"like": "in/00000.png"}, {"text": "dog"}),
        (None, {"text": "dog", "whole_picture": True}),
        (None, {"like": "in/00000.png"}),
    ],
)
def test_a_later_search_encodes_nothing(tiny, tmp_path, monkeypatch, earlier, later):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = write_noise("in", 3)
    fresh = Encoder(tiny.folder, cache=False).search(folder, **later)
    shared = Encoder(tiny.folder, preload=False)
    if earlier:
        shared.search(folder, **earlier)
    else:
        list(Classifier(["cat"], encoder=shared).classify(folder))
    monkeypatch.delattr(ImageEncoder, "__init__")
    for embedder in shared._embedders.values():
        embedder.cache.store.close()
    assert Encoder(tiny.folder, preload=False).search(folder, **later) == fresh


def test_an_older_bundle_searches_whole_pictures(tiny, photos):
    copy = type(tiny).open(Path(shutil.copytree(tiny.folder, "old")))
    in_format_2(copy)
    assert [row.box for row in Encoder("old").search(photos, text="cat", threshold=0)] == [None] * 4


def test_every_unreadable_file_is_named(encoder, photos, monkeypatch, notes):
    monkeypatch.setattr(search, "MAX_ERROR_ROWS", 1)
    rows = encoder.search(["a.jpg", photos, "b.jpg"], text="cat", top=1)
    assert list(zip(names(rows), (row.status for row in rows), strict=True)) == [
        ("cat", "ok"),
        ("a", "error"),
    ]
    assert "b.jpg" in notes.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of `text`"),
        ({"text": "cat", "like": "a.jpg"}, "one of `text`"),
        ({"text": " ?! "}, "no words"),
        ({"text": "cat", "top": 0}, "`top`"),
        ({"text": "cat", "threshold": 2}, "`threshold`"),
        ({"like": "missing.jpg"}, "`like` missing.jpg"),
        ({"like": "."}, "one photo"),
        ({"like": CAMERA}, "cameras"),
        ({"text": "cat"}, "cameras"),
    ],
)
def test_refusals(encoder, options, message):
    with pytest.raises(ZslError, match=message):
        encoder.search(CAMERA, **options)


def test_the_command_writes_rows_and_a_report(pretrained, photos):
    write_clip("clip.mp4", [scene("wall"), scene("cat")], rate=1)
    Path("<b>.jpg").write_text("no photo")
    arguments = photos, "clip.mp4", "<b>.jpg", "--text", "<cat>", "--top", 3
    printed = invoke(*arguments, "--report", "hits.html")
    rows = [json.loads(line) for line in printed.stdout.splitlines()]
    assert printed.exit_code == 1
    assert [row["status"] for row in rows] == ["ok", "ok", "unknown", "error"]
    page = Path("hits.html").read_text()
    assert page.count("<img") == 3 and "clip.mp4#t=1" in page
    assert page.count(REASON_SENTENCES[rows[2]["reason"]]) == 1
    assert "&lt;b&gt;.jpg" in page and "<cat>" not in page
    assert not invoke(*arguments, "--output", "hits.csv").stdout
    written = csv.DictReader(Path("hits.csv").read_text().splitlines())
    assert [row["source"] for row in written] == [row["source"] for row in rows]
