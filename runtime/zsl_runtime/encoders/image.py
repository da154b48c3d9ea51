"""Pixels to unit vectors, on a backend that has first reproduced the bundle's probes."""

from collections.abc import Callable, Sequence

import numpy as np

from zsl_runtime.backends.choice import choose_backend, on_cpu
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.backends.draft import WithDraft
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats, Pixels, unit_length
from zsl_runtime.core.errors import BundleError, DeviceError

IsSure = Callable[[Floats], bool]  # of an image's draft


def image_recipe(bundle: Bundle) -> ImageRecipe:
    """Raises if the bundle cannot read photos."""
    if bundle.manifest.image is None:
        raise BundleError(
            f"The bundle {bundle.folder} was trained on ready-made features (xlsa17), so it has no image "
            "encoder and cannot read photos. Evaluate it on that folder, or train on photos."
        )
    return bundle.manifest.image


class ImageEncoder:
    def __init__(self, bundle: Bundle, device: Device = ON_CPU, threads: int = 1) -> None:
        """`threads` share each run on a CPU. That changes no bit of its result."""
        self.recipe = image_recipe(bundle)
        self.checked = choose_backend(bundle, device) if threads == 1 else on_cpu(bundle, threads=threads)

    def encode(self, pixels: Pixels) -> Floats:
        """(height, width, 3) to (dimensions,), or with windows to (1 + windows, dimensions)."""
        return self.encode_all([pixels])[0]

    def encode_all(self, images: Sequence[Pixels], checks: Sequence[IsSure | None] = ()) -> list[Floats]:
        """One batch, which on the CPU must be of one image at most. A draft that passes its check stands."""
        if not images:
            return []
        try:
            backend, batch = self.checked.backend, np.stack(images)
            if not (isinstance(backend, WithDraft) and any(checks)):
                return list(unit_length(backend.run(batch)))
            drafts, exact = backend.draft(batch)
            vectors = unit_length(drafts)
            close = np.array([not (check and check(row)) for check, row in zip(checks, vectors, strict=True)])
            if close.any():
                vectors = vectors.copy()  # the checks may have kept their drafts
                vectors[close] = unit_length(exact(close))
            return list(vectors)
        except DeviceError as error:
            raise DeviceError(f"{self.checked.device} stopped working: {error}.") from error
