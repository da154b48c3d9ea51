"""Peak memory of `zsl-edge classify` on one JPEG of 200 megapixels, or other photo of 108. Linux only.

python benchmarks/performance/large_photos.py FOLDER    # first writes the photos there, in 3 GB of memory
"""

import os
import subprocess
import sys
from multiprocessing import Process
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from PIL import Image
from skimage import data

JPEG_SIZE, OTHER_SIZE = (16320, 12240), (12000, 9000)
REGIONS = {"whole": [], "400 x 400": ["--region", "5000,5000,400,400"]}


def write_photos(folder):
    """Stored sideways, with an orientation tag where Pillow writes the file."""
    cat = Image.fromarray(data.chelsea()).rotate(90, expand=True)
    exif = Image.Exif()
    exif[274] = 6
    photo = cat.resize(JPEG_SIZE, Image.Resampling.BILINEAR)
    photo.save(folder / "baseline.jpg", exif=exif.tobytes())
    photo.save(folder / "progressive.jpg", exif=exif.tobytes(), progressive=True, subsampling="4:4:4")
    photo = cat.resize(OTHER_SIZE, Image.Resampling.BILINEAR)
    pillow_heif.register_heif_opener(grid_tile_size=512)  # as phones store it
    quick = {"enc_params": {"preset": "ultrafast"}}
    for name, options in {
        "rgb.png": {"compress_level": 1},
        "uncompressed.tif": {},
        "grid.heic": quick,
    }.items():
        photo.save(folder / name, exif=exif.tobytes(), **options)
    deep = np.asarray(photo) * np.uint16(257)
    pillow_heif.encode(
        "RGB;16", OTHER_SIZE, deep.tobytes(), folder / "10_bit.heic", exif=exif.tobytes(), **quick
    )
    tifffile.imwrite(folder / "16_bit.tif", deep, compression="zstd")
    photo.putalpha(Image.linear_gradient("L").resize(OTHER_SIZE))
    photo.save(folder / "alpha.png", exif=exif.tobytes(), compress_level=1)


def peak_megabytes(photo, options):
    command = [
        sys.executable,
        "-m",
        "zsl_edge",
        "classify",
        photo,
        "--label",
        "cat",
        "--no-cache",
        *options,
    ]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return "failed" if status else str(round(usage.ru_maxrss * 1024 / 1e6))


def main():
    folder = Path(sys.argv[1])
    if not folder.exists():
        folder.mkdir()
        writer = Process(target=write_photos, args=[folder])  # a child starts with its parent's peak
        writer.start()
        writer.join()
    print("| MB |", " | ".join(REGIONS), "|\n|---|---|---|")
    for photo in sorted(folder.iterdir()):
        print(
            f"| {photo.name} |",
            " | ".join(peak_megabytes(photo, way) for way in REGIONS.values()),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
