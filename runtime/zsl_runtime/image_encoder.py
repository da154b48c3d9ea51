"""Pixels to unit vectors, on a backend that has first reproduced the bundle's probes."""

import numpy as np

from zsl_runtime.arrays import Floats, Pixels, unit_length
from zsl_runtime.backend import Backend, OnnxRuntimeCpu, int8_saturates
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import BundleError, ImageError
from zsl_runtime.manifest import IMAGE_GRAPH, INT8_CHECK_GRAPH, PROBES, ImageRecipe
from zsl_runtime.parallel import map_in_order

_LEAST_PROBE_COSINE = 0.98


def check_finite(image_vector: Floats) -> Floats:
    if not np.isfinite(image_vector).all():
        raise ImageError("the encoder gave a non-finite embedding")
    return image_vector


def image_recipe(bundle: Bundle) -> ImageRecipe:
    """Raises if the bundle cannot read photos."""
    if bundle.manifest.image is None:
        raise BundleError(
            f"The bundle {bundle.folder} was trained on ready-made features (xlsa17), so it has no image "
            "encoder and cannot read photos. Evaluate it on that folder, or train on photos."
        )
    return bundle.manifest.image


class ImageEncoder:
    def __init__(self, bundle: Bundle) -> None:
        self.recipe = image_recipe(bundle)
        widen = bundle.manifest.precision == "int8" and int8_saturates(
            bundle.verified_graph(INT8_CHECK_GRAPH)
        )
        self.backend: Backend = OnnxRuntimeCpu(bundle.verified_graph(IMAGE_GRAPH), widen_int8=widen)
        with np.load(bundle.verified(PROBES)) as probes:
            vectors = np.stack(list(map_in_order(self.encode, probes["pixels"])))
            cosine = (vectors * probes["vectors"]).sum(axis=1).min()
        if not cosine >= _LEAST_PROBE_COSINE:  # NaN fails too
            raise BundleError(
                f"The {bundle.manifest.precision} image encoder does not reproduce its reference outputs "
                f"on this {self.backend.device} (cosine {cosine:.3f}). Export with --precision fp32."
            )

    def encode(self, pixels: Pixels) -> Floats:
        """(height, width, 3) to (dimensions,). One image a run, so no result depends on another image."""
        return unit_length(self.backend.run(pixels[None])[0])
