import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import scene, write_clip
from helpers import ZSL_EDGE, run
from mqtt_broker import Listener
from rtsp_camera import MEDIAMTX, NO_SERVER, Camera, free_port, rtsp_server
from web_cameras import web_server
from zsl_edge import ZslError
from zsl_edge.cli.app import app
from zsl_edge.cli.hangups import Hangups
from zsl_edge.cli.inputs import stop_signals
from zsl_edge.cli.watch import watch

pytestmark = pytest.mark.slow

PASSWORD = "p@ss#w"
SITE = """
output: events.jsonl
snapshots: {{folder: snapshots, keep: 5MB}}
mqtt: {{host: 127.0.0.1, port: {broker}, password: '${{PASSWORD}}'}}
webhook: http://{hook}/${{HOOK}}
cameras:
  drive:
    source: rtsp://admin:${{PASSWORD}}@127.0.0.1:{rtsp}/private/hunter2
    fps: 4
    hold: 0.5
    labels: {{007: cat, no: rocket}}
  garage:
    source: http://{web}/snapshot.jpg?key=${{PASSWORD}}
    fps: 4
    hold: 0.5
    labels: [cat, rocket]
    regions:
      left: {{box: [0, 0, 0.5, 1], multi_label: true, fps: 2}}
      right: {{box: [0.5, 0, 0.5, 1], labels: [astronaut, rocket]}}
      outside: {{box: [0, 0, 5000, 10]}}
"""


def show(left, right):
    Image.fromarray(np.hstack([scene(left), scene(right)])).save("next.jpg")
    os.replace("next.jpg", "snapshot.jpg")


def written():
    return [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]


@pytest.mark.skipif(not MEDIAMTX, reason=NO_SERVER)
def test_a_site_through_outages_a_kill_and_a_restart(mosquitto, hook, stack, until, tmp_path):
    server, web = mosquitto(password=PASSWORD), stack.enter_context(web_server(tmp_path))
    stack.enter_context(rtsp_server(rtsp := free_port(), PASSWORD))
    listener = stack.enter_context(closing(Listener(server.port)))
    Path("site.yaml").write_text(
        SITE.format(broker=server.private_port, hook=hook.place, rtsp=rtsp, web=web.place)
    )

    def film(name):
        clip = write_clip(f"{name}.mp4", [scene(name)] * 10, options={"g": "2", "preset": "ultrafast"})
        return stack.enter_context(closing(Camera(clip, f"rtsp://127.0.0.1:{rtsp}/private/hunter2")))

    def start():
        environment = os.environ | {"PASSWORD": PASSWORD, "HOOK": "hook-id"}
        with open("log", "a") as log:
            process = subprocess.Popen([*ZSL_EDGE, "watch", "site.yaml"], env=environment, stderr=log)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def expect(**payloads):
        topics = {f"zsl-edge/{name.replace('_', '/')}": [payload] for name, payload in payloads.items()}
        until(lambda: {topic: listener.payloads(topic)[-1:] for topic in topics} == topics)

    camera, process = film("cat"), start()
    until(lambda: any(row["source"] == "garage" for row in hook.rows))  # its photo is not there yet
    show("cat", "rocket")
    expect(drive_state="007", garage_left_state="cat", garage_right_state="rocket", garage_available="online")
    camera.close()
    show("rocket", "astronaut")
    expect(drive_available="offline", garage_left_state="rocket", garage_right_state="astronaut")
    film("rocket")
    expect(drive_available="online", drive_state="no", garage_outside_available="offline")
    until(lambda: any(row["label"] == "no" for row in written()) and hook.rows == written())

    process.kill()
    expect(available="offline")
    os.remove("snapshot.jpg")
    process = start()
    expect(available="online", drive_available="online", garage_right_available="offline")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    expect(available="offline", drive_available="offline", garage_available="offline")

    rows = written()
    events = [row for row in rows if not row["error"]]
    story = [(row["label"], row["end"] is None) for row in events if row["source"] == "drive"]
    assert story == [(label, is_open) for label in ("007", "no", "no") for is_open in (True, False)]
    assert 2 * sum(row["end"] is None for row in events) == len(events)
    assert all(Path(row["snapshot"]).is_file() for row in events if row["snapshot"])
    assert any(row["snapshot"] for row in events)
    assert sum("outside the picture" in (row["error"] or "") for row in rows) == 1
    heard = [json.loads(message.payload) for message in listener.messages if message.topic.endswith("/event")]
    assert heard[:3] == rows[:3]
    assert heard[-1] == hook.rows[-1] == rows[-1]
    shown = repr([listener.messages, rows, list(tmp_path.rglob("*.jpg")), Path("log").read_text()])
    assert not any(secret in shown for secret in ("ss#w", "ss%23w", "hunter2", "hook-id", "Traceback"))


def test_regions_with_names_and_with_examples_share_each_polled_photo(tmp_path, stack):
    web = stack.enter_context(web_server(tmp_path))
    for label, right in {"closed": "astronaut", "open": "rocket"}.items():
        show("cat", right)
        Path("few", label).mkdir(parents=True)
        shutil.copy("snapshot.jpg", f"few/{label}")
    regions = {
        "left": {"box": [0, 0, 0.5, 1], "labels": ["cat"]},
        "door": {"box": [0.5, 0, 0.5, 1], "examples": "few"},
    }
    camera = {"source": f"http://{web.place}/snapshot.jpg", "fps": 5, "regions": regions}
    Path("site.yaml").write_text(json.dumps({"cameras": {"door": camera}}))
    started = time.monotonic()
    result = CliRunner().invoke(app, ["watch", "site.yaml", "--duration", "2"], catch_exceptions=False)
    assert 2 < len(web.requests) <= 2 + 5 * (time.monotonic() - started)
    rows = map(json.loads, result.stdout.splitlines())
    assert (
        sorted((row["region"], row["label"]) for row in rows)
        == [("door", "open")] * 2 + [("left", "cat")] * 2
    )


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho", None)
    with pytest.raises(ZslError, match=r'Run pip install "\.\[watch]"'):
        watch(Path("site.yaml"))


def test_a_fault_of_the_model_names_keys_of_the_file(tiny):
    camera = "cameras: {door: {source: 'rtsp://127.0.0.1/1', labels: [cat]}}"
    Path("cameras.yaml").write_text(f"bundle: {tiny.folder}\ndevice: cuda\n{camera}")
    result = run("watch", "cameras.yaml", "--duration=1")
    assert result.returncode == 2 and "use `device:` cpu" in result.stderr


def test_the_hangup_of_a_terminal_that_has_closed_ends_the_run(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    with Hangups(), stop_signals() as stop:
        signal.raise_signal(signal.SIGHUP)
        assert not stop.is_set()
        monkeypatch.setattr(os, "isatty", lambda _: False)
        signal.raise_signal(signal.SIGHUP)
        assert stop.is_set()
