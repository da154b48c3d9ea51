import csv
import io
import os
import shutil
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import run, write_noise
from zsl_edge import Classifier
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.review import digest as digest_module
from zsl_edge.review import gallery
from zsl_edge.review.digest import Digest, Timeline
from zsl_edge.review.gallery import GivenExamples
from zsl_edge.review.order import review_order, sketch_of
from zsl_edge.review.report import render_report
from zsl_edge.review.sorting import Sorter
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import FrameFinder, Still
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.rows import Row, Tag

MARKUP = '</script><b>"x"'


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, the policy blocks anything, or the network is asked."""
    faults = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield page
    assert not faults


def visit(page, path="report.html"):
    page.goto(Path(path).absolute().as_uri())
    page.select_option("#order", "run")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shown_labels(page):
    return page.locator("#cards figcaption b").all_inner_texts()


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(table := Path("downloads/elsewhere/corrections.csv"))
    return table


def read_back(table):
    return {
        (os.path.relpath(path), label.name, time) for path, label, time, *_ in find_labelled_photos([table])
    }


def digest_of(rows):
    digest, random = Digest(events=False), np.random.default_rng(0)
    for row in rows:
        digest.add_vector(Origin(row.source, row.time, region=row.region, box=row.box), random.normal(size=8))
        digest.add(row)
    return digest


def write_report(rows, labels, examples=None):
    page = render_report(digest_of(rows), "a bundle", labels, GivenExamples(examples), Region)
    Path("report.html").write_text(page, "utf-8")


def write_clip(path, pictures):
    """A second of each."""
    with av.open(str(path), "w") as container:
        track = container.add_stream("mpeg4", rate=5, width=320, height=240, bit_rate=2_000_000)
        for picture in pictures:
            for _ in range(5):
                container.mux(track.encode(av.VideoFrame.from_image(picture.resize((320, 240)))))
        container.mux(track.encode())


def ok(source, label, score=0.9, **fields):
    return Row(source=str(source), status="ok", label=label, score=score, fit=0.9, **fields)


def test_a_run_gives_a_page_and_folders_that_both_serve_as_examples(photos, pretrained, page):
    shutil.copytree(photos, "in")
    Path(os.fsdecode(b"in/<i>\xff.jpg")).write_text("no image")
    write_clip("in/clip.mp4", [Image.open(photos / f"{name}.jpg") for name in ("cat", "rocket")])
    labels = [f"--label={MARKUP}\tcat", "--label=rocket", "--label=../up\tastronaut"]
    result = run("classify", "in", *labels, "--report", "report.html", "--sort-into", "sorted")
    assert result.returncode == 1 and "Sorted 4 photos and 2 frames" in result.stderr

    visit(page)
    assert shown_labels(page) == ["../up", MARKUP, MARKUP, "rocket", "rocket", "(unknown)"]
    assert page.locator("#cards img[src^='data:image/jpeg']").count() == 6
    text = page.text_content("body")
    assert "<i>\\udcff.jpg" in text and f"{MARKUP}: 0:00.00 to 0:01.00" in text
    press(page, "a", "Enter")
    table = saved(page)
    assert {("in/clip.mp4", "rocket", 1), ("in/wall.jpg", "(none)", None)} < read_back(table)

    assert Path("sorted/(empty)/wall.jpg").read_bytes() == Path("in/wall.jpg").read_bytes()
    assert Path("sorted/rocket/clip.mp4-00001.000s.jpg").exists() and not Path("up").exists()
    for examples in ("sorted", table):
        again = Classifier({MARKUP: "cat", "rocket": "", "../up": "astronaut"}, examples=examples)
        assert again.seen[:3] == (MARKUP, "rocket", "../up")


def tagged(source, *names, **fields):
    tags = tuple(Tag(name, 0.9, (0, 0, 0.5, 0.5)) for name in names)
    return (
        ok(source, names[0], tags=tags, **fields)
        if names
        else Row(source=str(source), status="unknown", tags=(), **fields)
    )


def test_tags_are_shown_counted_corrected_and_saved_one_by_one(page):
    paths, labels = sorted(write_noise("in", 3).iterdir()), ["cat", "dog", MARKUP]
    rows = [tagged(paths[0], "dog", "cat"), tagged(paths[1], "dog"), tagged(paths[2])]
    write_report(rows, labels)
    visit(page)
    assert shown_labels(page) == ["cat, dog", "dog", "(unknown)"]
    assert page.locator(".counts td:nth-child(2)").all_inner_texts() == ["2", "1"]
    page.select_option("#filter", "label cat")
    assert shown_labels(page) == ["cat, dog"]
    page.select_option("#filter", "all")
    press(page, "v")
    page.locator("#large canvas").wait_for()
    press(page, "Escape", "Enter", "2", "ArrowRight", "1", "3")
    corrected = ["cat, dog", "(none)", f"{MARKUP}, cat"]
    assert shown_labels(page) == corrected

    examples = GivenExamples(saved(page), labels)
    assert [photo.label.name for photo in examples.photos] == ["cat", "dog", "(none)", MARKUP, "cat"]
    page.evaluate("localStorage.clear()")
    Path("report.html").write_text(render_report(digest_of(rows), "", labels, examples, Region), "utf-8")
    visit(page)
    assert shown_labels(page) == corrected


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


def test_corrections_last_from_round_to_round_and_stay_with_their_job(page, monkeypatch):
    monkeypatch.setattr(gallery, "_chosen", lambda rows, order: {0})
    paths = list(map(str, sorted(write_noise("in", 70).iterdir())))
    os.rename(paths[1], odd := os.fsdecode(b'in/#1 100%, "\xc3\xa9\xff".png'))
    paths[1] = odd
    rows = [ok(path, "cat" if number < 65 else "dog") for number, path in enumerate(paths)]
    write_report(rows, ["cat", "dog"])
    visit(page)
    page.locator("#cards canvas").nth(58).wait_for()  # read from their files

    press(page, "Enter", "2", "0", "1", "z", "l", *"=Fox", "Enter", "Shift+ArrowRight", "l", *"DO", "Enter")
    corrected = ["cat", "dog", "(none)", "=Fox", "dog", "dog"]
    assert shown_labels(page)[:7] == [*corrected, "cat"]
    press(page, "PageDown")
    assert shown_labels(page) == 5 * ["cat"] + 5 * ["dog"]
    visit(page)
    page.select_option("#filter", "label dog")
    assert shown_labels(page) == 8 * ["dog"]
    table = saved(page)
    assert read_back(table) == (first := set(zip(paths, corrected, 6 * [None], strict=False)))
    assert "'=Fox" in [line["label"] for line in csv.DictReader(table.read_text("utf-8-sig").splitlines())]

    write_report(rows, ["cat", "dog", "bird"])  # another job
    visit(page)
    assert page.inner_text("#status") == "0 checked"
    write_report(rows, ["cat", "dog", "=Fox"])
    visit(page)
    assert page.inner_text("#status") == "6 checked"
    os.utime(paths[0], (0, 0))  # another photo under that name
    write_report(rows, ["cat", "dog"])
    visit(page)
    assert page.inner_text("#status") == "5 checked"

    table.write_text(table.read_text("utf-8").replace("(none)", "Dog"), "utf-8")
    write_report(rows[2:], ["cat", "dog", "=Fox"], table)
    page.goto(page.url)
    assert page.locator(".checked").count() == 0  # examples come last
    press(page, "0")
    second = read_back(saved(page))
    assert first - second == {(paths[2], "(none)", None)} and (paths[2], "dog", None) in second
    assert len(second) == 7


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


def test_regions_are_drawn_dated_and_saved_with_their_boxes(page, monkeypatch):
    monkeypatch.setattr(gallery, "_chosen", lambda rows, order: set())
    Image.fromarray(np.uint8([[0] * 50 + [255] * 50] * 50)).save("a.png")
    left, right = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1)
    write_report(
        [
            ok("a.png", "cat", region="=left", box=left, taken="2024-05-06T07:08:09"),
            ok("a.png", "dog", region="right", box=right, taken="2024-05-06T07:08:01"),
        ],
        ["cat", "dog"],
    )
    visit(page)
    page.select_option("#order", "taken")
    page.locator("#cards canvas").nth(1).wait_for()
    assert "[right] a.png\n2024-05-06 07:08:01" in page.locator("#cards figure").first.inner_text()
    shot = Image.open(io.BytesIO(page.locator("#cards canvas").first.screenshot())).convert("L")
    assert shot.getpixel((shot.width // 4, shot.height // 2)) == 255
    press(page, "Enter", "Enter")
    found = {(photo.label.name, photo.region, photo.box) for photo in find_labelled_photos([saved(page)])}
    assert found == {("cat", "=left", left), ("dog", "right", right)}


def test_frames_are_sorted_once_and_cut_to_the_region():
    write_clip("clip.mp4", 3 * [Image.new("RGB", (8, 8))])

    def sort(*rows):
        sorter = Sorter(Path("sorted"), ["clip.mp4"])
        for row in rows:
            sorter.add(row)
        return sorter.frames, sorter.already_there, sorter.failures

    frame, event = ok("clip.mp4", "cat", time=0), ok("clip.mp4", "dog", time=1, end=3, box=(0, 0, 0.5, 1))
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
    assert "must end in .html" in run("classify", photos, "--label=cat", "--report", "report.csv").stderr
