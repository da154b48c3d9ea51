"""Pixels to unit vectors, on a backend that has first reproduced the bundle's probes."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

import numpy as np

from zsl_runtime.backends.choice import choose_backend
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats, Pixels, unit_length
from zsl_runtime.core.errors import BundleError, DeviceError, ImageError
from zsl_runtime.core.parallel import allowed_cores, map_in_order
from zsl_runtime.core.progress import SILENT, Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Two keep a GPU fed, while two more turn its vectors into rows.
_GPU_THREADS = 4
_LONGEST_FILL_SECONDS = 0.1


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
    def __init__(self, bundle: Bundle, device: Device = ON_CPU, progress: Progress = SILENT) -> None:
        self.recipe = image_recipe(bundle)
        self.checked = choose_backend(bundle, device, progress)

    def encode(self, pixels: Pixels) -> Floats:
        """(height, width, 3) to (dimensions,)."""
        return self.encode_all([pixels])[0]

    def encode_all(self, images: Sequence[Pixels]) -> list[Floats]:
        """One run, which on the CPU must be of one image at most."""
        try:
            return list(unit_length(self.checked.backend.run(np.stack(images)))) if images else []
        except DeviceError as error:
            raise DeviceError(f"{self.checked.device} stopped working: {error}.") from error

    def map_batches(
        self,
        work: Callable[[list[Item]], list[Result]],
        items: Iterable[Item],
        needs_model: Callable[[Item], bool] = lambda _: True,
    ) -> Generator[Result, None, None]:
        """Lazily and in order, in batches and on threads that suit the device. `work` calls `encode_all`."""
        threads = _GPU_THREADS if self.checked.gpu else allowed_cores()
        batches = self._batches(items, needs_model)
        with closing(map_in_order(work, batches, threads, lambda own: not needs_model(own[0]))) as results:
            for batch in results:
                yield from batch

    def _batches(self, items: Iterable[Item], needs_model: Callable[[Item], bool]) -> Iterator[list[Item]]:
        """They start small and close early, so that a slow source's rows are not held back.

        An item that needs no model joins an open batch, and else goes alone.
        """
        batch: list[Item] = []
        images, size, opened = 0, 1, time.monotonic()
        for item in items:
            batch.append(item)
            images += needs_model(item)
            if not 0 < images < size or time.monotonic() - opened > _LONGEST_FILL_SECONDS:
                yield batch
                size = min(4 * images, self.checked.backend.batch_size) or size
                batch, images, opened = [], 0, time.monotonic()
        if batch:
            yield batch
