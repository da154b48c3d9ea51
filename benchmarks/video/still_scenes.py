"""What a fixed camera costs while nothing moves, and what reusing results misses. Linux only.

file, rtsp, snapshot: the CPU time of a row, for a photo with noise and a ticking clock, beside another
checkout's or else beside --no-reuse. All threads count, once the model is loaded and a camera has given
five rows.
animals: how many small things are noticed, through H.264. events: the sample clips, with and without reuse.
"""

import io
import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw

from benchmarks import common
from zsl_edge import Classifier
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.media.video.changes import ChangeDetector
from zsl_runtime.media.video.files import read_video
from zsl_runtime.media.video.pictures import decode_frame

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "scripts"))

from rtsp_camera import Camera, free_port, rtsp_server  # noqa: E402

NOISE, LOOP_SECONDS, FILE_FRAMES = 4, 20, 100
CLIPS = {
    "car-detection.mp4": "car",
    "one-by-one-person-detection.mp4": "person",
    "bottle-detection.mp4": "bottle",
    "book.mkv": "person",
    "iphone_rotated.mov": "person",
}
# Run in a process of its own, under either checkout. Its arguments are a source, a rate and keywords.
MEASURE = """
import json, sys, time
from zsl_edge import Classifier
source, fps, options = sys.argv[1], float(sys.argv[2]), json.loads(sys.argv[3])
classifier = Classifier(["car", "person"], bundle="pretrained", cache=False)
rows = classifier.classify(source, fps=fps, **options)
if source.endswith(".jpg"):  # only `watch` polls, and it cannot encode every frame
    from zsl_edge.api.encoder import Encoder, embedder_of
    from zsl_runtime.pipeline.live import Feed, RunOptions, Stats, View, watch
    view = View(Feed(source, source, polls=True), None, fps, options.pop("reuse", True))
    embedder = embedder_of(Encoder("pretrained", cache=False))
    rows = filter(None, watch(embedder, [view], RunOptions(**options), Stats()))
used = [time.process_time(), *(time.process_time() for _ in rows)][5 if "duration" in options else 0 :]
print(1000 * (used[-1] - used[0]) / (len(used) - 1))
"""


class Stream(NamedTuple):
    size: tuple[int, int]
    rate: int
    key_seconds: int
    kbits: int

    def __str__(self) -> str:
        return (
            f"{self.size[1]}p{self.rate}, {self.kbits / 1000:g} Mbit/s, key frames {self.key_seconds} s apart"
        )


STREAMS = {
    "360p": Stream((640, 360), 15, 2, 500),
    "1080p-1s": Stream((1920, 1080), 30, 1, 4000),
    "1080p-2s": Stream((1920, 1080), 30, 2, 4000),
}


def stamped(photo: Image.Image, second: int) -> Image.Image:
    picture, text = photo.copy(), f"2031-05-04 12:00:{second:02}"
    height = photo.height // 27
    ImageDraw.Draw(picture).text(
        (height, height), text, "white", font_size=height, stroke_width=height // 12, stroke_fill="black"
    )
    return picture


def write_clip(path: Path, seconds: Sequence[Image.Image], stream: Stream) -> None:
    """Each picture lasts a second, with new noise in each frame."""
    random, (width, height) = np.random.default_rng(0), stream.size
    grain = (NOISE * random.standard_normal(2 * width * height, np.float32)).round().astype(np.int16)
    limits = dict.fromkeys(("b", "maxrate", "bufsize"), f"{stream.kbits}k")
    options = {
        "preset": "veryfast",
        "bf": "0",
        "sc_threshold": "0",
        "g": str(stream.rate * stream.key_seconds),
    }
    with av.open(path, "w") as file:
        track = file.add_stream("libx264", stream.rate, options | limits, width=width, height=height)
        for picture in seconds:
            planes = av.VideoFrame.from_image(picture).reformat(format="yuv420p").to_ndarray()
            for start in random.integers(len(grain) - planes.size, size=stream.rate):
                noisy = (planes + grain[start : start + planes.size].reshape(planes.shape)).clip(0, 255)
                file.mux(track.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8), "yuv420p")))
        file.mux(track.encode())


def repeated(clip: Path, seconds: float) -> Path:
    with av.open(path := clip.with_name("long.mp4"), "w") as file:
        for lap in range(int(np.ceil(seconds / LOOP_SECONDS))):
            with av.open(clip) as source:
                track = file.streams[0] if lap else file.add_stream_from_template(source.streams[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts = packet.dts = packet.pts + round(lap * LOOP_SECONDS / packet.time_base)
                    packet.stream = track
                    file.mux(packet)
    return path


@contextmanager
def snapshot_camera(photo: Image.Image) -> Iterator[str]:
    photos, random = [], np.random.default_rng(0)
    for second in range(LOOP_SECONDS):
        pixels = np.asarray(stamped(photo, second))
        noisy = (pixels + NOISE * random.standard_normal(pixels.shape, np.float32)).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
        photos.append(file.getvalue())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            content = photos[int(time.time()) % len(photos)]
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/snapshot.jpg"
        server.shutdown()


def cpu_a_row(checkout: Path, source: object, fps: float, **options: object) -> float:
    """In milliseconds."""
    path = os.pathsep.join(str(checkout / part) for part in ("", "export", "runtime"))
    command = [sys.executable, "-c", MEASURE, str(source), str(fps), json.dumps(options)]
    return float(subprocess.check_output(command, cwd=checkout, env=os.environ | {"PYTHONPATH": path}))


def costs(photo: Path, scratch: Path, before: Path | None, seconds: int, parts: str) -> Iterator[list[str]]:
    def compared(name: str, source: object, fps: float, **options: object) -> list[str]:
        checkout, off = (before, {}) if before and "snapshot" not in name else (ROOT, {"reuse": False})
        with ThreadPoolExecutor() as pool:
            baseline = pool.submit(cpu_a_row, checkout, source, fps, **options, **off)
            now, was = cpu_a_row(ROOT, source, fps, **options), baseline.result()
        return [name, str(fps), f"{was:.1f}", f"{now:.1f}", f"{now / was:.2f}"]

    for name, stream in STREAMS.items():
        picture = Image.open(photo).convert("RGB").resize(stream.size)
        if not (clip := scratch / f"{name}.mp4").exists():
            write_clip(clip, [stamped(picture, second) for second in range(LOOP_SECONDS)], stream)
        for kind, fps in itertools.product(("file", "rtsp", "snapshot"), (1, 5)):
            if not re.search(parts, f"{kind} {name} {fps}"):
                continue
            if kind == "file":
                yield compared(f"file, {stream}", repeated(clip, FILE_FRAMES / fps), fps)
            elif kind == "rtsp":
                url = f"rtsp://127.0.0.1:{(port := free_port())}/camera"
                with rtsp_server(port), closing(Camera(clip, url)):
                    yield compared(f"RTSP, {stream}", url, fps, duration=seconds)
            elif fps == 1 and stream.key_seconds > 1:
                with snapshot_camera(picture) as url:
                    yield compared(f"snapshot URL, {stream.size[1]}p", url, fps, duration=seconds)


def animals(photos: Sequence[str], scratch: Path) -> Iterator[list[str]]:
    """Ovals come and go. Their sizes are at the encoder's scale."""
    brighter, redder = np.array([1, 1, 1]), np.array([1, -0.51, 0])
    kinds = [(2, 40, brighter), (3, 20, brighter), (4, 10, brighter), (8, 6, brighter), (6, 20, redder)]
    stream, random = Stream((672, 448), 2, 1, 400), np.random.default_rng(0)
    recipe = image_recipe(common.pretrained())
    for light, gain in {"day": 0.8, "night": 0.15}.items():
        changes = []
        for path in photos:
            empty = Image.open(path).convert("RGB").resize(stream.size).point(lambda level: level * gain + 10)  # noqa: B023
            seconds = [empty] * 4
            for side, levels, colour in kinds:
                x, y = random.integers(224 - side, size=2)
                ImageDraw.Draw(mask := Image.new("1", stream.size)).ellipse(
                    (3 * x, 2 * y, 3 * (x + side) - 1, 2 * (y + side) - 1), 1
                )
                visited = np.asarray(empty) + np.asarray(mask)[..., None] * levels * colour
                seconds += [Image.fromarray(visited.clip(0, 255).astype(np.uint8)), empty, empty]
            write_clip(clip := scratch / "animals.mp4", seconds, stream)
            detector, frames = ChangeDetector(), itertools.islice(read_video(str(clip), 1), len(seconds))
            changes.append(
                [
                    detector.has_changed(
                        decode_frame(frame.content, recipe, [None]).parts[0], frame.origin.time
                    )
                    for frame in frames
                ]
            )
        noticed, needless = np.array(changes)[:, 4::3].sum(axis=0), np.array(changes)[:, 3::3]
        for (side, levels, colour), count in zip(kinds, noticed, strict=True):
            kind = "brighter" if colour is brighter else "redder, but as bright"
            yield [light, f"{side} pixels across, {levels} levels {kind}", f"{count} of {len(photos)}"]
        yield [light, "nothing", f"{needless.sum()} of {needless.size}"]


def events(data: Path, rates: Sequence[float]) -> Iterator[list[str]]:
    for (name, label), fps in itertools.product(CLIPS.items(), rates):
        classifier, clip = Classifier([label], bundle="pretrained", cache=False), data / "video" / name
        reusing, encoding = (
            list(classifier.classify(clip, fps=fps, events=True, reuse=on)) for on in (True, False)
        )
        is_same = [event.label for event in reusing] == [event.label for event in encoding]
        shifts = [abs(one.time - other.time) * fps for one, other in zip(reusing, encoding, strict=False)]
        share = f"{2 * classifier.reused / classifier.classified:.0%}"
        yield [
            name,
            str(fps),
            share,
            f"{len(reusing)} / {len(encoding)}",
            f"{max(shifts):.1f}" if is_same else "-",
        ]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("scratch", type=Path, help="it keeps the clips that are made")
    parser.add_argument("--before", type=Path, help="another checkout")
    parser.add_argument("--seconds", type=int, default=35, help="for which each camera is watched")
    parser.add_argument("--parts", default="", help='a pattern, such as "file 360p|rtsp .* 5|animals|events"')
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    photos, scratch = common.imagenet(options.data).paths, options.scratch.resolve()
    rows = costs(Path(photos[400]), scratch, options.before, options.seconds, options.parts)
    common.print_table(["Source", "--fps", "CPU ms a row, before", "with reuse", "share"], rows)
    if re.search(options.parts, "animals"):
        common.print_table(["Light", "What comes", "encoded"], animals(photos[::25], scratch))
    if re.search(options.parts, "events"):
        header = ["Clip", "--fps", "reused", "events with / without", "largest shift, in frames"]
        common.print_table(header, events(options.data, (1, 2)))


if __name__ == "__main__":
    main()
