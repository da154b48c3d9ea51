import base64
import json
import os
import re
import resource
import time
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest

from mqtt_broker import Listener
from web_cameras import write_certificate
from zsl_edge.cli.output_file import prepare_growing_file
from zsl_edge.watch import sender, webhook
from zsl_edge.watch.broker import Broker
from zsl_edge.watch.config import read_site
from zsl_edge.watch.row_file import RowFile, encoded, unclosed_events
from zsl_edge.watch.topics import State
from zsl_runtime.pipeline.rows import Candidate, Row, Tag

NOON = "2026-01-02T12:00:00.000+00:00"
ROWS = [Row(source="door", time=number, captured=NOON, status="ok", label="cat") for number in range(6)]


def finish(one):
    one.close()
    return one.join(time.monotonic() + 60)


def test_a_webhook_gets_rows_in_order_and_a_refusal_blocks_nothing(hook, monkeypatch, notes, until):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.3)
    hook.statuses = [503, None, 200, 404, 429]
    posts = webhook.Webhook(f"http://me:p%40ss@{hook.place}/api/s3cret é?a=1")
    posts.start()
    for row in ROWS[:4]:
        posts.put(row)
    until(lambda: len(hook.rows) >= 7)
    assert finish(posts) == 0
    assert [row["time"] for row in hook.rows][:7] == [0, 0, 0, 1, 2, 2, 3]
    assert hook.request == ("/api/s3cret%20%C3%A9?a=1", f"Basic {base64.b64encode(b'me:p@ss').decode()}")
    assert "answers 404" in notes.text
    assert "s3cret" not in notes.text


def test_a_full_queue_drops_its_oldest_rows(hook, monkeypatch, notes):
    monkeypatch.setattr(sender, "MOST_WAITING", 2)
    posts = webhook.Webhook(f"http://{hook.place}")
    for row in ROWS:
        posts.put(row)
    posts.start()
    assert (finish(posts), [row["time"] for row in hook.rows]) == (4, [4, 5])
    assert notes.text.count("the oldest are being dropped") == 1


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_the_file_has_whole_rows_on_a_full_disk_and_all_of_them_later(name, notes, until):
    path, usual = Path(name), resource.getrlimit(resource.RLIMIT_FSIZE)
    lines = [encoded(row, path.suffix) for row in ROWS]
    path.write_bytes(b"")
    (prepare := partial(prepare_growing_file, path))()
    header = path.read_bytes()
    # Large, so that the limit spares other files.
    path.write_bytes(start := header + lines[0] * 50_000 + lines[0][:9])
    file = RowFile(path, prepare)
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


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_events_that_a_kill_left_open_end_when_the_file_was_last_touched(name):
    tags = {"top": (Candidate("-1", 0.5),), "tags": (Tag("-1", 0.5, (0, 0, 1, 1)),), "fit": 0.5}
    left_open = [replace(ROWS[1], label="-1", region="007", **tags), replace(ROWS[2], label=None)]
    others = [replace(ROWS[0], source="yard"), replace(ROWS[0], status="error", error="down", label=None)]
    rows = [ROWS[0], *left_open, *others, replace(ROWS[0], end=1)]
    path = Path(name)
    path.write_bytes(b"".join(encoded(row, path.suffix) for row in rows) + encoded(ROWS[3], path.suffix)[:50])
    os.utime(path, (0, datetime.fromisoformat(NOON).timestamp() + 60))
    assert unclosed_events(path, ["door"]) == [replace(row, end=row.time + 60) for row in left_open]


def start_broker(cameras, **mqtt):
    cameras = {name: {"source": "/dev/video9", "labels": ["cat"], **more} for name, more in cameras.items()}
    Path("cameras.yaml").write_text(json.dumps({"mqtt": {"host": "127.0.0.1", **mqtt}, "cameras": cameras}))
    site = read_site(Path("cameras.yaml"))
    (broker := Broker(site.broker, site.views)).start()
    return broker, site.views


def states(server):
    return {topic: payload for topic, payload in server.retained().items() if topic.startswith("zsl-edge/")}


@pytest.mark.parametrize("persistent", [False, True])
def test_states_are_true_after_the_broker_is_killed(mosquitto, persistent, notes, until, stack):
    server = mosquitto(persistent=persistent)
    listener = Listener(server.port)
    stack.callback(listener.close)
    broker, (door, yard) = start_broker({"door": {}, "yard": {}}, port=server.port)
    for view in (door, yard):
        broker.set_state(view, State(True, ("cat",)))
    until(lambda: "online" in listener.payloads("zsl-edge/yard/available"))
    server.close()
    until(lambda: "Connection refused" in notes.text)
    broker.set_state(door, State(True, ()))
    broker.set_state(yard, State(False, ("cat",)))
    for row in ROWS:
        broker.put((door, row))
    server.start()
    until(lambda: "Sending to the MQTT broker again" in notes.text)
    assert states(server) == {
        "zsl-edge/available": "online",
        "zsl-edge/door/available": "online",
        "zsl-edge/door/state": "unknown",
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
        broker.set_state(view, State(True, ("cat", "dog")))
    until(lambda: sum(topic.endswith("/config") for topic in server.retained()) == 4)
    configs = {topic: json.loads(text) for topic, text in server.retained().items() if "/config" in topic}
    assert all(re.fullmatch(r"homeassistant/sensor/zsl-edge/[\w-]+/config", one, re.ASCII) for one in configs)
    assert len({config["unique_id"] for config in configs.values()}) == 4
    (region,) = (config for config in configs.values() if config["name"] == "b")
    assert [states(server)[one["topic"]] for one in region["availability"]] == ["online", "online"]
    assert (region["availability_mode"], region["device"]["name"]) == ("all", "a")
    assert states(server)[region["state_topic"]] == "cat"
    assert json.loads(states(server)[region["json_attributes_topic"]]) == {"tags": ["cat", "dog"]}

    listener.client.publish("homeassistant/status", "online")
    until(lambda: len(listener.payloads("homeassistant/sensor/zsl-edge/a_b/config")) == 2)
    finish(broker)
    broker, _ = start_broker({"a_b": {}}, port=server.port)
    kept = {"available", "lamp/state", "a_b/state", "a_b/available", "a_b/config"}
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
