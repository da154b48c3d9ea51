import os
import shutil
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import run
from zsl_edge import Classifier
from zsl_edge.review.digest import Digest
from zsl_edge.review.report import render_report
from zsl_edge.review.timeline import Timeline
from zsl_runtime.media.video.stills import still_at
from zsl_runtime.pipeline.rows import Row, error_row

MARKUP = '<script>"x"</script>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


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


def test_a_run_gives_a_page_and_folders_that_serve_as_examples(photos, pretrained):
    shutil.copytree(photos, "in")
    Path(os.fsdecode(b"in/<i>\xff.jpg")).write_text("no image")
    write_clip("in/clip.mp4", [Image.open(photos / f"{name}.jpg") for name in ("cat", "rocket")])
    labels = [f"--label={MARKUP}\tcat", "--label=rocket", "--label=../up\tastronaut"]
    result = run("classify", "in", *labels, "--report", "report.html", "--sort-into", "sorted")
    assert result.returncode == 1 and "Sorted 4 photos" in result.stderr

    page = Page(Path("report.html").read_text("utf-8"))
    assert "script" not in page.tags and MARKUP in page.text and "<i>\\udcff.jpg" in page.text
    assert page.tags.count("img") == 6 and all(link.startswith("data:image/jpeg") for link in page.links)
    assert f"{MARKUP}: 0:00.00 to 0:01.00" in page.text and "rocket: 0:01.00 to 0:02.00" in page.text

    assert Path("sorted/(unknown)/wall.jpg").read_bytes() == Path("in/wall.jpg").read_bytes()
    assert not Path("up").exists()
    again = Classifier({MARKUP: "cat", "rocket": "", "../up": "astronaut"}, examples="sorted")
    assert again.labels == again.seen == (MARKUP, "rocket", "../up")


def test_the_page_stops_growing(photos):
    def size(rows):
        digest = Digest(events=False)
        for number in range(rows):
            digest.add(ok(f"gone/{number}.jpg", f"label {number % (rows // 20)}", number % 97 / 97))
            digest.add(error_row(f"{number}.jpg", "bad"))
            digest.add(ok(f"{number % (rows // 100)}.mp4", f"label {number % 3}", time=number / 10))
        return len(render_report(digest, "a bundle", rows, None))

    assert size(20_000) < 1.1 * size(10_000) < 2_000_000


def test_the_surest_and_least_sure_are_the_ones_shown():
    digest = Digest(events=False)
    for number in (5, 1, 9, 3, 7, 0, 8, 2, 6, 4, 11, 10):
        digest.add(ok(number, "cat", number / 11))
    assert [row.source for row in digest.samples["cat"].highest] == ["11", "10", "9", "8"]
    assert [row.source for row in digest.samples["cat"].lowest] == ["0", "1", "2", "3"]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(0.01, 1e5)), min_size=1))
def test_a_timeline_covers_its_video_in_order(events):
    timeline, time = Timeline(), 0.0
    for kind, length in events:
        timeline.add(kind, time, time := time + length)
    stretches = list(timeline.stretches())
    assert stretches[0][1] == 0 and stretches[-1][2] == pytest.approx(time, rel=0.005, abs=0.01)
    assert all(one[2] == other[1] and one[0] != other[0] for one, other in pairwise(stretches))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "avi"])
def test_a_frame_is_found_again_by_its_time(ending):
    write_clip(f"clip.{ending}", [Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 60, 120, 180, 240)])
    levels = [still_at(f"clip.{ending}", time).getpixel((9, 9))[0] for time in (0, 1, 3, 4.8)]
    assert levels == pytest.approx([0, 60, 180, 240], abs=5)


def test_a_report_is_an_html_file(photos):
    assert "must end in .html" in run("classify", photos, "--label=cat", "--report", "report.csv").stderr
