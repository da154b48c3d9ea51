"""Real servers, and no assertion on speed: each test reads rows until it has seen what it waits for."""

import base64
import logging
import threading
import time
from collections import Counter
from contextlib import closing
from datetime import datetime, timezone
from itertools import count, dropwhile, groupby, islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from clips import panning, read, scene, write_clip
from rtsp_camera import Camera, free_port
from zsl_edge import Classifier
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.core import heartbeat
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders import batcher
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.reuse import Reuse
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import Feed
from zsl_runtime.media.video.backlog import Backlog
from zsl_runtime.media.video.hls import paced
from zsl_runtime.pipeline import live
from zsl_runtime.pipeline.live import watch
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.views import View

pytestmark = pytest.mark.slow

DEADLINE = 60


class Run:
    def __init__(self, classifier, sources, fps=4, **options):
        self.rows, self._stop = [], threading.Event()
        self._coming = classifier.classify(sources, fps=fps, duration=DEADLINE, stop=self._stop, **options)

    def until(self, source, outcome, times=1):
        for row in self._coming:
            self.rows.append(row)
            times -= (row.source, row.label or row.status) == (source, outcome)
            if not times:
                return row
        pytest.fail(f"{source} never gave {outcome}: {self.rows[-5:]}")

    def story(self, source):
        """Its outcomes in order. Repeats of a label are merged, and those of an error are not."""
        outcomes = [row.label or row.status for row in self.rows if row.source == source]
        return [name for name, run in groupby(outcomes) for _ in (run if name == "error" else [name])]

    def close(self):
        self._stop.set()
        self.rows += self._coming


def test_an_outage_closes_the_event_of_each_region(classifier, rtsp, film, quick_retries):
    door, camera = f"rtsp://{rtsp}/cam1", film("cam1", "cat")
    with closing(
        Run(classifier, door, events=True, region={"all": (0, 0, 1, 1), "most": (0, 0, 0.9, 1)})
    ) as run:
        run.until(door, "cat", times=2)
        camera.close()
        run.until(door, "error")
    opened = [(row.region, row.end is None) for row in run.rows]
    assert opened == [("all", True), ("most", True), ("all", False), ("most", False), (None, True)]


def test_a_camera_opens_and_closes_an_event_for_each_tag(pretrained, rtsp, film):
    film("cam2", "cat")
    tagger, door = (
        Classifier(["cat", "animal", "rocket"], bundle="pretrained", multi_label=True),
        f"rtsp://{rtsp}/cam2",
    )
    with closing(Run(tagger, [door], events=True)) as run:
        run.until(door, "cat")
    events = [(row.label, row.end is None) for row in run.rows if row.label]
    assert sorted(events) == [("animal", False), ("animal", True), ("cat", False), ("cat", True)]


def test_one_of_two_cameras_is_killed_and_returns_at_another_size(classifier, rtsp, film, quick_retries):
    door, yard = "door", "yard"
    film("door", "cat")
    victim = film("yard", "rocket")
    began = datetime.now(timezone.utc).replace(microsecond=0)
    with closing(Run(classifier, [f"{name}=rtsp://{rtsp}/{name}" for name in (door, yard)])) as run:
        run.until(yard, "rocket")
        victim.close()
        run.until(yard, "error")
        run.until(door, "cat", times=4)
        film("yard", "astronaut", (480, 480))
        run.until(yard, "astronaut")
    assert (run.story(door), run.story(yard)) == (["cat"], ["rocket", "error", "astronaut"])
    assert [classifier.cameras[name].reconnections for name in (door, yard)] == [0, 1]
    assert classifier.cameras[door].classified == sum(row.source == door for row in run.rows)
    times = [row.time for row in run.rows if row.source == yard]
    assert times == sorted(times)
    assert all(
        began <= datetime.fromisoformat(row.captured) <= datetime.now(timezone.utc) for row in run.rows
    )
    assert not [thread for thread in threading.enumerate() if thread.name == "zsl-edge-camera"]


def test_a_camera_that_is_down_at_the_start_and_then_stalls(classifier, rtsp, film, impatient):
    late, nowhere = f"rtsp://{rtsp}/cam3", f"rtsp://127.0.0.1:{free_port()}/1"
    with closing(Run(classifier, [late, nowhere])) as run:
        assert "404" in run.until(late, "error").error
        camera = film("cam3", "cat")
        run.until(late, "cat")
        camera.stalled = True
        assert run.until(late, "error").error == "no video for 2 seconds"
        camera.stalled = False
        run.until(late, "cat")
    assert run.story(late) == ["error", "cat", "error", "cat"]
    assert [row.error for row in run.rows if row.source == nowhere] == ["cannot connect: Connection refused"]


def test_a_password_opens_the_camera_and_shows_nowhere(classifier, rtsp, film, caplog, capfd):
    film("private", "cat")
    name = f"rtsp://{rtsp}/***71"
    logins = ["admin:p%40ss%23w", "admin:p@ss#w", "admin:wrong%40ss"]
    caplog.set_level(1, "libav")
    av.logging.set_level(av.logging.TRACE)
    try:
        with closing(Run(classifier, [f"rtsp://{login}@{rtsp}/private" for login in logins])) as run:
            assert "401" in run.until(f"{name} (3)", "error").error
            run.until(name, "cat")
            run.until(f"{name} (2)", "cat")
    finally:
        av.logging.set_level(None)
    shown = repr(run.rows) + repr(classifier.cameras) + caplog.text + "".join(capfd.readouterr())
    assert logging.getLogger("libav").isEnabledFor(1)
    assert caplog.records
    assert not any(part in shown for part in ("admin", "40ss", "p@ss", base64.b64encode(b"admin:").decode()))


def test_mjpeg_changes_size_and_stalls_with_its_events_closed(classifier, web, impatient):
    name = f"http://{web.place}/mjpeg?pwd=***"
    with closing(Run(classifier, f"http://{web.place}/mjpeg?pwd=secret", events=True)) as run:
        run.until(name, "cat")
        web.picture = scene("rocket", (400, 400))
        run.until(name, "rocket")
        web.picture = None
        outage = run.until(name, "error")
        web.picture = scene("cat")
        run.until(name, "cat")
    assert [(row.label, row.end is None) for row in run.rows] == [
        *[(label, is_open) for label in ("cat", "rocket") for is_open in (True, False)],
        (None, True),
        ("cat", True),
        ("cat", False),
    ]
    assert run.rows[3].end < outage.time
    assert web.requests[0][0] == "/mjpeg?pwd=secret"


def write_playlist(segments, ended=False):
    lines = [f"#EXTINF:1,\n{name}\n" for name in segments] + ["#EXT-X-ENDLIST\n"] * ended
    Path("next").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n" + "".join(lines))
    Path("next").replace("live.m3u8")


def test_hls_starts_at_its_newest_segment_and_never_repeats_one(classifier, web, impatient):
    for start, name in enumerate(["astronaut", "cat", "rocket"]):
        write_clip(f"{name}.ts", [scene(name)] * 10, times=[start + 1 + number / 10 for number in range(10)])
    url = f"http://{web.place}/live.m3u8"
    write_playlist(["astronaut.ts", "cat.ts"])
    with closing(Run(classifier, url)) as run:
        run.until(url, "cat")
        run.until(url, "error")
        deadline = time.monotonic() + DEADLINE
        while web.requests.count(("/cat.ts", None)) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        write_playlist(["astronaut.ts", "cat.ts", "rocket.ts"])
        run.until(url, "rocket")
    assert run.story(url) == ["cat", "error", "rocket"]


def test_a_burst_of_packets_is_spread_over_its_own_length():
    with av.open(write_clip("clip.ts", panning(6))) as clip:
        packets = [packet for packet in clip.demux() if packet.size]
        started = time.monotonic()
        assert list(paced(packets, 2, threading.Event())) == packets
    assert time.monotonic() - started >= 0.24


def test_a_playlist_from_a_camera_cannot_name_a_local_file(classifier, web):
    write_playlist([f"file://{write_clip('local.ts', [scene('cat')] * 10).resolve()}"], ended=True)
    with closing(classifier.classify(f"http://{web.place}/live.m3u8")) as rows:
        assert next(rows).status == "error"


def test_files_come_first_and_a_recording_on_the_web_plays_once(classifier, web, photos):
    write_clip("clip.mp4", [scene("rocket")] * 2, muxer={"movflags": "faststart"})
    Image.fromarray(scene("astronaut")).save("still.jpg")
    sources = [f"http://{web.place}/clip.mp4", f"http://{web.place}/still.jpg", "ftp://me:secret@door/1"]
    first, *rest = classifier.classify([*sources, photos / "cat.jpg"], fps=0.01, duration=DEADLINE)
    assert (first.label, first.captured) == ("cat", None)
    assert sorted((row.source, row.label) for row in rest) == [
        ("ftp://door/1", None),
        (sources[0], "rocket"),
        (sources[1], "astronaut"),
    ]


def test_a_snapshot_plays_once_and_a_cut_off_recording_says_so(classifier, web):
    Image.fromarray(scene("cat")).save("snapshot.cgi", "PNG")
    clip = Path(write_clip("clip.mp4", [scene("rocket")] * 40, muxer={"movflags": "faststart"}))
    with av.open(clip) as whole:
        third = list(whole.demux())[2].pos
    clip.write_bytes(clip.read_bytes()[:third])
    sources = [f"http://{web.place}/{name}" for name in ("snapshot.cgi", "clip.mp4")]
    rows = list(classifier.classify(sources, duration=DEADLINE))
    assert [row.label for row in rows if row.source == sources[0]] == ["cat"]
    assert (
        [row.error for row in rows if row.error]
        == [classifier.cameras[sources[1]].fault]
        == ["the recording is cut off"]
    )


def test_an_unplugged_device_is_an_outage(classifier):
    with closing(classifier.classify("/dev/v4l/by-id/unplugged")) as rows:
        assert next(rows).error == "cannot connect: No such file or directory"


def test_raw_frames_of_a_device(classifier, monkeypatch):
    """Endless black frames stand in for the V4L2 driver."""
    formats, real_open = [], av.open

    def open_stand_in(_, mode, format, **_options):
        formats.append(format)
        return real_open("/dev/zero", mode, "rawvideo", {"video_size": "320x240", "pixel_format": "rgb24"})

    monkeypatch.setattr(av, "open", open_stand_in)
    with closing(classifier.classify("/dev/video99", duration=DEADLINE)) as rows:
        assert next(rows).top == next(classifier.classify(np.zeros((240, 320, 3), np.uint8))).top
    assert formats == ["v4l2"]


@pytest.fixture
def frames_of(tiny):
    """Watches these addresses, and gives each frame's one part."""

    def frames(addresses, stats=None, fps=0, reuse=False):
        views = [View(Feed(address, address), None, fps, reuse) for address in addresses]
        with closing(
            watch(Embedder(tiny), views, RunOptions(duration=DEADLINE), stats or Stats())
        ) as batches:
            yield from (batch[-1] for batch in batches if batch)

    return lambda *given, **named: closing(frames(*given, **named))


@pytest.fixture
def encoder_calls(monkeypatch):
    """Has the encoder call a function with each part first, on so many pretended cores."""

    def patch(function, cores):
        encode = ImageEncoder.encode_parts
        monkeypatch.setattr(
            ImageEncoder, "encode_parts", lambda *given: (function(*given[1]), encode(*given))
        )
        for module in (live, batcher):
            monkeypatch.setattr(module, "allowed_cores", lambda: cores)

    return patch


def test_more_cameras_than_cores_take_turns_with_their_newest_frames(web, frames_of, encoder_calls):
    cameras, tally = [f"http://{web.place}/mjpeg/{number}" for number in range(5)], Stats()
    encoder_calls(lambda _: time.sleep(0.1), cores=2)
    with frames_of(cameras, tally) as parts:
        seen = set()
        while len(seen) < len(cameras):
            seen.add(next(parts).origin.source)
        turns = Counter(part.origin.source for part in islice(parts, 3 * len(cameras)))
    assert all(2 <= turns[camera] <= 4 for camera in cameras)
    assert all(camera.dropped > 0 for camera in tally.cameras.values())


def test_a_frame_that_takes_long_holds_up_no_other_camera(web, frames_of, encoder_calls):
    slow, quick = (f"http://{web.place}/mjpeg/{number}" for number in range(2))
    has_begun, may_end = threading.Event(), threading.Event()
    encoder_calls(
        lambda part: part.origin.source == slow and (has_begun.set(), may_end.wait(DEADLINE)), cores=2
    )
    with frames_of([slow, quick]) as parts:
        sources = [
            part.origin.source for part in islice(dropwhile(lambda _: not has_begun.is_set(), parts), 3)
        ]
        may_end.set()
    assert sources == [quick] * 3


def test_frames_that_are_encoded_at_once_keep_their_order_and_hide_no_change(web, frames_of, encoder_calls):
    """The first frame stays in the encoder until a change has overtaken it."""
    overtaken, calls = threading.Event(), count()

    def encode(_):
        if not next(calls):
            web.picture = scene("rocket")
            assert overtaken.wait(DEADLINE)
            time.sleep(0.5)
            web.picture = scene("astronaut")
        overtaken.set()

    encoder_calls(encode, cores=64)
    seen = []
    with frames_of([f"http://{web.place}/mjpeg"], reuse=True) as parts:
        while len({pixels for _, pixels in seen}) < 3 or not seen[-1][0].is_reused:
            seen.append((part := next(parts), part.frame().tobytes()))
    for (earlier, before), (later, after) in pairwise(seen):
        assert earlier.origin.time <= later.origin.time
        is_same = before == after
        assert (later.is_reused, np.array_equal(earlier.vector, later.vector)) == (is_same, is_same)


def test_a_camera_asks_its_decider_about_each_draft(tiny_encoder, tmp_path, web):
    bundle = export_untrained(tmp_path / "fast", ExportOptions(str(tiny_encoder), fast=True))
    classifier, url = Classifier(["cat"], bundle=bundle.folder, closed_set=True), f"http://{web.place}/mjpeg"
    with closing(Run(classifier, url, reuse=False)) as run:
        run.until(url, "cat", times=2)
    assert classifier.drafts >= 2


def test_a_fault_on_a_cameras_thread_ends_the_run(web, frames_of, monkeypatch):
    monkeypatch.setattr(Reuse, "compared", lambda *_: 1 / 0)
    with frames_of([f"http://{web.place}/mjpeg"], reuse=True) as parts, pytest.raises(ZeroDivisionError):
        next(parts)


def test_a_slow_reader_gets_new_frames_and_not_a_backlog(classifier, web):
    url = f"http://{web.place}/mjpeg"
    with closing(Run(classifier, url, fps=0)) as run:
        run.until(url, "cat")
        time.sleep(0.5)  # fifteen frames of the cat
        web.picture = scene("rocket")
        time.sleep(1)
        run.until(url, "rocket")
    assert sum(row.label == "cat" for row in run.rows) <= 2 + allowed_cores()


def test_a_reader_that_pauses_leaves_a_gap_which_ends_the_event(tiny, web, monkeypatch):
    classifier, url = Classifier(["cat"], bundle=tiny.folder, closed_set=True), f"http://{web.place}/mjpeg"
    monkeypatch.setattr(live, "GAP_SECONDS", 1)
    monkeypatch.setattr(live, "_GAP_FACTOR", 0)
    with closing(Run(classifier, url, fps=10, events=True)) as run:
        run.until(url, "cat")
        time.sleep(1.5)
        closed, reopened = run.until(url, "cat"), run.until(url, "cat")
    assert reopened.end is None and reopened.time - closed.end > 0.5
    assert classifier.cameras[url].gaps and classifier.cameras[url].dropped


def test_a_model_that_is_always_slow_leaves_no_gap_after_its_first_frame(
    web, frames_of, encoder_calls, monkeypatch
):
    monkeypatch.setattr(live, "GAP_SECONDS", 0.01)
    monkeypatch.setattr(live, "_GAP_FACTOR", 50)  # the machine may be busy
    encoder_calls(lambda _: time.sleep(0.1), cores=1)
    url, stats = f"http://{web.place}/mjpeg", Stats()
    with frames_of([url], stats) as parts:
        assert len(list(islice(parts, 6))) == 6
    assert stats.cameras[url].gaps == 1


def test_a_region_in_pixels_does_not_follow_a_camera_to_another_size(tiny, web):
    classifier, url = Classifier(["cat"], bundle=tiny.folder, closed_set=True), f"http://{web.place}/mjpeg"
    with closing(Run(classifier, url, region={"fixed": (160, 0, 160, 240), "half": (0.5, 0, 0.5, 1)})) as run:
        run.until(url, "cat")
        web.picture = scene("cat", (640, 480))
        error = run.until(url, "error")
        run.until(url, "cat", times=3)
    assert (error.region, error.error[-22:]) == ("fixed", "fractions: 0.5,0,0.5,1")
    assert {row.region for row in run.rows[run.rows.index(error) + 1 :]} == {"half"}


def test_a_decoder_that_falls_behind_starts_again_at_a_key_frame():
    backlog = Backlog()

    def waiting_after(*arrivals):
        for arrived, is_key in arrivals:
            packet = av.Packet(1)
            packet.is_keyframe = is_key
            backlog.put(packet, arrived)
        return [arrived for _, arrived in iter(lambda: backlog.get(0), None)]

    assert waiting_after((0, False), (1, True), (1.5, False)) == [1, 1.5]
    assert waiting_after((2, False), (2.1, True), (2.2, False)) == [2.1, 2.2]
    assert waiting_after((3, False), (4.5, False), (4.6, False)) == []
    assert waiting_after((5, True)) == [5]


def test_a_packet_that_can_be_skipped_waits_until_it_is_needed_or_a_key_frame_comes():
    backlog = Backlog()
    for arrived, kind in enumerate(["key", "skip", "key skip", "skip", "skip", "needed", "skip"]):
        packet = av.Packet(1)
        packet.is_keyframe = "key" in kind
        backlog.put(packet, arrived, can_skip="skip" in kind)
        ready = [arrived for _, arrived in iter(lambda: backlog.get(0), None)]
        assert ready == {0: [0], 5: [2, 3, 4, 5]}.get(arrived, [])


@pytest.mark.parametrize(
    ("codec", "settings", "skips"),
    [
        ("libx264", "bframes=0", True),
        ("libx265", "bframes=0:log-level=none", True),
        ("libx264", "bframes=2:b-adapt=0", False),
        ("libx264", "bframes=0:intra-refresh=1", False),
    ],
)
def test_decoding_less_of_a_stream_changes_no_pixel(rtsp, frames_of, monkeypatch, codec, settings, skips):
    options = {"preset": "ultrafast", f"{codec[3:]}-params": f"keyint=10:scenecut=0:{settings}"}
    clip = write_clip("clip.mp4", panning(50), rate=100, codec=codec, options=options)
    whole, url = {frame.tobytes() for frame in read(clip)[0].values()}, f"rtsp://{rtsp}/{time.time_ns()}"
    skipped, put = [], Backlog.put
    monkeypatch.setattr(Backlog, "put", lambda *given: skipped.append(given[3]) or put(*given))

    with closing(Camera(clip, url)), frames_of([url], fps=4) as parts:
        frames = dropwhile(lambda _: skips and not any(skipped), parts)
        seen = {part.frame().tobytes() for part in islice(frames, 3)}
    assert (bool(seen), any(skipped)) == (True, skips)
    assert seen <= whole or not skips


def test_the_heartbeat_stops_while_the_encoder_is_stuck(tiny, web, encoder_calls, monkeypatch):
    is_stuck, is_freed, alive = threading.Event(), threading.Event(), Path("alive")
    encoder_calls(lambda _: (is_stuck.set(), is_freed.wait(DEADLINE)), cores=1)
    monkeypatch.setenv(heartbeat.HEARTBEAT_VARIABLE, str(alive))
    monkeypatch.setattr(heartbeat, "_SECONDS_APART", 0)
    view = View(Feed("door", f"http://{web.place}/mjpeg"), None, 1, False)
    with closing(watch(Embedder(tiny), [view], RunOptions(duration=DEADLINE), Stats())) as turns:
        next(turn for turn in turns if is_stuck.is_set())
        monkeypatch.setattr(live, "_STUCK_SECONDS", 0)
        while alive.exists():
            alive.unlink()
            next(turns)
        assert next(turns) == [] and not alive.exists()
        is_freed.set()
        assert any(alive.exists() for _ in turns)


def test_a_heartbeat_that_cannot_be_written_is_reported_once(notes, monkeypatch):
    monkeypatch.setenv(heartbeat.HEARTBEAT_VARIABLE, "absent/alive")
    monkeypatch.setattr(heartbeat, "_SECONDS_APART", 0)
    failing = heartbeat.Heartbeat()
    failing.beat()
    failing.beat()
    assert notes.text.count("Cannot write ZSL_EDGE_HEARTBEAT") == 1
