import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from picture_files import orientation_tag, saved
from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.orientation import TURNS

BOX = 0.1, 0.2, 0.4, 0.5  # in a photo of 200 x 100 pixels


def read(content, *options):
    path = Path("boxes.csv" if isinstance(content, str) else "boxes.json")
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8-sig")
    return Detections(path, *options)


def megadetector(*paths):
    found = [
        {"category": "1", "conf": 0.9, "bbox": BOX},
        {"category": "2", "conf": 0.1, "bbox": [0, 0, 1, 1]},
        {"category": "1", "conf": -0.8, "bbox": [0, 0, 1, 1]},  # suppressed
        {"category": "4", "conf": 0.99, "bbox": [0, 0, 1, 1]},  # of no listed category
    ]
    images = [{"file": path, "detections": found} for path in paths]
    broken = {"file": "broken.jpg", "failure": "unreadable", "detections": None}
    return {"images": [*images, broken], "detection_categories": {"1": "animal", "2": "person"}}


FORMS = [
    megadetector("000007.jpg"),
    [
        {
            "file": "000007.jpg",
            "detections": [{"category": "animal", "confidence": 0.9, "bbox": [20, 20, 100, 70]}],
        }
    ],
    {
        "predictions": [
            {"filepath": "000007.jpg", "detections": [{"label": "animal", "conf": 1, "bbox": BOX}]}
        ]
    },
    {
        "images": [{"id": 1, "file_name": "000007.jpg", "width": 400, "height": 200}],
        "annotations": [{"image_id": 1, "category_id": 5, "bbox": [40, 40, 160, 100]}, {"image_id": 1}],
        "categories": [{"id": 5, "name": "animal"}],
    },
    [{"image_id": "000007", "category_id": "animal", "bbox": [20, 20, 80, 50], "score": 0.9}],
    {
        "info": "anything",
        "images": [{"id": "a", "file_name": "000007.jpg"}, {"id": "b", "file_name": "b.jpg"}],
        "annotations": [
            {"image_id": "b", "bbox": [5, 5, 9, 9]},
            {"image_id": "a", "category_id": 5, "bbox_relative": BOX, "confidence": 0.9},
            {"image_id": "a", "category_id": 5, "bbox": [5, 5, 9, 9], "confidence": 0.1},
        ],
        "categories": [{"id": 5, "name": "animal"}],
    },
    {
        "annotations": [
            {"img_id": "000007.jpg", "bbox": [[20, 20, 100, 70]], "category": [0], "confidence": [0.9]},
            {"img_id": "empty.jpg", "bbox": [], "category": [], "confidence": []},
        ],
        "categories": {"0": "animal"},
    },
    "path,label,x,y,width,height\n000007.jpg,animal,0.1,0.2,0.4,0.5\nempty.jpg,,,,,",
    "Survey;2024\n\nFile;Class;Left;Top;W;H;Conf\n000007.jpg;animal;20,0;20;80;50;90\n000007.jpg;car;1;1;9;9;5",
    "filename,width,height,class,xmin,ymin,xmax,ymax\n000007.jpg,400,200,animal,40,40,200,140",
    "image,x1,y1,x2,y2,width,height,class,name\n000007,20,20,100,70,80,50,3,animal",
    "image,x0,y0,x1,y1,label\n000007.jpg,20,20,100,70,animal",
    "image,x_centre,y_centre,w,h,label\n000007.jpg,0.3,0.45,0.4,0.5,animal",
    "file,width,height,bbox_x,bbox_y,bbox_width,bbox_height,label\n000007.jpg,400,200,40,40,160,100,animal",
]


@pytest.mark.parametrize("content", FORMS)
def test_every_form_gives_the_same_box(content):
    (box,) = read(content).claim("in/000007.jpg")
    assert (box.name, box.fractions(200, 100)) == ("animal", BOX)


def test_the_floor_on_confidence():
    counts = [len(read(megadetector("a.jpg"), floor).claim("a.jpg")) for floor in (0, 0.1, 0.9, 0.95)]
    assert counts == [2, 2, 1, 0]


@pytest.mark.parametrize(("recommended", "count"), [(0.05, 2), (0.95, 0), (None, 1)])
def test_a_file_may_recommend_its_floor(recommended, count):
    info = {"detector_metadata": {"typical_detection_threshold": recommended}}
    content = megadetector("a.jpg") | {"info": info}
    assert [len(read(content, floor).claim("a.jpg")) for floor in (None, 0.5)] == [count, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,bbox\na.jpg,1 2 3 4", "headings do not say"),
        ("a.jpg,1,2,3,4", "headings do not say"),
        ("path,x,y,w,h\na.jpg,0.9,0.5,0.2,0.8", "line 2: .* may be its centre"),
        (
            "path,x,y,w,h\na.jpg,.1,.1,.2,.2\nb.jpg,5,5,9,9",
            "line 2: .* fractions, but one of b.jpg is in pixels",
        ),
        ("path,x,y,w,h,conf\na.jpg,5,5,9,9,.9\nTotal,5,5,9,9,2.5", "line 3: .* confidence 2.5"),
        ('path,x,y,w,h\na.jpg,"1,200",5,9,9', "decimals or thousands"),
        ("path,x,y,w,h\na.jpg,5,5,,9", "line 2: .* not a plain number"),
        ("path,xmin,ymin,xmax,ymax\na.jpg,50,50,9,9", "ends before it starts"),
        ("path,x,y,w,h", "lists no pictures"),
        ({"cat": 1}, "neither MegaDetector"),
        ({"images": [{"file": "a.jpg", "detections": [{"bbox": [1, 2]}]}]}, "four numbers"),
        ({"images": [{"file": "a.jpg", "detections": 3}]}, '"detections" of a.jpg'),
        ({"images": [{"id": 1}], "annotations": [{"image_id": 2}]}, "which no picture has"),
        ({"images": [{"id": 1, "file_name": "a.jpg", "width": "NaN"}], "annotations": []}, "not a finite"),
        ({"images": [{"id": 1, "file_name": name} for name in "ab"], "annotations": []}, "both a and b"),
        ({"annotations": [{"img_id": "a", "bbox": [BOX], "category": [], "confidence": []}]}, "for each box"),
    ],
)
def test_a_doubtful_file_gets_a_message(content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    "listed",
    [
        "a.jpg",
        "./in/site/a.jpg",
        "site\\A.JPG",
        "D:\\cards\\site\\a.jpg",
        "../site/a.jpg",
        "E:\\a.jpg",
        "/gone/in/site/a.jpg",
    ],
)
def test_a_path_matches_as_people_have_it(listed):
    assert read(megadetector(listed, "other/b.jpg")).claim("in/site/a.jpg")


def test_a_photo_never_gets_the_boxes_of_its_namesake(notes):
    for folder in ("north", "south", "copy"):
        Path("in", folder).mkdir(parents=True)
        Path("in", folder, "a.jpg").write_text(folder.replace("copy", "north"))
    boxes = read(megadetector("north/a.jpg"))
    assert [bool(boxes.claim(f"in/{folder}/a.jpg")) for folder in ("south", "north", "copy")] == [
        False,
        True,
        True,
    ]
    with pytest.raises(ImageError, match="may be either"):
        read(megadetector("D:/north/a.jpg", "E:/north/a.jpg")).claim("in/north/a.jpg")
    with pytest.raises(ImageError, match=r"may be this photo or in/north/a\.jpg"):
        list(map(read(megadetector("a.jpg")).claim, ["in/north/a.jpg", "in/south/a.jpg"]))
    boxes = read(megadetector("x.jpg"))
    assert not boxes.claim("in/north/a.jpg")
    boxes.note_matches()
    assert "Only 0 of 1 photos match" in notes.text


@pytest.mark.parametrize(
    ("listed", "right", "wrong"),
    [
        (["D:/traps/west/1.JPG"], "traps/west/1.JPG", "traps/east/1.JPG"),
        (["D:/traps/west/1.JPG"], "west/1.JPG", "east/1.JPG"),
        (["/cards/west/DCIM/100MEDIA/1.JPG"], "west/DCIM/100MEDIA/1.JPG", "east/DCIM/100MEDIA/1.JPG"),
        (["D:/traps/west/cam/1.JPG"], "traps/west/cam/1.JPG", "traps/east/cam/1.JPG"),
        (["/x/west/cam/1.JPG", "/x/north/cam/2.JPG"], "west/cam/1.JPG", "east/cam/1.JPG"),
        (["/home/ann/west/1.JPG"], "home/bob/west/1.JPG", "home/bob/east/1.JPG"),
        (["/content/images/1.JPG", "/content/images/x/2.JPG"], "1.JPG", "east/1.JPG"),  # beside the file
        (["/Volumes/CARD/DCIM/100MEDIA/1.JPG"], "DCIM/100MEDIA/1.JPG", "east/DCIM/100MEDIA/1.JPG"),
        (["/media/ann/OLD/west/1.JPG"], "media/ann/NEW/west/1.JPG", "media/ann/NEW/east/1.JPG"),
    ],
)
def test_a_photo_never_gets_the_boxes_of_another_site(listed, right, wrong):
    images = megadetector(*listed)["images"][:-1]
    boxes = read({"images": images})
    assert not boxes.claim(wrong) and boxes.claim(right)


def test_a_site_that_is_here_keeps_its_boxes():
    for site in ("east", "west"):
        Path(site, "cam").mkdir(parents=True)
        Path(site, "cam/1.JPG").write_text(site)
    boxes = read(megadetector("D:/west/cam/1.JPG"))
    assert not boxes.claim("east/cam/1.JPG") and boxes.claim("west/cam/1.JPG")


@pytest.mark.parametrize("as_table", [False, True])
def test_a_bare_number_names_only_a_photo_of_coco(as_table, notes):
    results = [{"image_id": number, "bbox": [20, 20, 80, 50]} for number in (0, 1)]
    boxes = read("image_id,x,y,w,h\n0,5,5,9,9\n1.0,5,5,9,9" if as_table else results)
    assert not any(map(boxes.claim, ["1.jpg", "2.jpg", "000001.jpg"]))
    boxes.note_matches()
    assert "file_name" in notes.text
    assert boxes.claim("000000000001.jpg") and boxes.claim("COCO_val2014_000000000000.jpg")


def test_a_box_that_fits_only_the_upright_picture_shows_how_a_file_was_drawn():
    drawn = {"a.jpg": [50, 150, 50, 50], "b.jpg": [10, 20, 40, 60], "c.jpg": [150, 0, 50, 50]}
    boxes = read(
        {
            "images": [{"id": name, "file_name": name, "width": 200, "height": 100} for name in drawn],
            "annotations": [{"image_id": name, "bbox": box} for name, box in drawn.items()],
        }
    )
    assert [boxes.claim(name)[0].fractions(100, 200, TURNS[6]) for name in drawn] == [
        (0.5, 0.75, 0.5, 0.25),
        (0.1, 0.1, 0.4, 0.3),
        (0.5, 0.75, 0.5, 0.25),  # it fits only the stored picture
    ]
    assert boxes.claim("b.jpg")[0].fractions(200, 100) == (0.05, 0.2, 0.2, 0.6)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_that_was_drawn_on_the_stored_picture_is_turned(orientation):
    stored = np.zeros((100, 200), np.uint8)
    stored[20:70, 20:100] = 255
    Path("a.png").write_bytes(saved(stored, "PNG", exif=orientation_tag(orientation)))
    left, top, right, bottom = ImageOps.exif_transpose(Image.open("a.png")).getbbox()
    found = Detection(20, 20, 80, 50, in_pixels=True, drawn_on=(200, 100))
    expected = left / 100, top / 200, (right - left) / 100, (bottom - top) / 200
    assert found.fractions(100, 200, TURNS[orientation]) == pytest.approx(expected)
    with pytest.raises(ImageError, match="drawn on 200 x 100"):
        found.fractions(100, 200)


@given(*[st.floats(0, 0.99)] * 2, *[st.floats(0, 1.5)] * 2, *[st.integers(1, 5000)] * 2)
def test_a_crop_holds_its_box_and_stays_in_the_picture(x, y, across, down, width, height):
    found = Detection(x, y, across, down)
    left, top, right, bottom = found.box(width, height)
    assert 0 <= left <= x * width + 1 and min(x + across, 1) * width - 1 <= right <= width
    assert 0 <= top <= y * height + 1 and min(y + down, 1) * height - 1 <= bottom <= height
    assert right - left >= min(width, 48) and bottom - top >= min(height, 48)
