"""1080p H.264 at 30 frames a second and 6 Mbit/s, made from a smaller real clip."""

import itertools
from pathlib import Path

import av
import numpy as np

RATE, WIDTH, HEIGHT = 30, 1920, 1080
CLIP = "video/car-detection.mp4"
ENCODINGS = {
    "camera: a key frame every 2 s, no B-frames": {"g": "60", "bf": "0"},
    "x264: a key frame every 250, B-frames": {},
}


def write_1080p(data: Path, path: Path, seconds: int, encoding: dict[str, str], blink: bool = False) -> None:
    """Grain stands in for the detail that enlarging leaves out. With `blink`, every other second is black."""
    grain = np.random.default_rng(0).integers(-4, 5, (7, HEIGHT * 3 // 2, WIDTH), np.int16)
    grain[:, HEIGHT:] = 0
    with av.open(data / CLIP) as source, av.open(path, "w") as target:
        track = target.add_stream("libx264", RATE, {"preset": "veryfast", "sc_threshold": "0", **encoding})
        track.width, track.height, track.bit_rate = WIDTH, HEIGHT, 6_000_000
        frames = itertools.islice(itertools.cycle(source.decode(video=0)), seconds * RATE)
        for number, frame in enumerate(frames):
            planes = frame.reformat(WIDTH, HEIGHT).to_ndarray()
            if blink and number // RATE % 2:
                planes[:HEIGHT], planes[HEIGHT:] = 16, 128
            planes = np.clip(planes + grain[number % len(grain)], 0, 255).astype(np.uint8)
            target.mux(track.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        target.mux(track.encode())
