"""Image vectors of many files, through a cache on disk. Training and evaluation get their features here."""

import os
from collections.abc import Sequence
from pathlib import Path

from zsl_runtime.arrays import Floats
from zsl_runtime.bundle import Bundle
from zsl_runtime.cache import VectorCache
from zsl_runtime.decode import DECODING_VERSION, decode
from zsl_runtime.errors import ImageError
from zsl_runtime.image_encoder import ImageEncoder, check_finite
from zsl_runtime.manifest import IMAGE_GRAPH, weights_of
from zsl_runtime.parallel import map_in_order
from zsl_runtime.progress import Progress
from zsl_runtime.sealed import record_of


def embed_files(bundle: Bundle, paths: Sequence[str], progress: Progress) -> list[Floats | ImageError]:
    """A vector for each file, or why it has none. Entries are found by content, so none is ever stale."""
    graphs = (bundle.manifest.files.get(name) for name in (IMAGE_GRAPH, weights_of(IMAGE_GRAPH)))
    cache = VectorCache("images", [DECODING_VERSION, bundle.manifest.image, *graphs])
    digests = [_digest(path) for path in paths]
    known = [cache.get(digest) if digest else None for digest in digests]
    missing = [index for index, vector in enumerate(known) if vector is None]
    computed: dict[int, Floats | ImageError] = {}
    if missing:
        encoder = ImageEncoder(bundle)

        def embed(index: int) -> Floats | ImageError:
            try:
                vector = check_finite(encoder.encode(decode(paths[index], encoder.recipe)))
            except ImageError as error:
                return error
            if (digest := digests[index]) and digest == _digest(paths[index]):  # unchanged meanwhile
                cache.put(digest, vector)
            return vector

        with progress.stage("Embedding images", len(missing)) as advance:
            for index, result in zip(missing, map_in_order(embed, missing), strict=True):
                computed[index] = result
                advance()
    return [computed[index] if vector is None else vector for index, vector in enumerate(known)]


def _digest(path: str) -> str | None:
    try:
        return record_of(Path(path)).sha256 if os.path.isfile(path) else None
    except OSError:  # decoding will name the cause
        return None
