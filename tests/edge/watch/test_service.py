"""Whole runs on this thread, while another one plays the cameras and the receivers."""

import errno
import io
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
import typer
from PIL import Image

from clips import scene, write_clip
from mqtt_broker import Listener
from rtsp_camera import free_port
from web_cameras import web_server
from zsl_edge import ZslError
from zsl_edge.cli import watching
from zsl_edge.data.region_examples import RegionExamples
from zsl_edge.watch.config import read_site
from zsl_runtime.core.errors import DataError, DeviceError
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.media.video.watchdog import FreezeCheck

pytestmark = pytest.mark.slow


@pytest.fixture
def web(tmp_path, stack):
    server = stack.enter_context(web_server(tmp_path))
    server.picture = scene("cat")
    return server


@pytest.fixture
def run(tiny, web, hook, monkeypatch):
    """Watches until `script` returns. The camera `door` knows a cat and a rocket by examples."""
    for name in ("cat", "rocket"):
        Path("few", name).mkdir(parents=True)
        Image.fromarray(scene(name)).save(f"few/{name}/1.png")
    stop = threading.Event()
    monkeypatch.setattr(watching, "stop_signals", lambda: nullcontext(stop))

    def watch(script, door=(), yard=None, **settings):
        camera = {"source": f"http://{web.place}/mjpeg", "fps": 10, "examples": "few", "closed_set": True}
        camera |= {"hold": 0.2}
        cameras = {"door": camera | dict(door)} | ({} if yard is None else {"yard": camera | yard})
        site = {"bundle": str(tiny.folder), "webhook": f"http://{hook.place}", "cameras": cameras}
        Path("site.yaml").write_text(json.dumps(site | settings))
        with ThreadPoolExecutor(1) as pool:
            (played := pool.submit(script)).add_done_callback(lambda _: stop.set())
            watching.watch_site(Path("site.yaml"), None)
        played.result()

    return watch


def opened(hook, source="door"):
    rows = (row for row in hook.rows if row["source"] == source and row["end"] is None)
    return [row["label"] or row["error"] for row in rows]


@pytest.fixture
def show(web, hook, until):
    def each(*names, seen_by="door"):
        for name in names:
            web.picture = scene(name)
            until(lambda: opened(hook, seen_by)[-1:] == [name])  # noqa: B023

    return each


def test_no_change_is_missed_while_examples_are_cropped(run, show, hook, until, monkeypatch):
    has_begun, may_end, crop = threading.Event(), threading.Event(), RegionExamples.for_region

    def slowly(*given):
        has_begun.set()
        may_end.wait(90)
        return crop(*given)

    def script():
        until(has_begun.is_set)
        for name in ("cat", "rocket", "cat", "rocket"):
            show(name, seen_by="yard")
        assert not opened(hook)
        may_end.set()
        show("rocket")

    monkeypatch.setattr(RegionExamples, "for_region", slowly)
    run(script, door={"box": [0, 0, 0.9, 1]}, yard={"fps": 2}, snapshots="saved")
    assert opened(hook) == ["cat", "rocket", "cat", "rocket"]


def test_motion_gives_an_event_the_box_of_what_came(run, show, web, hook, until):
    visited = scene("cat").copy()
    visited[100:160, 160:240] = scene("rocket", (80, 60))

    def script():
        show("cat")
        web.picture = visited
        until(lambda: opened(hook)[-1:] == ["rocket"])

    Image.fromarray(visited).save("few/rocket/1.png")
    run(script, door={"motion": True})
    x, y, width, height = next(row["box"] for row in hook.rows if row["label"] == "rocket")
    assert x < 200 / 320 < x + width < x + 0.5 and y < 130 / 240 < y + height


def test_examples_that_are_gone_stop_only_their_region(run, show, hook, until, monkeypatch):
    def gone(*_):
        raise DataError("They are gone.")

    monkeypatch.setattr(RegionExamples, "for_region", gone)
    run(lambda: show("cat", "rocket", seen_by="yard"), door={"box": [0, 0, 0.9, 1]}, yard={})
    assert opened(hook) == ["They are gone. The region is not watched until a reload."]


def test_a_reader_that_pauses_holds_up_nothing_and_gets_every_row(run, show, hook, monkeypatch):
    class Paused(io.StringIO):
        def write(self, text):
            may_read.wait(90)
            return super().write(text)

    may_read = threading.Event()
    monkeypatch.setattr("sys.stdout", stdout := Paused())
    run(lambda: (show("cat", "rocket", "cat"), may_read.set()))
    assert list(map(json.loads, stdout.getvalue().splitlines())) == hook.rows
    assert len(hook.rows) == 6


def test_a_reader_that_has_gone_ends_the_run(run, hook, until, monkeypatch):
    class Gone(io.StringIO):
        def write(self, text):
            raise OSError(errno.EPIPE, "Broken pipe")

    monkeypatch.setattr("sys.stdout", Gone())
    with pytest.raises(BrokenPipeError):
        run(lambda: until(lambda: len(hook.rows) == 2))


def test_rows_that_never_went_are_a_failure(run, until, notes, monkeypatch):
    monkeypatch.setattr(watching, "LAST_SEND_SECONDS", 0.5)
    with pytest.raises(typer.Exit) as raised:
        run(lambda: until(lambda: "Cannot send" in notes.text), webhook=f"http://127.0.0.1:{free_port()}")
    assert raised.value.exit_code == 1
    assert "2 rows never reached the webhook" in notes.text


def test_a_second_run_on_the_same_file_is_refused(run, show):
    def script():
        show("cat")
        Path("link.jsonl").symlink_to("events.jsonl")
        Path("other.yaml").write_text(Path("site.yaml").read_text().replace("events.jsonl", "link.jsonl"))
        with pytest.raises(ZslError, match=r"line 1, output: another `zsl-edge watch` is writing"):
            watching.watch_site(Path("other.yaml"), 0.1)

    run(script, output="events.jsonl")
    rows = map(json.loads, Path("events.jsonl").read_text().splitlines())
    assert [row["end"] is None for row in rows] == [True, False]


def test_a_device_that_fails_ends_the_run_with_its_events_closed(
    run, show, web, hook, mosquitto, stack, until, monkeypatch
):
    def fail(*_):
        raise DeviceError("cuda:0 stopped working.")

    def script():
        show("cat")
        until(lambda: listener.payloads("zsl-edge/door/state"))
        monkeypatch.setattr(ImageEncoder, "encode_all", fail)
        web.picture = scene("rocket")
        until(lambda: len(hook.rows) == 2)

    server = mosquitto()
    listener = stack.enter_context(closing(Listener(server.port)))
    with pytest.raises(ZslError, match="stopped working"):
        run(script, mqtt={"host": "127.0.0.1", "port": server.port})
    assert [(row["label"], row["end"] is None) for row in hook.rows] == [("cat", True), ("cat", False)]
    assert {server.retained()[f"zsl-edge/{name}"] for name in ("available", "door/available")} == {"offline"}
    assert listener.payloads("zsl-edge/door/state") == ["cat"]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_dark_frame_is_blank_everywhere_and_never_a_negated_label(
    multi_label, run, web, hook, mosquitto, stack, until, pretrained
):
    def script():
        until(lambda: listener.payloads("zsl-edge/door/state") == opened(hook) == ["cat"])
        web.picture = scene("cat") // 128
        until(lambda: opened(hook)[-1:] == [None])
        until(lambda: '"reason": "blank"' in listener.payloads("zsl-edge/door/attributes")[-1])

    server = mosquitto()
    listener = stack.enter_context(closing(Listener(server.port)))
    camera = {"source": f"http://{web.place}/mjpeg", "fps": 10, "labels": ["cat", "no cat"], "hold": 0}
    run(
        script,
        cameras={"door": camera | {"multi_label": multi_label}},
        bundle="pretrained",
        mqtt={"host": "127.0.0.1", "port": server.port},
        output="rows.jsonl",
        snapshots="saved",
    )
    assert listener.payloads("zsl-edge/door/state") == ["cat"]
    assert list(map(json.loads, Path("rows.jsonl").read_text().splitlines())) == hook.rows
    outcomes = {
        (row["label"], row["reason"], Path(row["snapshot"]).parent.name)
        for row in hook.rows
        if row["snapshot"]
    }
    assert outcomes == {("cat", None, "cat"), (None, "blank", "(empty)")}


def test_a_region_in_pixels_is_down_while_the_camera_has_another_size(run, show, web, hook, until):
    def script():
        show("cat")
        web.picture = scene("cat", (640, 480))
        until(lambda: len(opened(hook)) == 2)
        show("cat")

    run(script, door={"box": [0, 0, 288, 240]})
    assert opened(hook)[::2] == ["cat", "cat"]
    assert opened(hook)[1].endswith(
        "640 x 480 pixels, so the region would cover another place. Give it as fractions: 0,0,0.9,1"
    )


def test_a_hangup_applies_what_changed_and_leaves_the_rest(run, web, hook, mosquitto, stack, until, notes):
    def reload(edit=lambda _: None):
        site, count = json.loads(Path("site.yaml").read_text()), notes.text.count("eloaded")
        edit(site["cameras"])
        Path("site.yaml").write_text(json.dumps(site))
        os.kill(os.getpid(), signal.SIGHUP)
        until(lambda: notes.text.count("eloaded") > count)

    def expect(name, *states):
        until(lambda: listener.payloads(f"zsl-edge/{name}/state") == list(states))

    def script():
        expect("door", "cat")
        expect("yard", "cat")
        reload(lambda cameras: cameras["yard"].update(fps="many"))
        assert "cameras.yard.fps: this takes" in notes.text
        reload(lambda cameras: cameras.update(porch=cameras.pop("yard") | {"fps": 5}))
        expect("porch", "cat")
        assert not any("yard" in topic for topic in server.retained())
        Path("few/cat/1.png").rename("cat.png")
        Path("few/rocket/1.png").rename("few/cat/1.png")
        Path("cat.png").rename("few/rocket/1.png")
        reload()
        expect("door", "cat", "rocket")
        assert listener.payloads("zsl-edge/door/available").count("online") == 1
        assert len(web.requests) == 3
        reload(lambda cameras: cameras["door"].update(examples="other", hold=60))
        expect("door", "cat", "rocket", "")
        until(
            lambda: (
                not any("door/state" in topic or "door_label_rocket" in topic for topic in server.retained())
            )
        )

    server = mosquitto()
    listener = stack.enter_context(closing(Listener(server.port)))
    for name in ("cat", "wall"):
        Path("other", name).mkdir(parents=True)
        Image.fromarray(scene(name)).save(f"other/{name}/1.png")
    mqtt = {"host": "127.0.0.1", "port": server.port}
    run(script, door={"box": [0, 0, 0.9, 1]}, yard={}, mqtt=mqtt)
    assert opened(hook)[:2] == ["cat", "rocket"]
    assert [row["end"] is None for row in hook.rows if row["source"] == "yard"] == [True, False]
    jpeg = listener.payloads("zsl-edge/door/snapshot")[-1].encode(errors="surrogateescape")
    assert Image.open(io.BytesIO(jpeg)).size == (288, 240)


def test_headers_reach_only_their_own_server_and_are_never_shown(
    run, web, hook, stack, until, notes, tmp_path
):
    front = stack.enter_context(web_server(tmp_path))
    front.moved = {"/door": "/next", "/next": f"http://{web.place}/mjpeg"}
    door = {"source": f"http://{front.place}/door", "headers": {"authorization": "Bearer s3cret"}}
    run(lambda: until(lambda: opened(hook) == ["cat"]), door=door)
    assert front.requests == [("/door", "Bearer s3cret"), ("/next", "Bearer s3cret")]
    assert web.requests == [("/mjpeg", None)]
    assert "s3cret" not in repr([hook.rows, notes.text, read_site(Path("site.yaml"))])


@pytest.mark.parametrize("place", ["", "http://{}/"])
def test_a_recording_is_played_once_and_ends_the_run(place, tiny, run, web, notes, capsys):
    web.takes_ranges = True
    write_clip("clip.mp4", [scene("cat")] * 10)
    camera = {
        "source": f"{place.format(web.place)}clip.mp4",
        "fps": 0,
        "hold": 0,
        "examples": "few",
        "closed_set": True,
    }
    Path("site.yaml").write_text(json.dumps({"bundle": str(tiny.folder), "cameras": {"door": camera}}))
    watching.watch_site(Path("site.yaml"), None)
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(row["source"], row["label"]) for row in rows] == [("door", "cat")] * 2
    assert "door is now: cat." in notes.text


def test_a_recording_that_is_over_has_no_open_event_while_the_others_go_on(run, hook, until):
    write_clip("clip.mp4", [scene("cat")] * 10)

    def ended():
        return [row["label"] for row in hook.rows if row["source"] == "yard" and row["end"]]

    run(lambda: until(lambda: ended() == ["cat"]), yard={"source": "clip.mp4", "fps": 0})


def test_a_camera_that_meets_an_unforeseen_error_connects_again(run, hook, until, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(FreezeCheck, "check", lambda *_: None)
        raise KeyError("s3cret")

    monkeypatch.setattr(FreezeCheck, "check", fail_once)
    run(lambda: until(lambda: opened(hook) == ["it failed with KeyError", "cat"]))
