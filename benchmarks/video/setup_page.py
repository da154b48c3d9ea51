"""The page of `zsl-edge watch --port`: what it costs while it is closed, and how soon a click counts.

Runs with and without the page watch the same eight RTSP cameras at the same time, so that the machine's other
work weighs on each alike. With --other, so does the zsl-edge of another checkout.
"""

import argparse
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import av
import numpy as np
from skimage import data

from benchmarks import common
from benchmarks.video.watch import Listener, Site, free_port

CLICKS = 3


def ask(port: int, path: str, body: object = None) -> Any:
    content = json.dumps(body).encode() if body else None
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}", content) as reply:
        return json.load(reply)


def side_by_side(site: Site, seconds: float, other: Path | None) -> list[tuple[float, float]]:
    """Each run's megabytes and CPU seconds. They start together, since one that a later start holds up
    has its frames pile up, and its decoders keep that memory.
    """
    path = os.pathsep.join(f"{other}/{folder}" for folder in ("", "runtime", "export"))
    runs = [([], os.environ | {"PYTHONPATH": path})] if other else []
    runs += [([], None), (["--port", free_port()], None)]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        starts = []
        for number, (options, env) in enumerate(runs):
            site.settings |= {"output": f"{number}.jsonl", "snapshots": f"snapshots{number}"}
            site.settings["mqtt"] |= {"prefix": f"run{number}"}
            running = site.running(*site.watch_arguments(f"{number}.yaml"), *options, env=env)
            starts.append(pool.submit(stack.enter_context, running))
        processes = [start.result() for start in starts]
        time.sleep(seconds / 2)  # while the frames for teaching are gathered
        before = [sum(process.cpu_times()[:2]) for process in processes]
        sizes = [time.sleep(seconds / 20) or [one.memory_info().rss for one in processes] for _ in range(20)]
        used = [sum(one.cpu_times()[:2]) - start for one, start in zip(processes, before, strict=True)]
    return list(zip(np.median(sizes, axis=0) / 1e6, used, strict=True))


def cost(site: Site, seconds: float, rounds: int, other: Path | None) -> None:
    names = [*(["the other checkout"] if other else []), "without --port", "with --port"]
    with site.running(*site.watch_arguments()):  # so that each finds its labels cached
        pass
    figures = np.array([side_by_side(site, seconds, other) for _ in range(rounds)])
    sizes, used = figures.mean(axis=0).T
    common.print_table(
        ["Page closed", "MB", "ratio", "CPU seconds", "ratio", "MB in each round"],
        [
            [
                name,
                f"{size:.0f}",
                f"{size / sizes[0]:.3f}",
                f"{cpu:.2f}",
                f"{cpu / used[0]:.3f}",
                ", ".join(f"{one:.0f}" for one in each),
            ]
            for name, size, cpu, each in zip(names, sizes, used, figures[..., 0].T, strict=True)
        ],
    )


def clicks(site: Site) -> None:
    """A still picture is taught as one label and then as the other, with the default `fps` and `hold`."""
    picture = data.coffee()
    with av.open(site.folder / "still.mp4", "w") as file:
        track = file.add_stream("libx264", 1, {"preset": "ultrafast"}, width=600, height=400)
        for _ in range(600):
            file.mux(track.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(track.encode())
    site.settings["cameras"] = {"door": {"source": "still.mp4", "labels": (labels := ["on", "off"])}}
    site.settings["mqtt"] |= {"prefix": "zsl-edge"}
    port, times = free_port(), []
    with (
        closing(Listener(site.broker.port)) as listener,
        site.running(*site.watch_arguments(), "--port", port),
    ):
        while not (frame := ask(port, "cameras")[0]["views"][0]["now"]):
            time.sleep(0.1)
        for label in labels * CLICKS:
            clicked = time.monotonic()
            ask(port, "teach", {"view": "door", "id": frame, "labels": [label]})
            learnt = time.monotonic()
            while listener.payloads("zsl-edge/door/state")[-1:] != [label]:
                time.sleep(0.01)
            times.append((learnt - clicked, time.monotonic() - clicked))
    common.print_table(
        ["From a click, seconds", "median", "most"],
        [
            [name, f"{statistics.median(column):.2f}", f"{max(column):.2f}"]
            for name, column in zip(
                ["until it is learnt", "to the MQTT state"], zip(*times, strict=True), strict=True
            )
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--fps", type=float, default=0.5)
    parser.add_argument("--still", action="store_true", help="the scenes do not pan")
    parser.add_argument("--other", type=Path, metavar="CHECKOUT")
    parser.add_argument("--no-clicks", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        site = Site(stack, (1280, 720), 0 if options.still else 4, options.fps)
        for camera in site.settings["cameras"].values():
            camera.pop("hold", None)  # the default, which is also all that an older checkout takes
        cost(site, options.seconds, options.rounds, options.other)
        if not options.no_clicks:
            clicks(site)


if __name__ == "__main__":
    main()
