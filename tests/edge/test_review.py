import os
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from helpers import write_noise
from reports import digest_of, ok, tagged, write_clip, write_report
from zsl_edge.cli.app import app
from zsl_edge.review import digest as digest_module
from zsl_edge.review.digest import Digest, Timeline
from zsl_edge.review.gallery import GivenExamples
from zsl_edge.review.order import review_order, sketch_of
from zsl_edge.review.sorting import Sorter
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import FrameFinder, Still
from zsl_runtime.pipeline.events import Events


@pytest.mark.parametrize("events", [False, True])
def test_each_tag_of_a_video_has_a_lane(events):
    rows = [tagged("clip", *names, time=time) for time, names in enumerate(["a", "a", "ab", "ab", "b", "b"])]
    digest = Digest(events)
    for row in Events().of([*rows, EndOfVideo(Origin("clip", 6))]) if events else rows:
        digest.add(row)
    found = [
        stretch for lane in digest.timelines["clip"].values() for stretch in lane.stretches() if stretch[0]
    ]
    assert found == [(("ok", "a"), 0, 4), (("ok", "b"), 2, 6)]


def test_a_copy_among_the_examples_stands_for_its_photo():
    first, second = sorted(write_noise("in", 2).iterdir())
    Path("sorted/cat").mkdir(parents=True)
    for name in (first.name, second.name):
        shutil.copy(first, Path("sorted/cat", name))
    matches = GivenExamples(Path("sorted")).among([ok(second, "dog"), ok(first, "dog")])
    assert [(row, photo.label.name) for row, photo in matches] == [(1, "cat")]


@pytest.mark.parametrize("burst", [20, 1000])
def test_the_first_rows_are_doubtful_and_unlike_each_other(burst):
    groups = np.repeat(range(4), burst)
    vectors = np.eye(300)[groups] + np.random.default_rng(0).normal(0, 0.002, (len(groups), 300))
    doubts, is_example = np.array([0.9, 0.5, 0.8, 0.001])[groups], np.arange(len(groups)) == 2 * burst
    order = review_order(doubts, list(map(sketch_of, vectors)), is_example)
    assert list(groups[order[:2]]) == [0, 1] and is_example[order[-1]]
    assert sorted(order) == list(range(len(groups)))


def test_a_row_costs_few_bytes_and_the_most_doubtful_are_kept(monkeypatch):
    monkeypatch.setattr(digest_module, "ROWS_SHOWN", 1000)
    rows = [ok(f"gone/{number}.jpg", "cat", 1 - number / 2000) for number in range(2000)]
    assert [entry.row for entry in digest_of(rows).entries] == rows[1000:]
    write_report(rows[:1], ["cat"])
    smallest = os.path.getsize("report.html")
    write_report(rows, ["cat"])
    assert os.path.getsize("report.html") < smallest + 1000 * 70


def test_frames_are_sorted_once_and_cut_to_the_region():
    write_clip("clip.mp4", 3 * [Image.new("RGB", (8, 8))])

    def sort(*rows):
        sorter = Sorter(Path("sorted"), ["clip.mp4"], regions=[Region(0, 0, 0.5, 1)])
        for row in rows:
            sorter.add(row)
        return sorter.frames, sorter.already_there, sorter.failures

    moved = 0.1, 0.1, 0.2, 0.2
    frame, event = ok("clip.mp4", "cat", time=0), ok("clip.mp4", "dog", time=1, end=3, box=moved)
    assert sort(frame, ok("rtsp://door", "cat", time=0, captured="noon")) == (1, 0, 0)
    assert sort(frame, event, ok("gone.mp4", "cat", time=0)) == (1, 1, 1)
    assert Image.open("sorted/dog/clip.mp4-00002.000s.jpg").size == (160, 240)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(0.01, 1e5)), min_size=1))
def test_a_timeline_covers_its_video_in_order(events):
    timeline, time = Timeline(), 0.0
    for kind, length in events:
        timeline.add(kind, time, time := time + length)
    stretches = list(timeline.stretches())
    assert stretches[0][1] == 0 and stretches[-1][2] == pytest.approx(time, rel=0.005, abs=0.01)
    assert all(one[2] == other[1] and one[0] != other[0] for one, other in pairwise(stretches))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "avi", "ts"])
def test_a_frame_is_found_again_by_its_time(ending):
    write_clip(f"clip.{ending}", [Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 60, 120, 180, 240)])
    levels = [Still(f"clip.{ending}", time)().getpixel((9, 9))[0] for time in (0, 1, 3, 4.8)]
    assert levels == pytest.approx([0, 60, 180, 240], abs=5)
    finder, times = FrameFinder(), (0, 0.9, 1, 1, 4, 2, 3, 4.8, 5.5, 6, 1)
    assert all(finder.at(f"clip.{ending}", time) == Still(f"clip.{ending}", time)() for time in times)


def test_a_report_is_an_html_file(photos):
    result = CliRunner().invoke(app, ["classify", str(photos), "--label=cat", "--report=report.csv"])
    assert "must end in .html" in result.stderr
