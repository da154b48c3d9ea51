"""`zsl-edge serve` on loopback, with its clients on the same cores.

rate: eight clients against a folder, in turns, and whether their rows are equal.
latency: one client's wait against the model's time for the same photo.
overload: ten times as many requests as it can answer.
labels: other clients' waits while one sends 1,000 new labels.
soak: memory under a few requests a second, with new labels, bad input and bursts.
worst: peak memory with a queue full of each format's costliest pictures, beside idle connections.

The server starts under a soft limit of 1,024 open files. Linux only.
"""

import http.client
import io
import itertools
import json
import random
import re
import resource
import secrets
import selectors
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import arguments, imagenet, imagenet_labels, print_table
from benchmarks.performance.costly_pictures import WRITERS, largest
from zsl_edge import Classifier
from zsl_edge.api.bundles import choose_bundle, open_embedder
from zsl_edge.serve import limits
from zsl_runtime.backends.devices import AUTO, Device
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.decode import decode, info_of
from zsl_runtime.pipeline.writers import jsonl_writer

CLIENTS, IDLE_CONNECTIONS, USUAL_FILE_LIMIT = 8, 2_000, 1_024
_BOUNDARY = secrets.token_hex(16)
_HEADERS = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}


class Reply(NamedTuple):
    status: int
    content: bytes
    seconds: float


def form(labels: Sequence[str], images: dict[str, bytes], **options: object) -> bytes:
    texts = [*(("label", label) for label in labels), *options.items()]
    parts = [(f'name="{name}"', str(value).encode()) for name, value in texts]
    parts += [(f'name="image"; filename="{name}"', content) for name, content in images.items()]
    start = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; "
    return b"".join(b"%b\r\n\r\n%b\r\n" % ((start + head).encode(), content) for head, content in parts) + (
        f"--{_BOUNDARY}--\r\n".encode()
    )


class Server:
    def __init__(self, process: psutil.Process, port: int) -> None:
        self.process, self.port, self._kept = process, port, threading.local()

    def post(self, body: bytes, path: str = "/classify", reuse: bool = True) -> Reply:
        """Each thread keeps its connection, as real clients do."""
        if not hasattr(self._kept, "connection"):
            self._kept.connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection, started = self._kept.connection, time.perf_counter()
        with nullcontext() if reuse else closing(connection):
            connection.request("POST", path, body, _HEADERS)
            reply = connection.getresponse()
            content = reply.read()
        return Reply(reply.status, content, time.perf_counter() - started)

    def megabytes(self) -> int:
        return round(self.process.memory_info().rss / 1e6)

    def peak_megabytes(self) -> int:
        """Since it started, as the kernel counts it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6)

    def gauge(self, series: str) -> float:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/metrics")
            return float(connection.getresponse().read().decode().partition(f"\n{series} ")[2].split()[0])

    def queued(self, what: str) -> float:
        return self.gauge(f'zsl_edge_queue_size{{resource="{what}"}}')


@contextmanager
def serving(options: Sequence[str]) -> Iterator[Server]:
    command = [sys.executable, "-m", "zsl_edge", "serve", "--port=0", *options]
    limited = ["sh", "-c", f'ulimit -Sn {USUAL_FILE_LIMIT} && exec "$@"', "sh", *command]
    with subprocess.Popen(limited, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (port := re.search(r"Serving at \S+:(\d+)", said)):
                said += process.stderr.readline() or sys.exit(said)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield Server(psutil.Process(process.pid), int(port[1]))
        finally:
            process.terminate()
            process.wait()


def milliseconds(seconds: Sequence[float]) -> str:
    return "median {:.1f} ms, 99th percentile {:.1f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


def rate(server: Server, paths: list[str], bodies: list[bytes], classifier: Classifier) -> None:
    table = []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for _ in range(4):
            write, started = jsonl_writer(lines := io.StringIO()), time.perf_counter()
            for row in classifier.classify(paths):
                write(row)
            halfway, replies = time.perf_counter(), list(clients.map(server.post, bodies))
            folder, served = len(paths) / (halfway - started), len(paths) / (time.perf_counter() - halfway)
            pairs = zip(replies, lines.getvalue().splitlines(), strict=True)
            equal = sum(json.loads(reply.content) == [json.loads(line)] for reply, line in pairs)
            table.append(
                [f"{folder:.1f}", f"{served:.1f}", f"{served / folder:.0%}", f"{equal}/{len(paths)}"]
            )
    print_table(["folder, images/s", f"{CLIENTS} clients", "share", "equal rows"], table)


def latency(server: Server, paths: list[str], bodies: list[bytes], bundle: str | None) -> None:
    batcher = open_embedder(choose_bundle(bundle), Device.parse(AUTO)).batcher
    recipe = batcher.encoder().recipe
    for body in bodies[:40]:  # until both have loaded the copy of the model that uses all cores
        server.post(body)
        batcher.submit([Part(Origin(None), pixels=decode(paths[0], recipe))], is_alone=True).result()
    decoding, model, waits = [], [], []
    for start in range(0, len(paths), 10):  # in turns, since the machine's speed drifts
        for path in paths[start : start + 10]:
            started, pixels, decoded = time.perf_counter(), decode(path, recipe), time.perf_counter()
            batcher.submit([Part(Origin(None), pixels=pixels)], is_alone=True).result()
            model.append(time.perf_counter() - decoded)
            decoding.append(decoded - started)
        waits += [server.post(body).seconds for body in bodies[start : start + 10]]
    print(f"The model alone: {milliseconds(model)}.\nOne client: {milliseconds(waits)}.")
    print(f"Beyond the model: {milliseconds(np.subtract(waits, model))}.")
    print(f"Of that, decoding: {milliseconds(decoding)}.")


def overload(server: Server, bodies: list[bytes], seconds: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        started, _ = time.perf_counter(), list(clients.map(server.post, bodies))
    capacity, memory, sent = len(bodies) / (time.perf_counter() - started), [server.megabytes()], []
    with ThreadPoolExecutor(500) as clients:
        started = time.perf_counter()
        for number, body in zip(range(round(10 * capacity * seconds)), itertools.cycle(bodies)):
            time.sleep(max(0, started + number / (10 * capacity) - time.perf_counter()))
            sent.append(clients.submit(server.post, body))
            if time.perf_counter() - started > len(memory) * seconds / 10:
                memory.append(server.megabytes())
    replies, took = [reply.result() for reply in sent], time.perf_counter() - started
    print(f"It can answer {capacity:.1f} a second, and was sent {len(sent):,} in {took:.0f} s.")
    for status, count in sorted(Counter(reply.status for reply in replies).items()):
        waits = [reply.seconds for reply in replies if reply.status == status]
        print(f"{status}: {count / took:.1f} a second, {milliseconds(waits)}.")
    print(f"MB before, and then every {seconds / 10:g} s:", *memory, server.megabytes())


def new_labels(known: Sequence[str], count: int) -> list[str]:
    """Real words, in an order that no cache has met."""
    return list({f"{random.choice(known)} near {random.choice(known)} {number}" for number in range(count)})


def labels(server: Server, image: dict[str, bytes], known: list[str], few: list[str]) -> None:
    def waits() -> tuple[float, float]:
        return server.post(form(few, image)).seconds, server.post(form(new_labels(known, 2), image)).seconds

    alone, beside = [waits() for _ in range(10)], []
    with ThreadPoolExecutor(1) as client:
        long = client.submit(server.post, form(new_labels(known, 1000), image))
        while not long.done():
            beside.append(waits())
    print(f"1,000 new labels: {long.result().status} after {long.result().seconds:.1f} s.")
    rows = [
        [
            name,
            *(
                f"{1000 * statistics.median(kind):.0f}, {1000 * max(kind):.0f}"
                for kind in zip(*pairs, strict=True)
            ),
        ]
        for name, pairs in {"alone": alone, "beside them": beside}.items()
    ]
    print_table(["median and longest wait, ms", "known labels", "two new labels"], rows)


def soak(server: Server, photos: list[bytes], known: list[str], minutes: float, per_second: float) -> None:
    def resaved(size: tuple[int, int], kind: str) -> bytes:
        with closing(Image.open(io.BytesIO(photos[0]))) as photo:
            photo.convert("RGB").resize(size).save(file := io.BytesIO(), kind)
        return file.getvalue()

    large, few = [resaved((4000, 3000), "JPEG"), resaved((2000, 1500), "PNG")], known[:10]

    def some(count: int = 1) -> dict[str, bytes]:
        return {secrets.token_hex(8): photo for photo in random.sample(photos, count)}

    kinds = [  # how often, where to, and what
        (55, "/classify", lambda: form(few, some())),
        (8, "/classify", lambda: form(random.sample(few, 3), some(), threshold=random.random())),
        (5, "/classify", lambda: form(few, some(), multi_label=True)),
        (4, "/classify", lambda: form(new_labels(known, 2), some())),
        (3, "/classify", lambda: form(few, {"large": random.choice(large)})),
        (2, "/classify", lambda: form(few, some(4), region="0,0,0.5,1")),
        (3, "/embed", lambda: form([], some(), text=new_labels(known, 1)[0])),
        (10, "/classify", lambda: form(few, {"cut": random.choice(photos)[:3000], "text": b"no photo"})),
        (5, "/classify", lambda: form(few, some(), **{secrets.token_hex(4): 1})),
        (4, "/classify", lambda: form(few, some())[:-5000]),
        (1, "/classify", lambda: bytes(65_000_000)),
    ]
    statuses, started = Counter(), time.monotonic()
    print("| minute | MB | threads | open files | replies so far |\n" + "| --- " * 5 + "|")
    for minute in range(1, round(minutes) + 1):
        with ThreadPoolExecutor(100) as clients:
            burst = 100 if minute % 5 == 1 else 0
            sent = [clients.submit(server.post, form(few, some()), reuse=False) for _ in range(burst)]
            while time.monotonic() - started < 60 * minute:
                ((_, path, body),) = random.choices(kinds, [kind[0] for kind in kinds])
                sent.append(clients.submit(lambda path=path, body=body: server.post(body(), path, False)))
                time.sleep(random.expovariate(per_second))
        statuses.update(
            type(one.exception()).__name__ if one.exception() else one.result().status for one in sent
        )
        counts = server.megabytes(), server.process.num_threads(), server.process.num_fds()
        print("|", " | ".join(map(str, [minute, *counts, dict(statuses)])), "|", flush=True)


def flood(server: Server, pictures: dict[str, bytes], few: list[str]) -> list[object]:
    """Fills the queue's places with the pictures, and its bytes with padding. Leaves after a few replies."""
    count, most_bytes = limits.QUEUED_REQUESTS, 0
    sizes = [limits.REQUEST_BYTES] + [(limits.QUEUED_BYTES - limits.REQUEST_BYTES) // (count - 1)] * (
        count - 1
    )
    with ExitStack() as stack:
        outcomes, waiting = Counter(), stack.enter_context(selectors.DefaultSelector())
        for size, (name, picture) in zip(sizes, itertools.cycle(pictures.items())):
            connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", server.port)))
            padding = bytes(max(0, size - len(picture) - 5_000))
            connection.request("POST", "/classify", form(few, {name: picture, "padding": padding}), _HEADERS)
            waiting.register(connection.sock, selectors.EVENT_READ, connection)
        while outcomes["classified"] < max(3, len(pictures)) and waiting.get_map():
            most_bytes = max(most_bytes, server.queued("bytes"))
            for ready, _ in waiting.select(0.1):
                reply = waiting.unregister(ready.fileobj).data.getresponse()
                fault = json.load(reply)[0]["error"] if reply.status == 200 else reply.status
                outcomes[fault or "classified"] += 1
    while server.queued("requests"):
        time.sleep(0.1)
    return [round(most_bytes / 1e6), dict(outcomes), server.peak_megabytes(), server.megabytes()]


def worst(server: Server, body: bytes, few: list[str], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, write in WRITERS.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(largest(write, limits.DECODING_BYTES))
    pictures = {name: (folder / name).read_bytes() for name in WRITERS}
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as idle:
        print(f"Before: {server.megabytes()} MB, and a peak of {server.peak_megabytes()}.")
        for _ in range(IDLE_CONNECTIONS):
            idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        status, files = server.post(body, reuse=False).status, server.gauge("process_open_fds")
        print(f"Beside the idle connections: {status}, {files:.0f} open files, {server.megabytes()} MB.")
        print(
            "| picture | megapixels | MB queued | replies | peak MB so far | MB after |\n"
            + "| --- " * 6
            + "|"
        )
        for name, chosen in {**{name: {name: pictures[name]} for name in pictures}, "all": pictures}.items():
            megapixels = round(np.prod(info_of(pictures[name]).size) / 1e6) if name in pictures else ""
            print("|", " | ".join(map(str, [name, megapixels, *flood(server, chosen, few)])), "|", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "parts", nargs="+", choices=["rate", "latency", "overload", "labels", "soak", "worst"]
    )
    parser.add_argument("--photos", type=int, default=150)
    parser.add_argument("--seconds", type=int, default=30, help="of the overload")
    parser.add_argument("--minutes", type=int, default=30, help="of the soak")
    parser.add_argument("--per-second", type=float, default=2, help="requests of the soak")
    parser.add_argument("--pictures", type=Path, default="costly-pictures", help="where worst keeps its own")
    parser.add_argument("--bundle")
    parser.add_argument("--fast", action="store_true", help="latency is still against the exact model")
    given = parser.parse_args()
    options = [f"--bundle={given.bundle}"] * bool(given.bundle) + ["--fast"] * given.fast
    paths, known = imagenet(given.data).paths[: given.photos], imagenet_labels(given.data)
    few, photos = known[::100], {path: Path(path).read_bytes() for path in paths}
    bodies = [form(few, {path: photo}) for path, photo in photos.items()]
    with serving(options) as server:
        assert server.post(bodies[0], reuse=False).status == 200
        if "rate" in given.parts:
            rate(server, paths, bodies, Classifier(few, bundle=given.bundle, fast=given.fast, cache=False))
        if "latency" in given.parts:
            latency(server, paths, bodies, given.bundle)
        if "overload" in given.parts:
            overload(server, bodies, given.seconds)
        if "labels" in given.parts:
            labels(server, {"photo": photos[paths[0]]}, known, few)
        if "soak" in given.parts:
            soak(server, list(photos.values()), known, given.minutes, given.per_second)
        if "worst" in given.parts:
            worst(server, bodies[0], few, given.pictures)


if __name__ == "__main__":
    main()
