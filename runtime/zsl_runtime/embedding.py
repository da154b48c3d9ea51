"""Image vectors of many files, through a cache on disk. Training and evaluation get their features here."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from zsl_runtime.arrays import Floats, Pixels
from zsl_runtime.bundle import Bundle
from zsl_runtime.cache import VectorCache
from zsl_runtime.decode import DECODING_VERSION, decode
from zsl_runtime.devices import CPU, GPU_BACKENDS, ON_CPU, Device
from zsl_runtime.errors import ImageError
from zsl_runtime.image_encoder import ImageEncoder, check_finite
from zsl_runtime.manifest import IMAGE_GRAPH, ImageRecipe, weights_of
from zsl_runtime.parallel import map_in_order
from zsl_runtime.progress import Progress
from zsl_runtime.sealed import record_of


def embed_files(
    bundle: Bundle, paths: Sequence[str], progress: Progress, device: Device = ON_CPU
) -> list[Floats | ImageError]:
    """A vector for each file, or why it has none. Entries are found by content, so none is ever stale."""
    graphs = (bundle.manifest.files.get(name) for name in (IMAGE_GRAPH, weights_of(IMAGE_GRAPH)))
    identity: list[object] = [DECODING_VERSION, bundle.manifest.image, *graphs]
    encoder = None
    if bundle.manifest.target != CPU or device.kind in GPU_BACKENDS:
        # Only the probes show what will run, and how exactly.
        encoder = ImageEncoder(bundle, device, progress)
        identity.append(str(encoder.checked))
        progress.note(f"The image encoder runs on {encoder.checked}.")
    cache = VectorCache("images", identity)
    digests = [_digest(path) for path in paths]
    known = [cache.get(digest) if digest else None for digest in digests]
    missing = [index for index, vector in enumerate(known) if vector is None]
    computed: dict[int, Floats | ImageError] = {}
    if missing:
        results = _embed(
            encoder or ImageEncoder(bundle, device, progress), [paths[index] for index in missing]
        )
        with progress.stage("Embedding images", len(missing)) as advance, closing(results):
            for index, result in zip(missing, results, strict=True):
                computed[index], digest = result, digests[index]
                if digest and not isinstance(result, ImageError) and digest == _digest(paths[index]):
                    cache.put(digest, result)  # the file did not change meanwhile
                advance()
    return [computed[index] if vector is None else vector for index, vector in enumerate(known)]


def pixels_or_error(path: str, recipe: ImageRecipe) -> Pixels | ImageError:
    try:
        return decode(path, recipe)
    except ImageError as error:
        return error


def _embed(encoder: ImageEncoder, paths: Sequence[str]) -> Generator[Floats | ImageError, None, None]:
    def checked(vector: Floats) -> Floats | ImageError:
        try:
            return check_finite(vector)
        except ImageError as error:
            return error

    def encode(batch: list[Pixels | ImageError]) -> list[Floats | ImageError]:
        vectors = iter(encoder.encode_all([item for item in batch if not isinstance(item, ImageError)]))
        return [item if isinstance(item, ImageError) else checked(next(vectors)) for item in batch]

    with closing(map_in_order(lambda path: pixels_or_error(path, encoder.recipe), paths)) as images:
        yield from encoder.map_batches(encode, images)


def _digest(path: str) -> str | None:
    try:
        return record_of(Path(path)).sha256 if os.path.isfile(path) else None
    except OSError:  # decoding will name the cause
        return None
