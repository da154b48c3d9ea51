"""Named regions and detectors' boxes, from the sources to the files that a run writes."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import scene, write_clip
from picture_files import orientation_tag
from zsl_edge import Classifier, Detections, ZslError
from zsl_edge.cli.app import app
from zsl_edge.data.photos import LabelledPhoto, find_labelled_photos
from zsl_edge.data.region_examples import RegionExamples
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.encoders import preparation
from zsl_runtime.labels.label import Label
from zsl_runtime.media import decode as decoding
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.region import Region, parse_regions
from zsl_runtime.media.video import files

HALVES = {"left": (0, 0, 0.5, 1), "right": "320,0,320,240"}
LEFT, RIGHT = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1)


def pair(left, right):
    return np.hstack([scene(left), scene(right)])


def save(pixels, path, size=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(pixels)
    picture.resize(size or picture.size).save(path)
    return path


def test_each_region_has_its_rows_and_events_also_from_the_cache(classifier, monkeypatch):
    write_clip("a.mp4", [pair("cat", "rocket")] * 2 + [pair("cat", "astronaut")] * 2, rate=1)
    sources = [save(pair("cat", "rocket"), "a.png"), "a.mp4", "gone.jpg"]
    rows = list(classifier.classify(sources, region=HALVES, events=True))
    assert [(row.region, row.box, row.label, row.time, row.end) for row in rows] == [
        ("left", LEFT, "cat", None, None),
        ("right", RIGHT, "rocket", None, None),
        ("right", RIGHT, "rocket", 0, 2),
        ("left", LEFT, "cat", 0, 4),
        ("right", RIGHT, "astronaut", 2, 4),
        (None, None, None, None, None),
    ]
    monkeypatch.delattr(files, "read_video")
    monkeypatch.delattr(preparation, "decode_parts")
    assert list(classifier.classify(sources[:2], region=HALVES, events=True)) == rows[:-1]
    alone = classifier.classify(sources[:2], region=LEFT, events=True)
    assert list(alone) == [replace(row, region=None) for row in rows if row.region == "left"]


def test_a_region_outside_the_frames_spoils_no_other(tiny):
    write_clip("a.mp4", [scene("cat")] * 3, rate=1)
    classifier = Classifier(["cat"], bundle=tiny.folder, closed_set=True)
    rows = classifier.classify("a.mp4", region=["in=0,0,9,9", "out=0,0,999,9"], events=True)
    assert [(row.region, row.status, row.end) for row in rows] == [("out", "error", None), ("in", "ok", 3)]


@pytest.mark.parametrize(("name", "loads"), [("a.jpg", 2), ("a.png", 0), ("a.jp2", 0)])
def test_regions_share_a_decoding_and_get_the_pixels_that_they_would_alone(name, loads, monkeypatch):
    Image.fromarray(pair("cat", "rocket")).save(name, exif=orientation_tag(6))
    recipe, regions = ImageRecipe(24, 24, "bilinear"), [Region(*LEFT), Region(9, 9, 30, 40), Region(*RIGHT)]
    alone = [decoding.decode(name, recipe, region) for region in regions]
    calls, load = [], decoding.load_jpeg
    monkeypatch.setattr(decoding, "load_jpeg", lambda *given: calls.append(1) or load(*given))
    np.testing.assert_array_equal(decoding.decode_parts(name, recipe, regions).parts, alone)
    assert len(calls) == loads


@pytest.mark.parametrize(
    "given",
    [
        [],
        {},
        ["0,0,1,1", "a=0,0,9,9"],
        ["a=0,0,1,1", "A=0,0,9,9"],
        "=0,0,1,1",
        "a\n=0,0,1,1",
        {1: LEFT},
        "a=1",
    ],
)
def test_bad_regions_are_refused(given):
    with pytest.raises(ZslError, match="`region"):
        parse_regions(given)


@pytest.fixture
def boxes_of_examples(tiny, monkeypatch):
    """For each head that a run over a frame of 640 x 240 builds, its examples' boxes by their names."""

    def run(examples, **options):
        classifier, built = Classifier(examples=examples, bundle=tiny.folder), []
        build = classifier._deciders._build
        monkeypatch.setattr(
            classifier._deciders, "_build", lambda photos: built.append(photos) or build(photos)
        )
        rows = list(classifier.classify([save(pair("cat", "wall"), "frame.png")] * 2, **options))
        assert all(row.top for row in rows)
        return [{Path(photo.path).stem: photo.box for photo in photos} for photos in built]

    return run


@pytest.mark.parametrize(
    ("size", "region", "is_cut"),
    [
        ((640, 240), LEFT, True),
        ((1280, 480), "0,0,320,240", True),
        ((320, 120), LEFT, True),
        ((320, 240), LEFT, False),
        ((500, 400), LEFT, False),
        ((320, 120), (0, 0, 0.5, 0.5), False),
    ],
)
def test_only_whole_frames_are_cut(size, region, is_cut, boxes_of_examples):
    save(pair("cat", "wall"), "few/cat/a.png", size)
    save(pair("rocket", "wall"), "few/rocket/b.png", size)
    assert boxes_of_examples("few", region=region) == [{"a": LEFT, "b": LEFT}] * is_cut


@pytest.mark.parametrize(
    ("sizes", "frame", "are_cut"),
    [
        ([(1920, 1080)] * 2, (640, 480), [True] * 2),
        ([(640, 480)] * 2, (1920, 1080), [True] * 2),
        ([(1080, 1920)], (480, 640), [True]),
        ([(1920, 1080), (1280, 720), (211, 300)], (704, 576), [True, True, False]),
        ([(960, 540)] * 2, (640, 480), [False] * 2),  # the region, in the main stream
        ([(640, 480)] * 2, (1280, 960), [False] * 2),  # the region, in this one
        ([(4032, 3024)] * 2, (1920, 1080), [False] * 2),  # a phone's close-ups
        ([(640, 480), (500, 375), (640, 427), (333, 500)], (1920, 1080), [False] * 4),
    ],
)
def test_frames_of_another_stream_are_cut_whatever_its_shape(sizes, frame, are_cut):
    region = Region(0.25, 0.25, 0.5, 0.5)
    photos = [LabelledPhoto(str(number), Label("open", origin="few")) for number in range(len(sizes))]
    examples = RegionExamples(photos, lambda picture: PictureInfo(sizes[int(picture.content)]))
    assert [bool(photo.box) for photo in examples.for_region(region, [region], frame)] == are_cut


def test_a_frame_is_cut_to_each_region_unless_it_names_one(boxes_of_examples):
    save(pair("cat", "cat"), "few/cat/both.png")
    save(pair("wall", "rocket"), "few/rocket/Right/named.png")
    save(scene("rocket"), "few/rocket/crop.png")
    assert boxes_of_examples("few", region=HALVES) == [
        {"both": box, "named": RIGHT, "crop": None} for box in (LEFT, RIGHT)
    ]
    Path("few.csv").write_text(
        "path,label,region,box\nfew/cat/both.png,cat,left,\n"
        'few/rocket/Right/named.png,rocket,x,"[0.5, 0, 0.5, 1]"'
    )
    assert boxes_of_examples("few.csv", region=HALVES, adapt=True) == [{"both": LEFT, "named": RIGHT}]


def test_whole_frames_teach_what_is_in_the_region(pretrained):
    save(pair("cat", "rocket"), "few/open/a.png")
    save(pair("rocket", "cat"), "few/shut/a.png")
    rows = Classifier(examples="few", bundle="pretrained").classify(pair("cat", "cat"), region=HALVES)
    assert [row.label for row in rows] == ["open", "shut"]


def test_the_main_streams_frames_teach_the_substream(classifier):
    save(pair("cat", "wall"), "few/open/a.jpg", (1920, 1080))
    save(pair("rocket", "wall"), "few/shut/a.jpg", (1920, 1080))
    frames = [save(pair(name, "wall"), f"{name}.jpg", (640, 480)) for name in ("cat", "rocket")]
    rows = Classifier(examples="few", encoder=classifier._encoder).classify(frames, region=(0, 0, 0.3, 0.6))
    assert [row.label for row in rows] == ["open", "shut"]


def write_detections(*paths):
    found = [
        {"category": "1", "conf": conf, "bbox": box} for conf, box in ((0.5, LEFT), (0.9, RIGHT), (0.1, LEFT))
    ]
    images = [{"file": path, "detections": found} for path in paths]
    Path("md.json").write_text(json.dumps({"images": images, "detection_categories": {"1": "animal"}}))


def test_a_listed_example_is_cut_to_its_surest_box(boxes_of_examples):
    save(pair("wall", "cat"), "few/cat/a.png")
    save(scene("rocket"), "few/rocket/crop.png")
    write_detections("frame.png", "cat/a.png")
    assert boxes_of_examples("few", boxes="md.json") == [{"a": RIGHT, "crop": None}]


def test_a_copy_of_a_listed_photo_is_cut_as_an_example(tiny):
    for path, left in [("in/a.png", "wall"), ("few/cat/a.png", "wall"), ("few/rocket/a.png", "rocket")]:
        save(pair(left, "cat"), path)
    write_detections("D:/in/a.png")
    boxes = Detections("md.json")
    list(Classifier(["cat"], bundle=tiny.folder, closed_set=True).classify("in", boxes=boxes))
    assert boxes.best_box("few/cat/a.png").x == 0.5 and not boxes.best_box("few/rocket/a.png")


def test_of_two_photos_that_fit_one_path_neither_gets_its_boxes(tiny):
    save(scene("cat"), "in/east/a.png")
    save(scene("rocket"), "in/west/a.png")
    write_detections("a.png")
    classifier = Classifier(["cat"], bundle=tiny.folder, closed_set=True)
    assert [row.status for row in classifier.classify("in", boxes="md.json")] == ["error", "error"]
    assert [row.box for row in classifier.classify("in/west", boxes="md.json")] == [LEFT, RIGHT]


@pytest.mark.parametrize("events", [False, True])
def test_a_videos_boxes_are_cut_from_their_frames(events, classifier):
    frames = [pair("wall", "wall")] * 2 + [pair("cat", "rocket"), pair("wall", "wall")]
    write_clip("a.mp4", frames, times=[0, 0.1, 1.5, 1.6])
    write_clip("b.mp4", [scene("cat")], rate=1)
    found = [
        {"category": "animal", "conf": 0.9, "bbox": box, "frame_number": number}
        for box, number in [(LEFT, 9), (LEFT, 2), (RIGHT, 2)]
    ]
    images = [{"file": "a.mp4", "frame_rate": 2.5, "detections": found}, {"file": "b.mp4", "detections": []}]
    Path("md.json").write_text(json.dumps({"images": images}))
    rows = list(classifier.classify(["a.mp4", "b.mp4"], boxes="md.json", events=events))
    assert [(row.source, row.time, row.box, row.label, row.error) for row in rows] == [
        ("a.mp4", 1.5, LEFT, "cat", None),
        ("a.mp4", 1.5, RIGHT, "rocket", None),
        ("a.mp4", None, None, None, "it has 4 frames, but the detector's file has a box in frame 9"),
        ("b.mp4", 0, None, "cat", None),
    ]


@pytest.mark.parametrize(
    ("options", "names", "crops"),
    [
        (["--boxes=md.json"], ["animal", "animal", ""], ["a.png-animal-0_0.jpg", "a.png-animal-320_0.jpg"]),
        (
            ["--region=l/1=0,0,.5,1", "--region=r=.5,0,.5,1"],
            ["l/1", "r"] * 2,
            ["a.png-l\uff0f1.jpg", "a.png-r.jpg"],
        ),
    ],
)
def test_the_command_writes_a_row_and_a_crop_for_each_part(options, names, crops, pretrained):
    save(pair("cat", "rocket"), "in/a.png")
    save(pair("cat", "cat"), "in/b.png")
    write_detections("C:\\cards\\in\\a.png")
    outputs = ["--output=rows.csv", "--sort-into=sorted", "--report=report.html"]
    result = CliRunner().invoke(app, ["classify", "in", "--label=cat", "--label=rocket", *options, *outputs])
    assert result.exit_code == 0, result.output
    with open("rows.csv") as file:
        assert [row["region"] for row in csv.DictReader(file)] == names
    assert [
        Image.open(f"sorted/{label}/{name}").size
        for label, name in zip(["cat", "rocket"], crops, strict=True)
    ] == [(320, 240)] * 2
    assert f"[{names[0]}] " in result.output and f'"0":"{names[0]}"' in Path("report.html").read_text()
    examples = find_labelled_photos([Path("rows.csv")])
    assert [(photo.label.name, photo.box) for photo in examples[:2]] == [("cat", LEFT), ("rocket", RIGHT)]


def test_a_photo_is_sorted_whole_if_its_only_region_has_no_name(tiny):
    save(pair("cat", "rocket"), "in/a.png")
    options = [f"--bundle={tiny.folder}", "--closed-set", "--region=0,0,.5,1", "--sort-into=sorted"]
    assert CliRunner().invoke(app, ["classify", "in", "--label=cat", *options]).exit_code == 0
    assert [path.read_bytes() for path in Path("sorted/cat").iterdir()] == [Path("in/a.png").read_bytes()]


def test_a_note_says_once_that_baked_examples_are_not_cut(tiny_encoder, notes):
    save(pair("cat", "wall"), "few/cat/a.png")
    assert CliRunner().invoke(app, ["export", f"--encoder={tiny_encoder}", "--examples=few"]).exit_code == 0
    classifier = Classifier(bundle="zsl-model")
    for region, count in ((None, 0), (LEFT, 1), (LEFT, 1)):
        assert next(classifier.classify("few", region=region)).top
        assert notes.text.count("cannot be cropped") == count
