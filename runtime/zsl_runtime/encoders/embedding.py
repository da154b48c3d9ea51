"""Images to vectors, through the cache that `classify`, examples, training and evaluation share."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.backends.devices import CPU, GPU_BACKENDS, ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import IMAGE_GRAPH, weights_of
from zsl_runtime.cache.file_content import FileVersion, digest_of, read_if_small
from zsl_runtime.cache.vectors import IMAGES, VectorCache
from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import Progress
from zsl_runtime.encoders.image import ImageEncoder, check_finite, image_recipe
from zsl_runtime.media.decode import DECODING_VERSION, MAX_PIXELS, decode
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Embedded

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_PHOTO_BYTES = 8 * MAX_PIXELS  # a larger file is most likely none, and is not read to its end


@dataclass(frozen=True)
class Decoded:
    """An image that the model has yet to see."""

    source: str | None
    time: float | None
    captured: str | None
    pixels: Pixels
    key: str | None  # in the cache, if it is to be kept


class Embedder:
    """`prepare` gives an image's vector if the cache has it, and else its pixels, which `embed` takes."""

    def __init__(
        self,
        bundle: Bundle,
        device: Device,
        progress: Progress,
        use_cache: bool = True,
        load_late: Callable[[], ImageEncoder] | None = None,
    ) -> None:
        """`load_late` puts off loading a CPU's model until an image needs it."""
        self.recipe = image_recipe(bundle)
        graphs = (bundle.manifest.files.get(name) for name in (IMAGE_GRAPH, weights_of(IMAGE_GRAPH)))
        identity: list[object] = [DECODING_VERSION, self.recipe, *graphs]
        self._load = load_late or partial(ImageEncoder, bundle, device, progress)
        self.loaded: ImageEncoder | None = None
        if bundle.manifest.target != CPU or device.kind in GPU_BACKENDS:
            # Only the probes show what will run, and how exactly.
            self.loaded = ImageEncoder(bundle, device, progress)
            identity.append(str(self.loaded.checked))
        elif not load_late:
            self.encoder()
        self.cache = VectorCache(IMAGES, identity, progress) if use_cache else None

    def encoder(self) -> ImageEncoder:
        if self.loaded is None:
            self.loaded = self._load()
        return self.loaded

    def prepare(
        self, source: str | None, content: str | Image.Image | NDArray[Any], region: Region | None = None
    ) -> Embedded | Decoded:
        """Only files are cached: an image in memory may well be a camera's. Raises `ImageError`."""
        if not (self.cache and isinstance(content, str)):
            return Decoded(source, None, None, decode(content, self.recipe, region), None)
        held = read_if_small(content)
        version = None if held else FileVersion.of(content, _LARGEST_PHOTO_BYTES)
        digest = digest_of(held) if held else version.digest if version else None
        key = f"{digest} {region}" if digest and region else digest
        if key and (vector := self.cache.get(key)) is not None:
            return Embedded(source, None, None, vector)
        pixels = decode(held or content, self.recipe, region)
        has_changed = version and version != FileVersion.of(content)
        return Decoded(source, None, None, pixels, None if has_changed else key)

    def embed(self, batch: Sequence[Decoded | Item]) -> list[Embedded | Item]:
        """One run of the model. Other items pass through."""
        images = [item.pixels for item in batch if isinstance(item, Decoded)]
        vectors = iter(self.encoder().encode_all(images) if images else [])
        return [self._kept(item, next(vectors)) if isinstance(item, Decoded) else item for item in batch]

    def map_batches(
        self, work: Callable[[list[Item]], list[Result]], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """As `ImageEncoder.map_batches`, with `work` calling `embed`."""
        remaining, first_miss = iter(items), []

        def until_a_miss() -> Iterator[Item]:
            for item in remaining:
                if isinstance(item, Decoded):
                    first_miss.append(item)
                    return
                yield item

        try:
            yield from map_in_order(lambda item: work([item])[0], until_a_miss(), may_be_quick=lambda _: True)
            if first_miss:
                rest = chain(first_miss, remaining)
                yield from self.encoder().map_batches(work, rest, lambda item: isinstance(item, Decoded))
        finally:
            if self.cache:
                self.cache.close()

    def _kept(self, image: Decoded, vector: Floats) -> Embedded:
        if self.cache and image.key and np.isfinite(vector).all():
            self.cache.put(image.key, vector)
        return Embedded(image.source, image.time, image.captured, vector)


def embed_files(
    bundle: Bundle, paths: Sequence[str], progress: Progress, device: Device = ON_CPU, use_cache: bool = True
) -> list[Floats | ImageError]:
    """A vector for each file, or why it has none."""
    embedder = Embedder(bundle, device, progress, use_cache, partial(ImageEncoder, bundle, device, progress))
    if embedder.loaded:
        progress.note(f"The image encoder runs on {embedder.loaded.checked}.")

    def prepare(path: str) -> Embedded | Decoded | ImageError:
        try:
            return embedder.prepare(path, path)
        except ImageError as error:
            return error

    def vector_of(item: Embedded | ImageError) -> Floats | ImageError:
        try:
            return item if isinstance(item, ImageError) else check_finite(item.vector)
        except ImageError as error:
            return error

    vectors: list[Floats | ImageError] = []
    advance: Callable[[], None] | None = None
    with ExitStack() as stack:

        def with_a_stage_from_the_first_miss(items: Iterable[Item]) -> Iterator[Item]:
            nonlocal advance
            for item in items:
                if advance is None and isinstance(item, Decoded):
                    advance = stack.enter_context(
                        progress.stage("Embedding images", len(paths) - len(vectors))
                    )
                yield item

        prepared = stack.enter_context(
            closing(map_in_order(prepare, paths, may_be_quick=lambda _: use_cache))
        )
        embedded = embedder.map_batches(embedder.embed, with_a_stage_from_the_first_miss(prepared))
        with closing(embedded):
            for item in embedded:
                vectors.append(vector_of(item))
                if advance:
                    advance()
    return vectors
