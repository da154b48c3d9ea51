"""Pixels to unit vectors, on a backend that has first reproduced the bundle's probes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from zsl_runtime.backends.choice import WithDraft, choose_backend, on_cpu
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats, Pixels, unit_length
from zsl_runtime.core.errors import BundleError, DeviceError
from zsl_runtime.encoders.drafts import DraftBudget, DraftCheck, are_sure
from zsl_runtime.encoders.part import Part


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
        vector: Floats = self.encode_all([pixels])[0]
        return vector

    def encode_all(self, images: Sequence[Pixels]) -> Floats:
        """One batch, which on the CPU must be of one image."""
        with self._naming_the_device():
            return unit_length(self.checked.backend.run(images))

    def encode_parts(
        self, parts: Sequence[Part], checks: Sequence[DraftCheck | None], budget: DraftBudget
    ) -> None:
        """Gives each part its vector, unless that is not finite. A draft that passes its check stands."""
        backend, images = self.checked.backend, [part.pixels for part in parts if part.pixels is not None]
        given = list(filter(None, checks))
        # A batch with room in it shows a GPU with time to spare, on which a second run only adds to the wait.
        if not (
            isinstance(backend, WithDraft) and len(given) == backend.batch_size and budget.allows(len(parts))
        ):
            _give(parts, self.encode_all(images))
            return
        with self._naming_the_device():
            drafts, exact = backend.draft(np.array(images))
            _give(parts, unit_length(drafts))
            budget.record(sure := are_sure(parts, given), shares_a_stem=bool(backend.stem))
            for part, stands in zip(parts, sure.tolist(), strict=True):
                part.is_draft, part.ran_twice = stands, not stands
            if not sure.all():
                _give([part for part in parts if part.ran_twice], unit_length(exact(~sure)))

    @contextmanager
    def _naming_the_device(self) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            raise DeviceError(f"{self.checked.device} stopped working: {error}.") from error


def _give(parts: Sequence[Part], outputs: Floats) -> None:
    are_finite = np.isfinite(outputs.reshape(len(outputs), -1).sum(axis=1))
    for part, output, is_finite in zip(parts, outputs, are_finite, strict=True):
        part.take_output(output if is_finite else np.zeros(0, np.float32))
