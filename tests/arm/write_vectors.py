"""Usage: write_vectors.py BUNDLE OUTPUT.npz. Runs every graph of a `--fast` bundle, as the product does."""

import sys
from pathlib import Path

import numpy as np

from zsl_runtime.backends.cpu import int8_saturates
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import INT8_CHECK_GRAPH, PROBES
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.text import TextEncoder

bundle = Bundle.open(Path(sys.argv[1]))
images, pixels = ImageEncoder(bundle), np.load(bundle.folder / PROBES)["pixels"][0]
np.savez(
    sys.argv[2],
    saturates=bundle.load(INT8_CHECK_GRAPH, int8_saturates),
    exact=images.encode(pixels),
    draft=unit_length(images.checked.backend.draft(pixels[None])[0])[0],
    text=TextEncoder(bundle, bundle.manifest.text).encode_texts(["a red bicycle"])[0],
)
