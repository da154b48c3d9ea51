import json
import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from cards import SIZE, SUBJECT, forest, view, write_photo
from clips import scene, write_clip
from helpers import LABELS, label_options, rows_of, run
from zsl_edge import Classifier, ZslError
from zsl_runtime.encoders import preparation, thumbnails
from zsl_runtime.media import shots

# An hour apart: nothing, a cat that walks out of the picture, and a cat that an astronaut follows.
VISITS = [
    [(None, 0)] * 4,
    [("cat", 20), ("cat", 120), ("cat", 220), ("cat", 320), ("cat", 420), (None, 0)],
    [("cat", 40), ("cat", 240), ("astronaut", 440)],
]
TRUTH = [subject for visit in VISITS for subject, _ in visit]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    for hour, visit in enumerate(VISITS):
        for second, (subject, x) in enumerate(visit):
            write_photo(folder / f"IMG_{hour}{second}.JPG", 3600 * hour + second, view(subject, x))
    return folder


@pytest.fixture(scope="module")
def quick(tiny):
    return Classifier(["a", "b"], bundle=tiny.folder)


def stem(path):
    return path and Path(path).stem


def grouped(classifier, sources="card", **options):
    sequences = defaultdict(list)
    for row in classifier.classify(sources, sequences=True, **options):
        assert not row.error
        sequences[row.sequence].append(row.source)
    assert all(first == sources[0] for first, sources in sequences.items())
    return sorted(" ".join(dict.fromkeys(map(stem, sources))) for sources in sequences.values())


def test_each_photo_gets_its_label_and_the_box_of_what_moved(classifier, card):
    spared = classifier.reused
    rows = list(classifier.classify(card, sequences=True))
    assert [row.label for row in rows] == TRUTH
    assert [stem(row.sequence) for row in rows] == ["IMG_00"] * 4 + ["IMG_10"] * 6 + ["IMG_20"] * 3
    assert classifier.reused - spared == 6  # four of the five empty photos, and two cats of a burst
    for row, (subject, x) in zip(rows, (photo for visit in VISITS for photo in visit), strict=True):
        box = x / SIZE[0], 280 / SIZE[1], SUBJECT[0] / SIZE[0], SUBJECT[1] / SIZE[1]
        assert (row.reason, row.box) == ((None, pytest.approx(box, abs=0.1)) if subject else ("empty", None))


def test_an_event_is_the_commonest_label_on_a_photo_that_shows_it(classifier, card):
    empty, cat, both = classifier.classify(card, sequences=True, events=True)
    assert (empty.reason, cat.label, both.label) == ("empty", "cat", "cat")
    assert (cat.taken, stem(cat.sequence)) == ("2024-05-07T09:00:00", "IMG_10")
    assert stem(cat.source) != "IMG_15"
    assert stem(both.source) in ("IMG_20", "IMG_21")


def test_a_doubtful_photo_gets_the_label_of_its_sequence(classifier, card):
    shutil.copytree(card, "card")
    tail = view()
    tail[330:380, :30] = scene("cat", SUBJECT)[60:, :30]
    path = write_photo("card/IMG_16.JPG", 3606, tail)
    assert next(classifier.classify(path)).label is None
    assert {row.source: row.label for row in classifier.classify("card", sequences=True)}[path] == "cat"


def test_motion_alone_gives_boxes_and_no_sequences(classifier, card):
    rows = list(classifier.classify(card, motion=True))
    assert [(row.label, bool(row.box), row.sequence) for row in rows] == [
        (label, bool(label), None) for label in TRUTH
    ]


def test_other_labels_decode_nothing_again(tiny, quick, card, monkeypatch):
    first = list(quick.classify(card, sequences=True))
    for module in (thumbnails, preparation):
        monkeypatch.delattr(module, "decode_parts")
    assert list(quick.classify(card, sequences=True)) == first
    other = Classifier(["c", "d"], bundle=tiny.folder)
    assert not any(row.error for row in other.classify(card, sequences=True))


def test_an_example_keeps_its_label_though_it_repeats_another_photo(tiny, card):
    for folder, name in (("(none)", "IMG_13"), ("ghost", "IMG_02"), ("cat", "IMG_20")):
        os.makedirs(f"examples/{folder}")
        shutil.copy(card / f"{name}.JPG", f"examples/{folder}/copy.jpg")
    rows = Classifier(bundle=tiny.folder, examples="examples").classify(card, sequences=True)
    labels = {stem(row.source): row.label for row in rows}
    assert [labels[name] for name in ("IMG_13", "IMG_02", "IMG_20")] == [None, "ghost", "cat"]


def test_poor_examples_do_not_spoil_a_name(pretrained, card):
    """Corrections are of the photos that showed least, such as a tail."""
    tail = view()
    tail[330:380, :30] = scene("cat", SUBJECT)[60:, :30]
    examples = {
        "cat": [write_photo(f"cat/{second}.jpg", second, tail // 3) for second in range(2)],
        "astronaut": [write_photo(f"astronaut/{second}.jpg", second, view()) for second in range(2)],
    }
    taught = Classifier(LABELS, examples=examples, bundle="pretrained")
    assert {
        row.label for row in taught.classify(card, sequences=True) if row.box and "IMG_1" in row.source
    } == {"cat"}


def test_examples_leave_the_other_names_as_they_were_in_a_close_look(pretrained, card):
    def odds(one):
        """Of the first photo, between the labels that have no examples."""
        rows = one.classify(sorted(card.glob("IMG_1*")), motion=True)
        scores = {found.label: found.score for found in next(rows).top}
        return [scores[label] / scores["cat"] for label in scores if label not in examples]

    examples = {
        "astronaut": write_photo("few/0.jpg", 0, view()),
        "fox": write_photo("few/1.jpg", 1, view() // 3),
    }
    named, taught = (
        Classifier(LABELS, bundle="pretrained", top_k=9, examples=one) for one in (None, examples)
    )
    assert odds(taught) == pytest.approx(odds(named), rel=0.05)


def test_a_class_without_a_name_is_learnt_from_whole_photos(pretrained, card):
    examples = {"K17": [card / "IMG_20.JPG", card / "IMG_21.JPG"], "astronaut": card / "IMG_22.JPG"}
    taught = Classifier(["dog", "rocket", "tiger"], examples=examples, bundle="pretrained")
    rows = taught.classify(sorted(card.glob("IMG_1*")), sequences=True)
    assert [row.label for row in rows] == ["K17"] * 5 + [None]


def test_an_example_that_looks_empty_labels_no_photo_in_which_nothing_moved(pretrained, card):
    examples = {"astronaut": [write_photo(f"few/{second}.jpg", second, view()) for second in (50, 51)]}
    rows = Classifier(LABELS, examples=examples, bundle="pretrained").classify(card, sequences=True)
    assert [row.reason for row in rows if "IMG_0" in row.source] == ["empty"] * 4


def test_a_photo_that_was_accepted_as_empty_stays_so(pretrained, card):
    lines = ["source,label,time", f"{card}/IMG_10.JPG,cat,", f"{card}/IMG_11.JPG,(empty),"]
    Path("corrections.csv").write_text("\n".join(lines))
    taught = Classifier(LABELS, examples="corrections.csv", bundle="pretrained")
    rows = list(taught.classify(sorted(card.glob("IMG_1*")), sequences=True))
    assert [row.label for row in rows] == ["cat", None, "cat", "cat", "cat", None]
    assert rows[1].reason == next(taught.classify(card / "IMG_11.JPG")).reason == "empty"


def test_a_long_gap_counts_bursts_together_but_decides_them_apart(quick, card):
    def results(**options):
        rows = list(quick.classify(card, sequences=True, boxes="boxes.json", **options))
        return len({row.sequence for row in rows}), [row.top for row in rows]

    found = [{"category": "1", "conf": 0.9, "bbox": [0, 0.5, 1, 0.4]}]
    images = [{"file": path.name, "detections": found} for path in card.iterdir()]
    Path("boxes.json").write_text(json.dumps({"images": images, "detection_categories": {"1": "animal"}}))
    (apart, each), (together, joined) = results(), results(gap=3600)
    assert (apart, together, joined) == (3, 1, each)


def test_regions_have_their_own_movement_and_events(classifier, card):
    photos, halves = sorted(card.glob("IMG_1*")), {"sky": (0, 0, 1, 0.5), "path": (0, 0.5, 1, 0.5)}
    sky, path = classifier.classify(photos, sequences=True, events=True, region=halves)
    assert (sky.region, sky.label, sky.box) == ("sky", None, (0, 0, 1, 0.5))
    assert (path.region, path.label) == ("path", "cat")
    assert path.box[1] == pytest.approx(280 / SIZE[1], abs=0.03)


def test_boxes_take_the_place_of_what_moved(classifier, card):
    box = [0.04, 0.6, 0.2, 0.2]
    images = [{"file": "IMG_10.JPG", "detections": [{"category": "1", "conf": 0.9, "bbox": box}]}]
    images.append({"file": "IMG_15.JPG", "detections": []})
    Path("boxes.json").write_text(json.dumps({"images": images, "detection_categories": {"1": "animal"}}))
    photos = [card / image["file"] for image in images]
    cat, empty = classifier.classify(photos, sequences=True, boxes="boxes.json")
    assert (cat.label, list(cat.box), empty.reason, empty.box) == ("cat", box, "empty", None)
    assert list(classifier.classify(photos, sequences=True, events=True, boxes="boxes.json")) == [cat]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"a": 0, "b": 60, "c": 120, "d": 181}, ["a b c", "d"]),
        ({"c": 0, "a": 1, "d": 500, "b": 501}, ["c a", "d b"]),
        ({"8": 0, "9": 1, "10": 2, "11": 3}, ["8 9 10 11"]),
        ({"a": 0, "other/b": 1, "z": 2}, ["a z", "b"]),
        ({"a": 0, "b": None, "c": None, "d": 1}, ["a d", "b", "c"]),
        (
            {"I0001": 2, "I0002": 3, "I0003": 900, "I9998": 0, "I9999": 1},
            ["I0003", "I9998 I9999 I0001 I0002"],
        ),
        ({"I1": 0, "I2": 1, "I3": 900, "I4": 0, "I5": 1}, ["I1 I2", "I3", "I4 I5"]),
        ({"A1": 0, "A2": 2, "B1": 1, "B2": 3}, ["A1 A2", "B1 B2"]),
        (
            {
                "DCIM/100MEDIA/I0499": 0,
                "DCIM/100MEDIA/I0500": 1,
                "DCIM/101MEDIA/I0001": 2,
                "DCIM/101MEDIA/I0002": 3,
            },
            ["I0499 I0500 I0001 I0002"],
        ),
        (dict.fromkeys("abcdefghijk", 0), list("abcdefghijk")),
    ],
    ids=[
        "gap",
        "any names",
        "unpadded",
        "folders",
        "no time",
        "wrap",
        "reset",
        "two prefixes",
        "card",
        "stopped",
    ],
)
def test_which_photos_belong_together(quick, notes, times, expected):
    for name, seconds in times.items():
        write_photo(f"card/{name}.jpg", seconds)
    assert grouped(quick) == expected
    assert ("no time" in notes.text) == (None in times.values() or len(times) > 10)


@pytest.mark.parametrize("difference", [{"camera": "HC600"}, {"pixels": scene("rocket", (80, 60))}])
def test_two_cameras_in_a_folder_are_told_apart(quick, difference):
    for second, name in enumerate("abcd"):
        write_photo(f"card/{name}.jpg", second, **(difference if second % 2 else {}))
    assert grouped(quick) == ["a c", "b d"]


def test_a_time_lapse_is_no_huge_sequence(quick, notes, monkeypatch):
    monkeypatch.setattr(shots, "MOST_SHOTS", 3)
    for number in range(5):
        write_photo(f"card/{number}.jpg", 30 * number)
    assert grouped(quick) == ["0 1 2", "3 4"]
    assert "time lapse" in notes.text
    assert grouped(quick, gap=10) == list("01234")


def test_a_lull_parts_the_visits_of_a_time_lapse(classifier):
    subjects = [None] * 6 + ["cat"] + [None] * 5 + ["astronaut", None]
    for minute, subject in enumerate(subjects):
        write_photo(f"card/{minute:02}.jpg", 60 * minute, view(subject, 20 * minute))
    events = classifier.classify("card", sequences=True, events=True)
    assert [(row.label, row.taken[14:16]) for row in events] == [
        (None, "00"),
        ("cat", "06"),
        ("astronaut", "12"),
    ]
    assert len(grouped(classifier, gap=600)) == 1


def test_the_order_of_a_list_makes_no_difference(quick):
    paths = [write_photo(f"card/{number}.jpg", 0) for number in range(4)]
    assert grouped(quick, paths[2:] + paths[:2]) == ["0 1 2 3"]


def test_clips_join_the_photos_beside_them(quick):
    def clip(name, taken=None):
        def date(track):
            track.container.metadata.update({"creation_time": f"2024-05-07T{taken}Z"} if taken else {})

        return write_clip(f"card/{name}", [forest()[::10, ::10]] * 4, rate=2, prepare=date)

    for name, seconds in (("1", 0), ("3", 111), ("5", 7200), ("7", 9000), ("9", 20_000), ("a", 30_000)):
        write_photo(f"card/{name}.jpg", seconds)
    clip("2.mp4", "08:00:50")  # its end is near enough to the next photo
    clip("4.mp4", "09:00:00")
    clip("6.avi")
    os.utime(clip("8.avi"), (0, 0))
    clip("9.avi")  # it has its photo's name
    clip("b.mp4", "10:50:02")  # in UTC, from India
    listed = sorted(Path("card").iterdir(), reverse=True)
    assert grouped(quick) == grouped(quick, listed) == ["1 2 3", "4", "5 6", "7", "8", "9", "a b"]
    assert len(list(quick.classify("card", sequences=True, events=True))) == 7


def test_unreadable_files_get_error_rows(quick):
    for number in range(3):
        write_photo(f"card/{number}.jpg", number, forest())
    Path("card/1.jpg").write_bytes(Path("card/1.jpg").read_bytes()[:2000])
    Path("card/3.jpg").write_bytes(b"no photo")
    rows = {stem(row.source): row for row in quick.classify("card", sequences=True)}
    assert {name: (bool(row.error), stem(row.sequence)) for name, row in rows.items()} == {
        "0": (False, "0"),
        "1": (True, "0"),
        "2": (False, "0"),
        "3": (True, None),
    }


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ("card", {"sequences": True, "adapt": True}, "cannot go with `sequences`"),
        ("card", {"gap": 5}, "needs `sequences`"),
        ("/dev/video99", {"sequences": True}, "For cameras"),
    ],
)
def test_what_cannot_go_together_is_refused(quick, sources, options, message):
    with pytest.raises(ZslError, match=message):
        list(quick.classify(sources, **options))


def test_the_command_points_from_events_to_sequences(tiny, card):
    command = "classify", "-", *label_options(LABELS[:2]), "--bundle", tiny.folder, "--events"
    listed = "\n".join(map(str, card.iterdir())).encode()
    assert "add --sequences" in run(*command, stdin=listed).stderr
    assert len(rows_of(run(*command, "--sequences", stdin=listed))) == len(VISITS)


def test_motion_takes_a_list_whole(tiny, card):
    first, *others = map(str, sorted(card.iterdir()))
    command = "classify", *label_options(LABELS[:2]), "--bundle", tiny.folder, "--motion"
    cat = others.pop(4)
    rows = rows_of(run(*command, cat, "-", stdin="\n".join([first, *others]).encode()))
    assert next(row["box"] for row in rows if row["source"] == cat)
