"""Writes a label file, a few of the freely licensed photos that scikit-image ships, and a clip of them."""

import argparse
from pathlib import Path

import av
from PIL import Image, ImageOps

try:
    from skimage import data
except ModuleNotFoundError:
    raise SystemExit('The photos come with scikit-image. Run pip install ".[demo]" first.') from None

# NASA and SpaceX (public domain); Stefan van der Walt, Rachel Michetti and CC0Textures (CC0).
PHOTOS = ("astronaut", "rocket", "chelsea", "coffee", "brick")
LABELS = ("astronaut", "rocket", "cat", "dog", "cup of coffee")  # none for the bricks
SCENE_SECONDS = {"chelsea": 4, "brick": 2, "rocket": 3, "coffee": 3}
RATE, SIZE = 30, (640, 360)


def write_clip(path: Path) -> None:
    with av.open(path, "w") as clip:
        track = clip.add_stream(
            "libx264", RATE, {"g": str(RATE), "tune": "zerolatency", "preset": "veryfast"}
        )
        track.codec_context.width, track.codec_context.height = SIZE
        for name, seconds in SCENE_SECONDS.items():
            picture = ImageOps.fit(Image.fromarray(getattr(data, name)()), SIZE)
            for _ in range(seconds * RATE):
                clip.mux(track.encode(av.VideoFrame.from_image(picture)))
        clip.mux(track.encode())


def main(folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in PHOTOS:
        Image.fromarray(getattr(data, name)()).save(folder / "images" / f"{name}.jpg", quality=92)
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n", "utf-8")
    write_clip(folder / "clip.mp4")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("demo"))
    main(parser.parse_args().folder)
