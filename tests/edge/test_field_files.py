"""MegaDetector's JSON and the table of counts."""

import csv
import random
import shutil
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest

from clips import panning, write_clip
from helpers import label_options, run
from zsl_edge.cli.output_file import output_file, write_counts
from zsl_edge.review.counts import Counts
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.pipeline.rows import Row, Tag

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Number = Annotated[str, msgspec.Meta(pattern=r"^\d+$")]
Name = Annotated[str, msgspec.Meta(pattern=r"\S")]


# Version 1.6 of https://lila.science/megadetector-output-format, as types.
class Detection(msgspec.Struct, forbid_unknown_fields=True):
    category: Number
    conf: Fraction
    bbox: tuple[Fraction, Fraction, Fraction, Fraction]
    classifications: list[tuple[Number, Fraction]]
    frame_number: int | None = None


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    detections: list[Detection] | None
    failure: str | None = None
    frame_rate: float | None = None
    frames_processed: list[int] | None = None


class Info(msgspec.Struct):
    format_version: Literal["1.6"]
    detector_metadata: dict[str, Fraction]


class Results(msgspec.Struct, forbid_unknown_fields=True):
    info: Info
    detection_categories: dict[Number, Name]
    classification_categories: dict[Number, Name]
    images: list[Entry]

    def shown(self):
        """By file, the category and class of each detection that a viewer shows, or None for a failure."""
        threshold = self.info.detector_metadata["typical_detection_threshold"]
        assert all((entry.detections is None) == bool(entry.failure) for entry in self.images)
        return {
            entry.file: entry.detections
            and [
                (
                    self.detection_categories[one.category],
                    self.classification_categories[one.classifications[0][0]],
                )
                for one in entry.detections
                if one.conf > threshold
            ]
            for entry in self.images
        }


def read(path="results.json"):
    return msgspec.json.decode(Path(path).read_bytes(), type=Results)


def row(source, outcome, **fields):
    if outcome == "error":
        return Row(source=source, status="error", error="damaged", **fields)
    if outcome in ("blank", "empty", "other", "unsure"):
        return Row(source=source, status="unknown", reason=outcome, score=0.6, fit=0.01, **fields)
    return Row(source=source, status="ok", label=outcome, score=0.9, fit=0.8, **fields)


def counted(rows, sequences=True, events=False):
    counts = Counts(sequences, events)
    for one in rows:
        counts.add(one)
    return counts


def table(*arguments):
    return [astuple(count) for count in counted(*arguments).table()]


def test_a_card_gives_both_files(photos):
    card = Path(shutil.copytree(photos, "card/north"))
    (card / "cut.jpg").write_bytes((card / "cat.jpg").read_bytes()[:100])
    write_clip(card / "clip.mp4", panning(15), rate=10)

    result = run("classify", "card", *label_options(), "--output=results.json", "--counts=counts.csv")

    assert result.returncode == 1
    shown, clip = read().shown(), next(entry for entry in read().images if entry.frame_rate)
    assert shown["north/cat.jpg"] == [("animal", "cat")]
    assert (shown["north/wall.jpg"], shown["north/cut.jpg"], len(shown)) == ([], None, 6)
    assert (clip.file, clip.frame_rate, clip.frames_processed) == ("north/clip.mp4", 10, [0, 10])
    assert all(found.frame_number in (0, 10) for found in clip.detections)
    assert "card/north,,rocket,,1" in Path("counts.csv").read_text().splitlines()
    assert len(Detections("results.json").claim("card/north/cat.jpg")) == 1


def test_only_what_shows_nothing_passes_for_empty():
    box, tags = (0.1, 0.2, 0.3, 0.4), (Tag("Person", 0.9, (0.5, 0.5, 0.1, 0.1)), Tag("dog", 0.6, None))
    rows = [
        *(row(f"{reason}.jpg", reason) for reason in ("blank", "empty", "other", "unsure")),
        row("boxes.jpg", "fox", box=box, region="animal"),
        row("boxes.jpg", "other", box=box, region="person"),
        row("tags.jpg", "Person", tags=tags),
        row("half.jpg", "empty", region="left"),
        row("half.jpg", "error", region="right"),
        row("/elsewhere/é.jpg", "écureuil"),
    ]
    with output_file(Path("results.json"), ["."]) as write:
        list(map(write, rows))

    assert read().shown() == {
        "blank.jpg": [],
        "empty.jpg": [],
        "other.jpg": [("animal", "(unknown)")],
        "unsure.jpg": [("animal", "(unknown)")],
        "boxes.jpg": [("animal", "fox"), ("person", "(unknown)")],
        "tags.jpg": [("person", "Person"), ("animal", "dog")],
        "half.jpg": None,
        "/elsewhere/é.jpg": [("animal", "écureuil")],
    }
    assert [entry.detections[0].bbox for entry in read().images[4:6]] == [box, tags[0].box]


def test_a_run_that_stops_leaves_valid_json():
    with pytest.raises(KeyboardInterrupt), output_file(Path("results.json")) as write:
        write(row("a.jpg", "fox"))
        raise KeyboardInterrupt

    assert read(*Path().glob(".results.partial-*")).shown() == {"a.jpg": [("animal", "fox")]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--output=results.json", "--events"], "no place for events"),
        (["--counts=same.csv", "--output=./same.csv"], "both name same.csv"),
        (["--counts=counts.csv", "rtsp://127.0.0.1:1/door"], "cannot go with cameras"),
    ],
)
def test_slips_are_refused(photos, options, message):
    result = run("classify", photos, "--label=cat", *options)

    assert (result.returncode, message in result.stderr, list(Path().iterdir())) == (2, True, [])


def test_a_sequence_counts_once_for_each_label_on_the_day_it_began():
    late, early = "2026-05-01T23:59:59", "2026-05-02T00:00:01+02:00"
    rows = [
        row("a/1.jpg", "empty", sequence="a/1.jpg", taken=late),
        row("a/2.jpg", "fox", sequence="a/1.jpg", taken=early),
        *(
            row("a/3.mp4", label, sequence="a/1.jpg", taken=early)
            for label in ("empty", "fox", "fox", "hare")
        ),
        row("a/4.jpg", "blank", sequence="a/4.jpg", taken=early),
        row("a/5.jpg", "unsure", sequence="a/4.jpg", taken=early),
        row("./b/1.jpg", "error"),
    ]

    assert table(rows) == [
        ("a", "2026-05-01", "(empty)", 0, 1),
        ("a", "2026-05-01", "fox", 1, 2),
        ("a", "2026-05-01", "hare", 1, 1),
        ("a", "2026-05-02", "(empty)", 0, 1),
        ("a", "2026-05-02", "(unknown)", 1, 1),
        ("b", None, "(error)", 0, 1),
    ]
    assert table(rows[1:2], True, True) == [("a", "2026-05-02", "fox", 1, None)]
    assert table(rows[:2], True, True) == [("a", "2026-05-01", "fox", 1, None)]  # as two regions' events


def test_the_folders_of_a_card_are_one_camera():
    rows = [row(f"north/DCIM/{name}/1.jpg", "fox") for name in ("100MEDIA", "101MEDIA", "kept")]

    assert table(rows) == [("north", None, "fox", 0, 2), ("north/DCIM/kept", None, "fox", 0, 1)]


def test_counts_add_up_however_many_files_there_are():
    draw = random.Random(0)
    rows = [
        row(
            f"a/{number}",
            draw.choice(["fox", "empty", "other", "error"]),
            sequence=f"a/{number - number % 3}",
        )
        for number in range(6000)
    ]

    assert [sum(line[column] for line in table(rows)) for column in (3, 4)] == [2000, 6000]


def test_counts_are_text_in_a_spreadsheet():
    write_counts(Path("counts.csv"), counted([row("=a/1.jpg", "@écureuil")], False))

    assert list(csv.reader(Path("counts.csv").read_text().splitlines())) == [
        ["\ufefffolder", "date", "label", "sequences", "photos"],
        ["'=a", "", "'@écureuil", "", "1"],
    ]
