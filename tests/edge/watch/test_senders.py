import base64
import io
import json
import re
import resource
import signal
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from email.utils import formatdate
from functools import partial
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import numpy as np
import pytest
from PIL import Image

from mqtt_broker import Listener
from web_cameras import write_certificate
from zsl_edge.cli.output_file import prepare_growing_file
from zsl_edge.watch import row_file, sender, webhook
from zsl_edge.watch.broker import Broker
from zsl_edge.watch.config import read_site
from zsl_edge.watch.row_file import RowFile, encoded
from zsl_edge.watch.states import State
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline.rows import Candidate, Row, Tag

NOON = "2026-01-02T12:00:00.000+00:00"
ROWS = [Row(source="door", time=number, captured=NOON, status="ok", label="cat") for number in range(6)]


def finish(one):
    one.close(60)
    return one.join()


def test_a_webhook_gets_rows_in_order_and_a_refusal_blocks_nothing(hook, monkeypatch, notes, until):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.3)
    hook.statuses = [503, None, 200, 404, 429]
    posts = webhook.Webhook(f"http://me:p%40ss@{hook.place}/api/s3cret é?a=1")
    posts.start()
    for row in ROWS[:4]:
        posts.put(row)
    until(lambda: len(hook.rows) >= 7)
    assert finish(posts) == 1
    assert [row["time"] for row in hook.rows][:7] == [0, 0, 0, 1, 2, 2, 3]
    assert hook.request == ("/api/s3cret%20%C3%A9?a=1", f"Basic {base64.b64encode(b'me:p@ss').decode()}")
    assert "answers 404" in notes.text
    assert "s3cret" not in notes.text


def posting(hook, rows):
    posts = webhook.Webhook(f"http://{hook.place}")
    for row in rows:
        posts.put(row)
    posts.start()
    return posts


def test_rows_that_a_webhook_always_fails_on_block_no_others(hook, notes):
    hook.status_of = lambda row: 500 if row["time"] in (1, 2) else 200
    assert finish(posting(hook, [*ROWS, *ROWS[3:] * 3])) == 2
    assert sorted(row["time"] for row in hook.rows if row["time"] not in (1, 2)) == sorted(
        [0, *[3, 4, 5] * 4]
    )
    assert notes.text.count("for one of door it answers 500") == 2


def test_a_webhook_that_takes_only_some_requests_loses_no_row(hook):
    hook.statuses = [503, 503, 503, 200, 503]  # as nginx limits a rate, with no Retry-After
    assert finish(posting(hook, ROWS)) == 0
    assert {row["time"] for row in (hook.rows[3], *hook.rows[5:])} == set(range(6))


@pytest.mark.parametrize("failures", [8, 9])  # it recovers at the first row, or at one that is out of turn
def test_a_webhook_that_fails_on_every_row_for_a_while_loses_none(hook, failures):
    hook.statuses = [500] * failures
    assert finish(posting(hook, ROWS)) == 0
    assert sorted(row["time"] for row in hook.rows[failures:]) == list(range(6))


@pytest.mark.parametrize("is_date", [False, True])
def test_a_webhook_is_left_alone_for_as_long_as_it_asks(hook, is_date):
    soon = int(time.time()) + 2
    hook.statuses, hook.headers = [429], {"Retry-After": formatdate(soon, usegmt=True) if is_date else "1"}
    assert finish(posting(hook, ROWS[:1])) == 0
    assert hook.times[1] >= (soon if is_date else hook.times[0] + 1) - 0.01


def test_a_run_does_not_wait_for_a_webhook_that_asks_for_too_long(hook):
    hook.statuses, hook.headers = [503], {"Retry-After": "9" * 400}
    assert (finish(posting(hook, ROWS)), len(hook.rows)) == (6, 1)


def test_a_full_queue_drops_its_oldest_rows(hook, monkeypatch, notes):
    monkeypatch.setattr(sender, "MOST_WAITING", 2)
    assert (finish(posting(hook, ROWS)), [row["time"] for row in hook.rows]) == (4, [4, 5])
    assert notes.text.count("the oldest are being dropped") == 1


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_the_file_has_whole_rows_on_a_full_disk_and_all_of_them_later(name, notes, until):
    path, usual = Path(name), resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"")
    columns = (prepare := partial(prepare_growing_file, path))()
    lines = [encoded(row, columns) for row in ROWS]
    header = path.read_bytes()
    # Large, so that the limit spares other files.
    path.write_bytes(start := header + lines[0] * 50_000 + lines[0][:9])
    file = RowFile(path, prepare, lambda _: 0)
    file.start()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(start) + len(lines[0]) + 20, usual[1]))
    try:
        for row in ROWS[:5]:
            file.put(row)
        until(lambda: "File too large" in notes.text)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    until(lambda: path.read_bytes() == start + b"\n" + b"".join(lines[:5]))
    path.unlink()
    file.put(ROWS[5])
    assert (finish(file), path.read_bytes()) == (0, header + lines[5])


def test_events_that_a_kill_left_open_end_at_their_last_frame_whatever_became_of_the_file(monkeypatch):
    def row_file_at(time):
        return RowFile(path, partial(prepare_growing_file, path), lambda _: time)

    monkeypatch.setattr(row_file, "HEARTBEAT_SECONDS", 0)
    tags = {"top": (Candidate("-1", 0.5),), "tags": (Tag("-1", 0.5, (0, 0, 1, 1)),), "snapshot": "\udcff.jpg"}
    left_open = [replace(ROWS[1], label="-1", region="007", **tags), replace(ROWS[2], label=None)]
    outage = replace(ROWS[0], status="error", error="down", label=None)
    path = Path("events.csv")
    (killed := row_file_at(22)).start()
    for row in [ROWS[0], *left_open, outage, replace(ROWS[0], end=1)]:
        killed.put(row)
    assert finish(killed) == 0
    path.rename("rotated.csv")

    later = row_file_at(500)
    assert later.left_open == [replace(row, end=22) for row in left_open]
    for row in later.left_open:
        later.put(row)
    later.start()
    assert (finish(later), row_file_at(0).left_open) == (0, [])
    assert path.read_bytes().endswith(
        b"".join(encoded(row, prepare_growing_file(path)) for row in later.left_open)
    )


def test_a_csv_gets_rows_under_the_header_that_it_has():
    header = b"source,time,end,captured,status,label,error,notes\r\n"
    (path := Path("events.csv")).write_bytes(header)
    (file := RowFile(path, partial(prepare_growing_file, path), lambda _: 0)).start()
    file.put(Row(source="door", time=1, end=2, status="ok", label="cat", score=0.5))
    assert (finish(file), path.read_bytes()) == (0, header + b"door,1,2,,ok,cat,,\r\n")


def test_an_open_event_grows_with_its_frames(monkeypatch, until):
    monkeypatch.setattr(row_file, "HEARTBEAT_SECONDS", 0)
    path, frames = Path("events.jsonl"), iter(range(1000))
    (file := RowFile(path, path.touch, lambda _: next(frames))).start()
    file.put(ROWS[0])
    until(lambda: any(row.end for row in RowFile(path, None, None).left_open))
    finish(file)


def start_broker(cameras, **mqtt):
    cameras = {name: {"source": "/dev/video9", "labels": ["cat"], **more} for name, more in cameras.items()}
    Path("cameras.yaml").write_text(json.dumps({"mqtt": {"host": "127.0.0.1", **mqtt}, "cameras": cameras}))
    site = read_site(Path("cameras.yaml"))
    (broker := Broker(site.broker, dict.fromkeys(site.views, ("cat",)))).start()
    return broker, [view.name for view in site.views]


def states(server):
    ours = (one for one in server.retained().items() if one[0].startswith("zsl-edge/"))
    return {topic: payload for topic, payload in ours if not topic.endswith("/attributes")}


@pytest.mark.parametrize("persistent", [False, True])
def test_states_are_true_after_the_broker_is_killed(mosquitto, persistent, notes, until, stack):
    server = mosquitto(persistent=persistent)
    listener = Listener(server.port)
    stack.callback(listener.close)
    broker, (door, yard) = start_broker({"door": {}, "yard": {}}, port=server.port)
    for view in (door, yard):
        broker.set_state(view, State(True, "cat"))
    until(lambda: "online" in listener.payloads("zsl-edge/yard/available"))
    server.close()
    until(lambda: "Connection refused" in notes.text)
    broker.set_state(door, State(True, "empty"))
    broker.set_state(yard, State(False, "cat"))
    for row in ROWS:
        broker.put(row)
    server.start()
    until(lambda: "Sending to the MQTT broker again" in notes.text)
    assert states(server) == {
        "zsl-edge/available": "online",
        "zsl-edge/door/available": "online",
        "zsl-edge/door/state": "empty",
        "zsl-edge/yard/available": "offline",
        "zsl-edge/yard/state": "cat",
    }
    assert (finish(broker), states(server)["zsl-edge/available"]) == (0, "offline")
    if persistent:
        until(lambda: len(listener.payloads("zsl-edge/door/event")) >= len(ROWS))
        assert listener.payloads("zsl-edge/door/event") == [encoded(row).decode().strip() for row in ROWS]


def test_discovery_follows_the_file_and_home_assistants_restarts(mosquitto, until, stack):
    server = mosquitto()
    listener = Listener(server.port)
    stack.callback(listener.close)
    listener.client.publish("zsl-edge/lamp/state", "not ours", retain=True)
    regions = {"regions": {"b": {"box": [0, 0, 1, 1], "multi_label": True}}}
    broker, views = start_broker({"a": regions, "a_b": {}, "門": {}, "庭": {}}, port=server.port)
    for view in views:
        broker.set_state(view, State(True, "cat", ("cat", "dog")))
    until(lambda: sum(topic.endswith("/config") for topic in server.retained()) == 16)
    configs = {topic: json.loads(text) for topic, text in server.retained().items() if "/config" in topic}
    pattern = r"homeassistant/(sensor|binary_sensor|image)/zsl-edge/[\w-]+/config"
    assert all(re.fullmatch(pattern, topic, re.ASCII) for topic in configs)
    assert len({config["unique_id"] for config in configs.values()}) == 16
    (region,) = (config for config in configs.values() if config["name"] == "b")
    assert [states(server)[one["topic"]] for one in region["availability"]] == ["online", "online"]
    assert (region["availability_mode"], region["device"]["name"]) == ("all", "a")
    assert states(server)[region["state_topic"]] == "cat"
    assert json.loads(server.retained()[region["json_attributes_topic"]])["tags"] == ["cat", "dog"]

    listener.client.publish("homeassistant/status", "online")
    until(lambda: len(listener.payloads("homeassistant/sensor/zsl-edge/a_b/config")) == 2)
    finish(broker)
    broker, _ = start_broker({"a_b": {}}, port=server.port)
    kept = {"available", "lamp/state", "a_b/state", "a_b/attributes", "a_b/available", "a_b/config"}
    kept |= {
        topic.partition("zsl-edge/")[2] for topic in configs if configs[topic]["device"]["name"] == "a_b"
    }
    until(lambda: {topic.partition("zsl-edge/")[2] for topic in server.retained()} == kept)
    finish(broker)
    assert not listener.payloads("zsl-edge/a_b/tags")


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, None),
        ({"password": "wrong-s3cret"}, "refuses the connection (Not authorized)"),
        ({"ca": None}, "certificate verify failed"),
        ({"tls": False}, "Check the port and the TLS settings"),
    ],
)
def test_tls_and_a_password(mosquitto, tmp_path, changes, fault, notes, until):
    certificate = write_certificate(tmp_path)
    server = mosquitto(password="s3cret: é", tls=certificate)
    settings = {"password": "s3cret: é", "ca": str(certificate), "certificate": str(certificate)} | changes
    settings = {name: value for name, value in settings.items() if value is not None}
    broker, _ = start_broker({"door": {}}, port=server.private_port, **settings)
    until(lambda: fault in notes.text if fault else states(server).get("zsl-edge/available") == "online")
    finish(broker)
    assert "s3cret" not in notes.text


def test_an_access_list_is_named_and_rows_wait_while_it_denies_everything(mosquitto, tmp_path, notes, until):
    (access := tmp_path / "access").write_text("user zsl-edge\ntopic readwrite other/#\n")
    server = mosquitto(password="s3cret", access=access)
    broker, views = start_broker({"door": {}, "yard": {}}, port=server.private_port, password="s3cret")
    for view in reversed(views):
        broker.put(replace(ROWS[0], source=view))
    until(lambda: "it denies the topic zsl-edge/available (Not authorized)" in notes.text)
    listener = Listener(server.port)
    access.write_text("user zsl-edge\ntopic write zsl-edge/available\ntopic write zsl-edge/door/#\n")
    server.process.send_signal(signal.SIGHUP)
    until(lambda: listener.payloads("zsl-edge/door/event"))
    listener.close()
    assert finish(broker) == 1
    for topic in ("zsl-edge/yard/event", "homeassistant/sensor/zsl-edge/door/config"):
        assert notes.text.count(f"denies the topic {topic}") == 1


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""])
def test_a_broker_without_mqtt_5(mosquitto, refusal, stack, until):
    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(4096):
                target.sendall(data)

    class Older(BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in (first := self.request.recv(4096)):
                return self.request.sendall(refusal)
            with socket.create_connection(("127.0.0.1", server.port)) as link:
                link.sendall(first)
                threading.Thread(target=relay, args=[link, self.request], daemon=True).start()
                return relay(self.request, link)

    server, front = mosquitto(), stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Older))
    threading.Thread(target=front.serve_forever, args=[0.02], daemon=True).start()
    stack.callback(front.shutdown)
    broker, _ = start_broker({"door": {}}, port=front.server_address[1])
    broker.put(ROWS[0])
    assert (finish(broker), states(server)["zsl-edge/available"]) == (0, "offline")


def test_pictures_can_be_turned_off_and_are_shrunk_to_what_the_broker_takes(mosquitto, until):
    server, noise = mosquitto(), np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)

    def picture_after(state, **mqtt):
        broker, _ = start_broker({"door": {}}, port=server.port, **mqtt)
        broker.set_picture("door", Part(Origin("door"), frame=lambda: Image.fromarray(noise)))
        broker.set_state("door", State(True, state))
        until(lambda: states(server).get("zsl-edge/door/state") == state)
        until(lambda: any("/image/" in topic for topic in server.retained()) != bool(mqtt))
        finish(broker)
        return states(server).get("zsl-edge/door/snapshot", "").encode(errors="surrogateescape")

    assert Image.open(io.BytesIO(picture_after("cat"))).size == (640, 360)
    assert not picture_after("empty", pictures=False)  # and the earlier one is taken away
