from pathlib import Path

import pytest

from zsl_edge import DataError
from zsl_edge.data.photos import find_labelled_photos


def read(text):
    Path("set/in").mkdir(parents=True)
    for name in ("a.jpg", "b, c.jpg"):
        Path("set/in", name).touch()
    Path("set/photos.csv").write_text(text, "utf-8")
    return [(photo.path, photo.label.key) for photo in find_labelled_photos([Path("set/photos.csv")])]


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
    ("text", "message"),
    [
        ("path,label\nin/a.jpg,cat\nin/a.jpg,dog", 'line 3: .* already labelled "cat"'),
        ("path,label\nin/a.jpg,cat\nin/b.jpg,", "line 3: the row has no label"),
        ("path,label\nout/a.jpg,cat", "None of the files"),
        ("x,y,z\nin/a.jpg,cat,5", 'columns "path" and "label"'),
        ("in/a.jpg\n", "holds no table"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(DataError, match=message):
        read(text)
