"""Pixels to unit vectors, on a backend that has first reproduced the bundle's probes."""

from collections.abc import Sequence

import numpy as np

from zsl_runtime.backends.choice import choose_backend
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats, Pixels, unit_length
from zsl_runtime.core.errors import BundleError, DeviceError


def image_recipe(bundle: Bundle) -> ImageRecipe:
    """Raises if the bundle cannot read photos."""
    if bundle.manifest.image is None:
        raise BundleError(
            f"The bundle {bundle.folder} was trained on ready-made features (xlsa17), so it has no image "
            "encoder and cannot read photos. Evaluate it on that folder, or train on photos."
        )
    return bundle.manifest.image


class ImageEncoder:
    def __init__(self, bundle: Bundle, device: Device = ON_CPU) -> None:
        self.recipe = image_recipe(bundle)
        self.checked = choose_backend(bundle, device)

    def encode(self, pixels: Pixels) -> Floats:
        """(height, width, 3) to (dimensions,), or with windows to (1 + windows, dimensions)."""
        return self.encode_all([pixels])[0]

    def encode_all(self, images: Sequence[Pixels]) -> list[Floats]:
        """One run, which on the CPU must be of one image at most."""
        try:
            return list(unit_length(self.checked.backend.run(np.stack(images)))) if images else []
        except DeviceError as error:
            raise DeviceError(f"{self.checked.device} stopped working: {error}.") from error
