"""False changes of the MQTT state, with `watch` at its defaults on snapshot cameras and mosquitto.

Two scenes go from day to dark and back, with a flickering light and a passer-by. The others are the sample
clips as they are. A change is false unless it is the first to report what has just become true.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
from PIL import Image

from benchmarks import common

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from mqtt_broker import Listener, Mosquitto

SECONDS, LONGEST_DELAY, SIZE = 110, 8, (640, 360)
CARS, PEOPLE, BOTTLES = "car-detection.mp4", "one-by-one-person-detection.mp4", "bottle-detection.mp4"
LABELS = {"labels": ["car", "person", "delivery van", "bottle"]}
NO_LABEL = ("unknown", "empty", "other")
ARRIVES, LEAVES, PASSERS_BY = 16, 98, (9, 24, 90)
LIGHT = [28, 48, 62, 82], np.log([1, 0.015, 0.015, 1])


class Scene(NamedTuple):
    settings: dict[str, object]
    jpegs: list[bytes]  # one a second
    truth: list[str | None]


def each_second(clip: Path) -> list[Image.Image]:
    with av.open(clip) as file:
        seconds = groupby(file.decode(video=0), lambda frame: int(frame.time))
        return [next(frames).to_image().resize(SIZE) for _, frames in seconds]


def filmed(picture: Image.Image, second: int, light: float = 1) -> bytes:
    pixels = np.asarray(picture) * light + np.random.default_rng(second).normal(0, 3, (*SIZE[::-1], 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(jpeg := BytesIO(), "JPEG", quality=80)
    return jpeg.getvalue()


def day_and_night(without: Image.Image, with_it: Image.Image, passer_by: Image.Image) -> Iterator[bytes]:
    for second in range(SECONDS):
        picture = (with_it if ARRIVES <= second < LEAVES else without).copy()
        if second in PASSERS_BY or second - 1 in PASSERS_BY:
            picture.paste(passer_by, (SIZE[0] // 5 + 40 * (second % 2), 0))
        flickers = second % 11 == 7 or second % 33 == 8
        yield filmed(picture, second, np.exp(np.interp(second, *LIGHT)) * (0.04 if flickers else 1))


def scenes(videos: Path, folder: Path) -> dict[str, Scene]:
    clips = {name: each_second(videos / name) for name in (CARS, PEOPLE, BOTTLES)}
    cars, people = clips[CARS], clips[PEOPLE]
    for label, seconds in {"free": (0, 1, 3), "taken": (12, 13, 15)}.items():
        (folder / "examples" / label).mkdir(parents=True)
        for second in seconds:
            people[second].save(folder / "examples" / label / f"{second}.jpg")
    film = partial(day_and_night, passer_by=each_second(videos / "book.mkv")[1].crop((140, 0, 500, SIZE[1])))
    there = [ARRIVES <= second < LEAVES for second in range(SECONDS)]
    found = {
        "night, by names": Scene(
            LABELS, list(film(cars[1], cars[6])), ["car" if so else None for so in there]
        ),
        "night, by examples": Scene(
            {"examples": "examples"},
            list(film(people[2], people[14])),
            ["taken" if so else "free" for so in there],
        ),
    }
    truths: dict[str, dict[int, str]] = {
        CARS: {},
        PEOPLE: {},
        BOTTLES: dict.fromkeys(range(SECONDS), "bottle"),
    }
    with (videos / "presence.csv").open(encoding="utf-8") as file:
        for name, label, first, last in list(csv.reader(file))[1:]:
            truths[name] |= dict.fromkeys(range(int(first), int(last) + 1), label)
    for name, pictures in clips.items():
        looped = [second % len(pictures) for second in range(SECONDS)]
        jpegs = [filmed(pictures[place], second) for second, place in enumerate(looped)]
        found[name] = Scene(LABELS, jpegs, list(map(truths[name].get, looped)))
    return found


def cameras(scenes: list[Scene], now: Callable[[], float]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            jpeg = scenes[int(self.path.split("/")[1])].jpegs[min(int(now()), SECONDS - 1)]
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(jpeg), jpeg))

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def judged(truth: list[str | None], changes: list[tuple[float, str]]) -> list[object]:
    starts = [second for second in range(SECONDS) if not second or truth[second] != truth[second - 1]]
    delays: dict[int, float] = {}
    for when, state in changes:
        meant = None if state in NO_LABEL else state
        for start in starts:
            if truth[start] == meant and start not in delays and 0 <= when - start < LONGEST_DELAY:
                delays[start] = when - start
                break
    false, _ = len(changes) - len(delays), delays.pop(0, None)
    slowest = f"{max(delays.values()):.1f}" if delays else "-"
    return [false, f"{false * 3600 / SECONDS:.0f}", f"{len(delays)} of {len(starts) - 1}", slowest]


def measure(found: dict[str, Scene], folder: Path, checkout: Path) -> None:
    started = float("inf")
    paths = os.pathsep.join(str(checkout / part) for part in ("", "runtime", "export"))
    with (
        cameras(list(found.values()), lambda: max(0, time.time() - started)) as web,
        closing(Mosquitto(folder)) as broker,
        closing(Listener(broker.port)) as listener,
    ):
        threading.Thread(target=web.serve_forever, daemon=True).start()
        settings = {
            str(number): {
                "source": f"http://127.0.0.1:{web.server_port}/{number}/snapshot.jpg",
                **one.settings,
            }
            for number, one in enumerate(found.values())
        }
        site = {
            "output": "rows.jsonl",
            "mqtt": {"host": "127.0.0.1", "port": broker.port},
            "cameras": settings,
        }
        (folder / "cameras.yaml").write_text(json.dumps(site))
        command = [sys.executable, "-m", "zsl_edge", "watch", "cameras.yaml"]
        environment = os.environ | {"PYTHONPATH": paths}
        with psutil.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
            assert any(line.startswith("Watching") for line in process.stderr)
            started, cpu = time.time(), sum(process.cpu_times()[:2])
            time.sleep(SECONDS)
            cpu, memory = sum(process.cpu_times()[:2]) - cpu, process.memory_info().rss / 1e6
            process.terminate()
            tallies = process.stderr.readlines()[-len(found) :]
        web.shutdown()
    print(f"\n{checkout}: {cpu:.1f} s of CPU time, {memory:.0f} MB\n{''.join(tallies)}")
    rows = []
    for number, (name, scene) in enumerate(found.items()):
        heard = (one for one in listener.messages if one.topic == f"zsl-edge/{number}/state")
        changes = [(round(one.time - started, 1), one.payload) for one in heard]
        rows.append([name, *judged(scene.truth, changes), ", ".join(f"{when} {to}" for when, to in changes)])
    common.print_table(["Scene", "false", "an hour", "true ones reported", "slowest, s", "changes"], rows)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[2], help="the code to run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(scenes(given.data / "video", Path(folder)), Path(folder), given.checkout.resolve())


if __name__ == "__main__":
    main()
