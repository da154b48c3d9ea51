"""`watch --port` on another thread, while this one is the user."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import httpx2
import numpy as np
import pytest
from PIL import Image

from clips import scene
from garage import DOOR, garage
from mqtt_broker import Listener
from rtsp_camera import free_port
from web_cameras import web_server, write_certificate
from zsl_edge import ZslError
from zsl_edge.cli import watching
from zsl_edge.cli.watch import watch
from zsl_edge.setup_page.trial import lines_for, new_region
from zsl_edge.watch.config import read_site
from zsl_runtime.media.region import Region

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[3] / "docs/guide/set-up-a-camera.md"
OPEN, CLOSED = "open garage door", "closed garage door"


@pytest.fixture
def web(tmp_path, stack):
    server = stack.enter_context(web_server(tmp_path))
    server.frame_seconds = 0.1
    return server


@pytest.fixture
def running(monkeypatch, notes, until):
    """Gives a client of the page, or with no port nothing."""

    @contextmanager
    def run(port=0):
        stop = threading.Event()
        monkeypatch.setattr(watching, "stop_signals", lambda: nullcontext(stop))
        notes.clear()
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(watch, Path("cameras.yaml"), port=port)
            try:
                until(lambda: "Watching" in notes.text or (ended.done() and ended.result()))
                url = re.search(r"page is at (http://[\d.:]+\d)", notes.text)
                with (
                    httpx2.Client(base_url=url[1], timeout=90, trust_env=False)
                    if url
                    else nullcontext() as client
                ):
                    yield client
            finally:
                stop.set()
        ended.result()

    return run


@contextmanager
def opened(browser, client, **device):
    with browser.new_context(**device) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda fault: faults.append(fault))
        page.goto(str(client.base_url))
        yield page
        assert not faults


def corners(page, x, y, width, height):
    stage = page.locator(".stage img")
    stage.wait_for()
    box = stage.bounding_box()
    return [
        (box["x"] + across * box["width"], box["y"] + down * box["height"])
        for across, down in [(x, y), (x + width, y + height)]
    ]


def pictures(folder="taught"):
    return sorted(str(path.parent.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def show(picture):
    Image.fromarray(picture).save("next.jpg", quality=90)
    Path("next.jpg").replace("snapshot.jpg")


def test_the_guide_leads_from_one_file_to_a_sensor(browser, running, web, mosquitto, stack, until):
    broker = mosquitto()
    listener = stack.enter_context(closing(Listener(broker.port)))
    text = re.search(r"```yaml\n(.*?)```", GUIDE.read_text("utf-8"), re.S)[1].replace(
        "192.168.1.21", web.place
    )
    text = (
        text.replace("homeassistant.local", f"127.0.0.1\n  port: {broker.port}") + "    hold: 0\n    fps: 3\n"
    )
    (file := Path("cameras.yaml")).write_text(text)
    clicks = []

    def click(name, within=""):
        clicks.append(name)
        assert f"**{name}**" in GUIDE.read_text("utf-8")
        page.locator(within or ".trial").get_by_role("button", name=name, exact=True).click()

    def becomes(state):
        until(lambda: listener.payloads("zsl-edge/garage/door/state")[-1:] == [state])

    show(garage(is_open=False))
    with running() as client, opened(browser, client) as page:
        start, end = corners(page, *DOOR)
        assert not [one for one in listener.messages if "garage" in one.topic]  # it has no labels yet
        page.mouse.move(*start), page.mouse.down(), page.mouse.move(*end), page.mouse.up()
        page.get_by_label("Name").fill("door")
        page.get_by_label("Labels").fill(f"{OPEN}, {CLOSED}")
        page.keyboard.press("Enter")
        click("Copy the lines")
        assert CLOSED in page.inner_text(".trial .why") and file.read_text() == text
        lines, after = text.splitlines(True), int(re.search(r"line (\d+)", page.inner_text(".lines p"))[1])
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('textarea'), {id: 'editor'}))"
        )
        page.press("#editor", "Control+v")
        pasted = page.input_value("#editor")
        assert f"box: {list(DOOR)}" in pasted
        file.write_text("".join([*lines[:after], pasted, *lines[after:]]))
        click("Reload the file")
        page.locator(".box span", has_text="door: ").wait_for()

        click(CLOSED, ".now")
        page.get_by_text(f"Taught as {CLOSED}.").wait_for()
        before = page.get_attribute(".now", "data-id")
        show(garage(is_open=True))
        page.locator(f".now:not([data-id='{before}'])").wait_for()
        click(OPEN, ".now")
        page.get_by_text(f"Taught as {OPEN}.").wait_for()
        assert len(clicks) == 4 and pictures() == [f"garage/door/{CLOSED}", f"garage/door/{OPEN}"]
        for seed, state in enumerate([CLOSED, OPEN], 1):
            show(garage(state == OPEN, seed=seed))
            becomes(state)
            page.locator(".state", has_text=state).wait_for()
        assert web.place not in page.content()


@pytest.fixture
def site(tiny, web):
    """Writes a file whose camera `door` knows a cat and a rocket by its examples, and sees a cat."""
    for name in ("cat", "rocket"):
        Path("few", name).mkdir(parents=True)
        Image.fromarray(scene(name)).save(f"few/{name}/1.png")
    show(scene("cat"))

    def write(door=(), **cameras):
        camera = {"source": f"http://{web.place}/snapshot.jpg", "fps": 10, "hold": 0, "examples": "few"}
        camera |= {"labels": ["cat", "rocket", "<b>a/b"], "closed_set": True}
        cameras = {name: camera | dict(own) for name, own in {"door": door, **cameras}.items()}
        Path("cameras.yaml").write_text(json.dumps({"bundle": str(tiny.folder), "cameras": cameras}))

    return write


def views(client):
    cameras = client.get("/cameras").raise_for_status().json()
    return {view["name"]: view for camera in cameras for view in camera["views"]}


def teach(client, view, *labels, id=None):
    return client.post(
        "/teach", json={"view": view, "id": id or views(client)[view]["now"], "labels": labels}
    )


def test_a_phone_with_the_token_drags_teaches_and_undoes(browser, running, site, monkeypatch):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium plays a phone")
    monkeypatch.setenv("ZSL_EDGE_TOKEN", "s3cret")
    site()
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with running() as client, opened(browser, client, **phone) as page:
        gets, posts = ("/cameras", "/picture", "/frames", "/frame"), ("/teach", "/try", "/reload")
        assert {reply.status_code for reply in (*map(client.get, gets), *map(client.post, posts))} == {401}
        assert "door" not in client.get("/").text.replace("garage door", "")
        page.get_by_label("Token").fill("s3cret")
        page.keyboard.press("Enter")
        page.locator(".state", has_text="cat").wait_for()

        show(scene("astronaut"))
        page.get_by_role("button", name="Show 1 newer frame").tap()
        page.locator("figure[data-id]").nth(2).wait_for()
        page.locator(".now").get_by_role("button", name="<b>a/b").tap()
        page.get_by_text("Taught as <b>a/b.").wait_for()
        assert len(pictures("few")) == 3 and not Path("taught").exists()
        page.get_by_role("button", name="Undo").tap()
        page.get_by_text("no longer an example").wait_for()
        assert pictures("few") == ["cat", "rocket"] and len(list(Path("few").iterdir())) == 2

        page.locator(".stage").scroll_into_view_if_needed()
        touches = page.context.new_cdp_session(page)
        start, end = ([{"x": x, "y": y}] for x, y in corners(page, 0.2, 0.1, 0.5, 0.7))
        for kind, points in {"touchStart": start, "touchMove": end, "touchEnd": []}.items():
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.get_by_label("Box").wait_for()
        assert page.get_by_label("Box").input_value() == "0.2, 0.1, 0.5, 0.7"
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_lesson_is_one_regions_own_and_outlasts_the_run(running, site, until, notes, web):
    whole = {"box": [0, 0, 1, 1]}
    site({"regions": {"near": whole, "far": whole}})
    show(scene("astronaut"))
    with running() as client:
        until(lambda: views(client)["door/near"]["state"]["value"])
        Path("cameras.yaml").write_text(good := Path("cameras.yaml").read_text() + "\n]")  # being edited
        assert "line 2" in client.post("/reload").json()["detail"]
        first, id = (views(client)["door/near"][key] for key in ("state", "now"))
        other = {"cat": "rocket"}.get(first["value"], "cat")
        for label in ("(none)", other):
            teach(client, "door/near", label, id=id).raise_for_status()
            assert pictures() == [f"door/near/{label}"] and pictures("few") == ["cat", "rocket"]
        until(lambda: views(client)["door/near"]["state"]["value"] == other)
        assert views(client)["door/far"]["state"]["value"] == first["value"]
        assert "ended" not in notes.text
    (path,) = Path("taught").rglob("*.jpg")
    with Image.open(path) as example:
        assert np.abs(np.asarray(example, int) - scene("astronaut", example.size)).mean() < 8
    Path("cameras.yaml").write_text(good.removesuffix("]"))
    shutil.copytree(path.parent, "taught/door/far/a label that is gone")
    with running(port=None):
        until(lambda: f"near is now: {other}" in notes.text and f"far is now: {first['value']}" in notes.text)
    with running() as client:
        assert client.get("/frames?view=door/near").json()[-1]["taught"] == [other]
        teach(client, "door/near", id=id).raise_for_status()
        assert not path.exists()


def test_bad_requests_change_nothing_and_no_address_is_shown(
    running, site, until, stack, tmp_path, monkeypatch
):
    secure = stack.enter_context(web_server(tmp_path, write_certificate(tmp_path)))
    Path("none yet").mkdir()
    site(
        {"examples": "none yet", "multi_label": True, "closed_set": False},
        untrusted={"source": f"https://admin:hunter2@{secure.place}/hunter2.jpg"},
        down={"source": f"rtsp://admin:hunter2@localhost:{free_port()}/hunter2"},
    )
    with running() as client:
        until(lambda: all(view["state"]["error"] or view["now"] for view in views(client).values()))
        assert "certificate" in (shown := client.get("/cameras").text)
        assert not re.search(r"hunter2|admin|127\.0|localhost", shown)
        lesson = {"view": "door", "id": views(client)["door"]["now"], "labels": ["cat"]}
        for headers in (
            {"Origin": "https://pages.example"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "a.example"},
        ):
            assert client.post("/teach", json=lesson, headers=headers).status_code == 403
            assert client.get("/picture?camera=door", headers=headers).status_code == 403
        assert client.get("/teach", params=lesson).status_code == client.get("/reload").status_code == 405
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
        for slip in ({"view": "yard"}, {"id": "../1"}, {"labels": ["../up"]}, {"labels": ["cat", "(none)"]}):
            assert client.post("/teach", json=lesson | slip).status_code == 422
        for content, status in {b"{": 400, b'{"view": 1}': 400, b" " * 2_000_000: 413}.items():
            assert client.post("/teach", content=content).status_code == status
        trial = {"camera": "door", "region": "a", "box": "0,0,1,1", "labels": ["cat"]}
        for slip in ({"camera": "down"}, {"region": "a/b"}, {"box": "0,0,900,9"}, {"labels": ["a"] * 101}):
            assert client.post("/try", json=trial | slip).status_code == 422
        with monkeypatch.context() as patch:
            patch.setattr("zsl_edge.data.examples.MAX_EXAMPLES", 0)
            assert "over the limit" in client.post("/teach", json=lesson).json()["detail"]
        assert not pictures("none yet")
        teach(client, "door", "cat", "rocket").raise_for_status()  # tags share a picture
        assert pictures("none yet") == ["cat", "rocket"]


@pytest.mark.parametrize(
    "camera",
    [
        "\n        source: /dev/video9\n",
        "\n   <<: *usual\n   regions:\n         old:\n          box: [0, 0, 1, 1]\n          labels: [a]\n",
    ],
)
def test_the_lines_fit_into_the_file_however_it_is_indented(camera):
    (file := Path("cameras.yaml")).write_text(
        f"x-usual: &usual {{source: /dev/video9}}\ncameras:\n  yard:{camera}"
    )
    before, labels = read_site(file, is_being_set_up=True), ["no", "007", "a: b", "${HOME}", "#1 [x]", "Tür"]
    text, where = lines_for(before.file, before.cameras[0], new_region("on", "10, 0, 300, 200"), labels)
    lines, after = file.read_text().splitlines(True), int(re.search(r"below line (\d+)", where)[1])
    file.write_text("".join([*lines[:after], text, *lines[after:]]), "utf-8")
    new = read_site(file).views[0]
    assert new.region == Region(10, 0, 300, 200, "on")
    assert [label.name for label in new.options.request().labels] == labels


def test_another_address_needs_the_token(site):
    site()
    with pytest.raises(ZslError, match="Set ZSL_EDGE_TOKEN"):
        watch(Path("cameras.yaml"), port=0, host="0.0.0.0")
