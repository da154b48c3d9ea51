import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clips import write_clip
from zsl_edge import DataError, Row
from zsl_edge.data.features import embed_photos
from zsl_edge.data.photos import find_labelled_photos
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.pipeline.writers import csv_writer


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def found(source, **options):
    return [(photo.path, photo.label.key) for photo in find_labelled_photos([Path(source)], **options)]


def read(text):
    touch("set/in/a.jpg", "set/in/b, c.jpg", "set/masks/a.png", "set/masks/b.png")
    Path("set/photos.csv").write_text(text, "utf-8")
    return found("set/photos.csv")


@pytest.mark.parametrize(
    "text",
    [
        'path,label\nin/a.jpg,red fox\n"in/b, c.jpg",7\n',
        'in/a.jpg,Red_Fox\n"in/b, c.jpg",7',
        "\ufeffsep=;\r\nSet\r\n;;\r\nID;Class;File\r\n1; RED FOX;in\\a.jpg\r\n;;\r\n2;7;in\\b, c.jpg\r\n",
        "species\tpicture\nred fox\tset/in/a.jpg\n7\tset/in/b, c.jpg\nred fox\tset/in/a.jpg\n",
    ],
)
def test_a_table_as_people_save_it(text):
    assert read(text) == [("set/in/a.jpg", "red fox"), ("set/in/b, c.jpg", "7")]


@pytest.mark.parametrize(
    "template",
    [
        "name;path;target\ncat1;{a};cat\ndog1;{b};dog",
        "image_name;source;label\n{a};flickr;cat\n{b};flickr;dog",
        "filename;location;Category\na.jpg;{a};cat\nb, c.jpg;{b};dog",
        "filename;label;class_name\n{a};0;cat\n{b};1;dog",
        "class_id;className;img\n0;cat;{a}\n1;dog;{b}",
        "mask;image;label\nmasks/a.png;{a};cat\nmasks/b.png;{b};dog",
        "path;category;label\n{a};pet;cat\n{b};pet;dog",
        "id;path;name;width\n1;{a};cat;640\n2;{b};dog;480",
        "path;label;time\n{a};cat;12:30\n{b};dog;12:31",
        "path;label\n{a};cat\n{b};dog\nmasks/a.png;(Unknown)",
    ],
)
def test_the_columns_of_path_and_class(template):
    text = template.format(a="in/a.jpg", b="in/b, c.jpg")
    assert read(text) == [("set/in/a.jpg", "cat"), ("set/in/b, c.jpg", "dog")]


def test_a_numbered_class_stays_if_the_names_mean_something_else():
    assert [key for _, key in read("path;label;species\nin/a.jpg;0;cat\nin/b, c.jpg;1;cat")] == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nin/a.jpg,cat\nin/a.jpg,dog", 'line 3: .* already labelled "cat"'),
        ("path,label\nin/a.jpg,cat\nin/b.jpg,", "line 3: the row has no label"),
        ("path,label\nout/a.jpg,cat", "None of the files"),
        ("x,y,z\nin/a.jpg,cat,5", 'columns "path" and "label"'),
        ("name,path,animal\ncat1,in/a.jpg,cat", 'columns "path" and "label"'),
        ("left,right,label\nin/a.jpg,masks/a.png,cat", 'the picture may be in "left" or "right"'),
        ("path,class,species\nin/a.jpg,Aves,wren\nmasks/a.png,Aves,tit", 'may be in "class" or "species"'),
        ("source,status,label\nin/a.jpg,unknown,", "No row of .* has a label"),
        ("in/a.jpg\n", "holds no table"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@given(
    st.lists(st.sampled_from([*",;\n\"' 7", "path", "label", "source", "name", "time", "in/a.jpg", "cat"]))
)
def test_any_text_gives_photos_or_a_clear_error(pieces):
    try:
        assert read("".join(pieces))
    except DataError as error:
        assert "photos.csv" in str(error)


def write_rows(path, rows, encoding="utf-8"):
    touch(path)
    with open(path, "w", encoding=encoding, newline="") as file:
        list(map(csv_writer(file), rows))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_csv_of_classify(encoding, monkeypatch):
    labelled = {"=a.jpg": "-5 c", os.fsdecode(b"in/caf\xe9.jpg"): "(none)", "in/b.jpg": "cat"}
    touch(*labelled, "in/unsure.jpg")
    rows = [Row(source=path, status="ok", label=label) for path, label in labelled.items()]
    rows += [Row(source="in/unsure.jpg", status="unknown"), Row(source=None, status="error", error="a; b")]
    rows += [Row(source="rtsp://door/1", time=1, status="ok", label=name) for name in ("cat", "dog")]
    write_rows("out/rows.csv", rows, encoding)
    assert found("out/rows.csv") == list(labelled.items())
    monkeypatch.chdir("out")
    assert [(os.path.relpath(path, ".."), key) for path, key in found("rows.csv")] == list(labelled.items())


def test_rows_of_a_video_name_its_frames(tiny):
    write_clip("clip.mp4", [np.full((64, 64, 3), level, np.uint8) for level in (20, 20, 230, 230)], rate=2)
    times = {0: "dark", 1.5: "light"}
    write_rows(
        "rows.csv", [Row(source="clip.mp4", time=at, status="ok", label=name) for at, name in times.items()]
    )
    photos = find_labelled_photos([Path("rows.csv")])
    assert {photo.time: photo.label.name for photo in photos} == times
    assert [photo.picture().content().getpixel((9, 9))[0] > 128 for photo in photos] == [False, True]
    dark, light = embed_photos(Embedder(tiny).for_run(), photos).vectors
    assert not np.allclose(dark, light)
    with pytest.raises(DataError, match='line 2: the time "noon" is not a number of seconds'):
        read("path,time,label\n../clip.mp4,noon,cat")


def test_the_unknown_folder_and_clutter_are_not_learnt_from():
    touch(
        "few/cat/a.jpg",
        "few/(unknown)/b.jpg",
        "few/cat/(Unknown)/c.jpg",
        "few/#recycle/d.jpg",
        "few/(none)/e.jpg",
    )
    assert found("few") == [("few/(none)/e.jpg", "(none)"), ("few/cat/a.jpg", "cat")]


@pytest.mark.parametrize(
    ("splits", "training", "held_out"),
    [
        (["train", "val"], ["train"], ["val"]),
        (["Training Set", "valid", "Test"], ["Training Set"], ["Test"]),
        (["train", "test_seen", "test_unseen", "extra"], ["train"], ["test_seen", "test_unseen"]),
    ],
)
def test_splits_are_not_classes(splits, training, held_out, notes):
    touch(*(f"set/{split}/cat/a.jpg" for split in splits))
    assert found("set") == [(f"set/{split}/cat/a.jpg", "cat") for split in training]
    assert found("set", held_out=True) == [(f"set/{split}/cat/a.jpg", "cat") for split in held_out]
    assert f"Using set/{held_out[0]}" in notes.text


def test_a_test_split_with_no_classes_is_passed_over():
    touch("set/train/cat/a.jpg", "set/val/cat/b.jpg", "set/test/c.jpg")
    assert found("set", held_out=True) == [("set/val/cat/b.jpg", "cat")]


@pytest.mark.parametrize(
    "paths", [["bus/a", "train/b"], ["bus/city/a", "train/steam/b"], ["invalid/a", "valid/b"]]
)
def test_classes_may_be_called_like_splits(paths):
    touch(*(f"set/{path}.jpg" for path in paths))
    assert [key for _, key in found("set")] == [path.split("/")[0] for path in paths]


@pytest.mark.parametrize(
    ("paths", "held_out", "message"),
    [
        (["train/a.jpg", "val/b.jpg"], False, r"splits of a data set \(train, val\), and no training split"),
        (["train/cat/a.jpg", "runs/log.txt"], True, "no test or validation split"),
        (["train/images/a.jpg", "train/labels/a.txt"], False, "object detection"),
    ],
)
def test_data_sets_with_no_class_folders(paths, held_out, message):
    touch(*(f"set/{path}" for path in paths))
    with pytest.raises(DataError, match=message):
        found("set", skip_empty=True, held_out=held_out)


def test_a_tables_test_rows_are_not_learnt_from(notes):
    touch("a.jpg", "b.jpg", "c.jpg")
    Path("set.csv").write_text("path,label,Split\na.jpg,cat,train\nb.jpg,cat,val\nc.jpg,cat,TEST")
    assert (found("set.csv"), found("set.csv", held_out=True)) == ([("a.jpg", "cat")], [("c.jpg", "cat")])
    assert "Using its 1 test rows" in notes.text
    Path("set.csv").write_text("path,label,split\na.jpg,cat,test\nb.jpg,cat,test")
    assert len(found("set.csv")) == 2
    Path("set.csv").write_text("path,label,split\na.jpg,cat,val\nb.jpg,cat,test")
    with pytest.raises(DataError, match="no training split"):
        found("set.csv")
