"""`zsl-edge watch` on eight RTSP cameras, with mediamtx and mosquitto on loopback.

By default: its memory against `classify --events` on the same cameras, and the time from the sending of a
changed frame to the MQTT message with the new state. With --soak: its memory over time, while cameras and the
broker come and go.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from skimage import data

from benchmarks import common

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from mqtt_broker import Listener, Mosquitto
from rtsp_camera import Camera, free_port, rtsp_server

SCENES = {"cat": data.chelsea(), "rocket": data.rocket()}
OTHER_LABELS = ["dog", "bicycle", "truck", "horse", "parcel", "boat", "bird", "train"]  # one for each camera
# Changes fall evenly between the samples, and the clip ends after a whole number of key frames.
RATE, FRAMES_A_SCENE, SCENES_A_CLIP = 15, 39, 10
SCENE_SECONDS = FRAMES_A_SCENE / RATE
FAULT_SECONDS = 10


def write_clip(path: Path, size: tuple[int, int], step: int) -> Path:
    """Each scene pans by `step` pixels a frame."""
    with av.open(path, "w") as file:
        track = file.add_stream("libx264", RATE, {"preset": "ultrafast", "g": str(2 * RATE)})
        track.width, track.height = size
        for scene in itertools.islice(itertools.cycle(SCENES.values()), SCENES_A_CLIP):
            picture = np.asarray(Image.fromarray(scene).resize(size))
            for number in range(FRAMES_A_SCENE):
                file.mux(track.encode(av.VideoFrame.from_ndarray(np.roll(picture, step * number, axis=1))))
        file.mux(track.encode())
    return path


class Web(BaseHTTPRequestHandler):
    """A snapshot camera, and a webhook that fails one period in four."""

    def do_GET(self) -> None:
        scene = list(SCENES.values())[int(time.time() / SCENE_SECONDS / 2) % 2]
        Image.fromarray(scene).save(jpeg := BytesIO(), "JPEG")
        self.reply(200, jpeg.getvalue())

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(200 if time.time() // FAULT_SECONDS % 4 else 503, b"")

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Site:
    def __init__(self, stack: ExitStack, size: tuple[int, int], step: int, fps: float) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.clip = write_clip(self.folder / "clip.mp4", size, step)
        self.broker = stack.enter_context(closing(Mosquitto(self.folder)))
        web = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Web))
        threading.Thread(target=web.serve_forever, daemon=True).start()
        self.web = f"http://127.0.0.1:{web.server_port}"
        stack.enter_context(rtsp_server(port := free_port()))
        self.urls = {name: f"rtsp://127.0.0.1:{port}/{name}" for name in OTHER_LABELS}
        self.cameras = {}
        for name, url in self.urls.items():
            self.cameras[name] = Camera(self.clip, url)
            time.sleep(SCENE_SECONDS / len(self.urls))
        stack.callback(lambda: [camera.close() for camera in self.cameras.values()])
        self.settings = {
            "output": "events.jsonl",
            "snapshots": {"folder": "snapshots", "keep": "2MB"},
            "mqtt": {"host": "127.0.0.1", "port": self.broker.port},
            "webhook": f"{self.web}/hook",
            "cameras": {
                name: {"source": url, "fps": fps, "hold": 0.5 / fps, "labels": [*SCENES, name]}
                for name, url in self.urls.items()
            },
        }

    def watch_arguments(self, file: str = "cameras.yaml") -> list[object]:
        (self.folder / file).write_text(json.dumps(self.settings))
        return ["watch", file]

    @contextmanager
    def running(self, *arguments: object, env: dict[str, str] | None = None) -> Iterator[psutil.Process]:
        """From when it watches."""
        command = [sys.executable, "-m", "zsl_edge", *map(str, arguments)]
        with psutil.Popen(command, cwd=self.folder, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                while not (line := process.stderr.readline()).startswith("Watching"):
                    assert line and not line.startswith("Error"), line
                threading.Thread(target=process.stderr.read, daemon=True).start()
                yield process
            finally:
                process.terminate()
                process.wait()


def megabytes(process: psutil.Process, seconds: float) -> tuple[float, float]:
    """The median resident size over the last half of so many seconds, and the peak since its start."""
    time.sleep(seconds / 2)
    samples = [time.sleep(seconds / 20) or process.memory_info().rss for _ in range(10)]
    status = Path(f"/proc/{process.pid}/status").read_text()
    return np.median(samples) / 1e6, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def compare(site: Site, fps: float, seconds: float) -> None:
    labels = [f"--label={name}" for name in (*SCENES, *OTHER_LABELS)]
    Image.fromarray(SCENES["cat"]).save(site.folder / "cat.jpg")
    common.zsl_edge("classify", site.folder / "cat.jpg", *labels)  # so that both find their labels cached
    options = ["--events", "--fps", fps, "--output", "classify.jsonl"]
    with site.running("classify", *site.urls.values(), *labels, *options) as process:
        classify = megabytes(process, seconds / 4)
    with closing(Listener(site.broker.port)) as listener, site.running(*site.watch_arguments()) as process:
        watch = megabytes(process, seconds)
    common.print_table(
        ["MB", "classify", "watch", "ratio"],
        [
            [name, f"{one:.0f}", f"{other:.0f}", f"{other / one:.2f}"]
            for name, one, other in zip(["resident", "peak"], classify, watch, strict=True)
        ],
    )
    totals, after_frame = [], []
    for name, camera in site.cameras.items():
        states = [message for message in listener.messages if message.topic == f"zsl-edge/{name}/state"]
        rows = (json.loads(payload) for payload in listener.payloads(f"zsl-edge/{name}/event"))
        opened = [row for row in rows if row["end"] is None and not row["error"]]
        for state, row in list(zip(states, opened, strict=False))[1:]:
            if state.payload in SCENES:
                changed = camera.started + list(SCENES).index(state.payload) * SCENE_SECONDS
                totals.append((state.time - changed) % (2 * SCENE_SECONDS))
                after_frame.append(state.time - datetime.fromisoformat(row["captured"]).timestamp() - 1 / fps)
    print(f"\n{len(totals)} changes at {fps:g} frames a second. A new label needs two frames.\n")
    common.print_table(
        ["To the MQTT message, ms", "median", "99%"],
        [
            [name, *(f"{1000 * value:.0f}" for value in np.percentile(times, [50, 99]))]
            for name, times in {"from the change": totals, "from the second frame": after_frame}.items()
        ],
    )


def soak(site: Site, minutes: float) -> None:
    """Every few seconds a camera is unplugged or put back, and now and then the broker is killed."""
    halves = {"top": {"box": [0, 0, 1, 0.6]}, "all": {"box": [0, 0, 1, 1], "multi_label": True}}
    polled = {"source": f"{site.web}/snapshot.jpg", "fps": 0.5, "labels": list(SCENES), "regions": halves}
    site.settings["cameras"]["polled"] = polled

    def table(process: psutil.Process) -> Iterator[list[object]]:
        started, samples, tenths = time.monotonic(), [], 0
        for step in itertools.count():
            name = OTHER_LABELS[step % len(OTHER_LABELS)]
            site.cameras[name].close()
            if kills_broker := step % 3 == 0:
                site.broker.close()
            time.sleep(FAULT_SECONDS / 2)
            site.cameras[name] = Camera(site.clip, site.urls[name])
            if kills_broker:
                site.broker.start()
            samples.append(megabytes(process, FAULT_SECONDS / 2)[0])
            if (elapsed := (time.monotonic() - started) / 60) >= (tenths + 1) * minutes / 10:
                rows = (site.folder / "events.jsonl").read_text()
                counts = rows.count("\n"), rows.count('"status": "error"')
                resident = f"{np.median(samples):.1f}"
                yield [f"{elapsed:.0f}", resident, process.num_threads(), process.num_fds(), *counts]
                samples, tenths = [], tenths + 1
            if elapsed >= minutes:
                return

    with site.running(*site.watch_arguments()) as process:
        common.print_table(["Minutes", "MB", "threads", "files", "rows", "outages"], table(process))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=44)
    parser.add_argument("--fps", type=float, default=2)
    parser.add_argument("--soak", type=float, metavar="MINUTES")
    parser.add_argument("--height", type=int, default=720)
    options = parser.parse_args()
    size = options.height * 8 // 9 * 2, options.height
    with ExitStack() as stack:
        if options.soak:
            soak(Site(stack, size, 0, fps=1), options.soak)
        else:
            compare(Site(stack, size, 4, options.fps), options.fps, options.seconds)


if __name__ == "__main__":
    main()
