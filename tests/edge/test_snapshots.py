import csv
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import scene, write_clip
from helpers import write_noise
from web_cameras import web_server
from zsl_edge import Classifier, ZslError
from zsl_edge.cli.app import app
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.data.region_examples import RegionExamples
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.snapshot_folder import Snapshots, to_jpeg
from zsl_runtime.pipeline.writers import WRITERS


def shows(path, name):
    with Image.open(path) as picture:
        return np.abs(np.asarray(picture, int) - scene(name)).mean() < 6


def classify(*arguments):
    return CliRunner().invoke(app, ["classify", *map(str, arguments)])


def test_a_video_gives_the_same_pictures_from_the_cache_and_none_twice(classifier, photos):
    clip = write_clip(
        "clip.mp4", [scene(name) for name in ("cat", "wall", "rocket") for _ in range(2)], rate=1
    )
    runs = [
        list(classifier.classify([clip, photos / "cat.jpg"], events=True, snapshots=folder))
        for folder in ("first", "cached", "cached")
    ]
    for *events, photo in runs:
        assert [Path(row.snapshot).parent.name for row in events] == ["cat", "(empty)", "rocket"]
        assert all(map(shows, [row.snapshot for row in events], ["cat", "wall", "rocket"]))
        assert photo.snapshot is None
    assert runs[1] == runs[2] and len(list(Path("cached").glob("*/*"))) == 3
    assert [photo.label.name for photo in find_labelled_photos([Path("cached")])] == ["cat", "rocket"]


def test_regions_sorted_by_hand_teach_the_same_regions(classifier):
    sides = [np.hstack([scene(left), scene(right)]) for left, right in [("cat", "rocket"), ("rocket", "cat")]]
    clip, regions = write_clip("clip.mp4", sides, rate=1), {"left": (0, 0, 0.5, 1), "right": (0.5, 0, 0.5, 1)}
    for row in list(classifier.classify(clip, events=True, region=regions, snapshots="saved")):
        assert shows(row.snapshot, row.label)
        os.renames(row.snapshot, f"examples/{'busy' if row.label == 'cat' else 'free'}/{row.time}.jpg")
    taught = Classifier(examples="examples", encoder=classifier._encoder)
    assert [row.label for row in taught.classify(clip, region=regions)] == ["busy", "free", "free", "busy"]
    crops = find_labelled_photos([Path("examples")])
    # They are not cut again, even for a camera whose whole frames have the size of these crops.
    left = Region(*regions["left"])
    assert list(RegionExamples(crops).for_region(left, [left], (320, 240))) == crops
    with pytest.raises(ZslError, match="overlaps examples"):
        taught.classify(clip, events=True, snapshots="examples")


def test_the_folders_of_cameras_and_regions_are_no_labels():
    jpeg = to_jpeg(Image.new("RGB", (8, 8)), is_crop=False)
    Snapshots("saved").save(Row(source="door", status="ok", label="door"), "older.jpg", jpeg)
    for source, region, label in [("door", None, "cat"), ("yard", "gate", "dog"), ("yard", "path", None)]:
        row = Row(source=source, region=region, status="ok", label=label)
        Snapshots("saved", by_camera=True).save(row, "new.jpg", jpeg)
    for folder, labels in {"saved": "cat door dog", "saved/yard": "dog", "saved/yard/gate": "dog"}.items():
        assert [photo.label.name for photo in find_labelled_photos([Path(folder)])] == labels.split()


def test_a_cameras_pictures_reach_its_rows_and_the_report_without_its_password(tiny, tmp_path):
    options = [
        "--label=thing",
        "--closed-set",
        f"--bundle={tiny.folder}",
        "--fps=10",
        "--duration=1",
        "--events",
    ]
    with web_server(tmp_path) as web:
        web.picture = scene("cat")
        camera = f"http://admin:hunter2@{web.place}/mjpeg?token=hunter2"
        result = classify(camera, *options, "--snapshots=saved", "--output=rows.csv", "--report=report.html")
    assert result.exit_code == 0, result.output
    (path,) = {row["snapshot"] for row in csv.DictReader(Path("rows.csv").read_text().splitlines())}
    assert shows(path, "cat") and b"hunter2" not in path.encode() + Path(path).read_bytes()
    gallery = json.loads(
        re.search(r'id="data"[^>]*>(.*?)</script>', Path("report.html").read_text(), re.S)[1]
    )
    assert (gallery["rows"]["name"], list(gallery["rows"]["thumbnail"])) == ([Path(path).name], ["0"])

    Path("old.csv").write_text("source,time,end,captured,status,label,score,fit,novelty,top,error\n")
    refused = classify(camera, *options, "--snapshots=saved", "--output=old.csv")
    assert refused.exit_code == 2 and 'no column "snapshot"' in " ".join(refused.output.split())


@pytest.mark.parametrize("ending", WRITERS)
def test_rows_teach_with_their_snapshots(ending, notes):
    clip = str(write_clip("clip.mp4", [scene("cat")]))
    for name in "abc":
        Image.new("RGB", (8, 8)).save(f"{name}.jpg")
    live = {"captured": "2026-01-02T03:04:05.000+00:00", "time": 3.0, "status": "ok"}
    part = {"region": "gate", "box": (0, 0, 0.5, 1)}
    rows = [
        Row(source="drive", **live, **part, label="car", snapshot="a.jpg"),
        Row(source="drive", **live, **part, label="car", snapshot="a.jpg", end=5.0),
        Row(source="drive", **live, label="van", snapshot="deleted.jpg"),
        Row(source="rtsp://door/1", **live, label="van"),
        Row(source="rtsp://door/1", **live, snapshot="b.jpg"),
        Row(source=clip, time=0.0, status="ok", label="cat", snapshot="c.jpg"),
        Row(source=clip, time=1.0, status="ok", label="dog", snapshot="deleted.jpg"),
    ]
    with (table := Path(f"rows{ending}")).open("w", newline="") as stream:
        list(map(WRITERS[ending](stream), rows))
        stream.write('{"source": "cut' * (ending == ".jsonl"))
    found = [
        (Path(one.path).name, one.label.name, one.time, one.box) for one in find_labelled_photos([table])
    ]
    assert found == [("a.jpg", "car", None, None), ("c.jpg", "cat", None, None), (clip, "dog", 1, None)]
    assert "Left out 2 rows of cameras" in notes.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--snapshots=saved", "needs --events"),
        ("--events --keep-snapshots=1GB", "Give both"),
        ("--events --snapshots=saved --keep-snapshots=100", "with its unit"),
        ("--events --snapshots=videos/saved", "overlaps videos"),
        ("--events --snapshots=saved --ray=local", "cannot go with --ray"),
    ],
)
def test_slips_are_refused_before_anything_is_written(options, message):
    write_noise("videos", 1)
    result = classify("videos", "--label=cat", *options.split())
    assert result.exit_code == 2 and message in " ".join(result.output.split())
    assert not list(Path().rglob("saved"))
