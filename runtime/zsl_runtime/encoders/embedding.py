"""Pictures to vectors, through the cache that `classify`, examples, training and evaluation share."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import TypeVar

import numpy as np

from zsl_runtime.backends.choice import gpu_for
from zsl_runtime.backends.devices import CPU, GPU_BACKENDS, ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import DRAFT_GRAPH, IMAGE_GRAPH, weights_of
from zsl_runtime.cache.file_content import digest_of
from zsl_runtime.cache.keys import files_key
from zsl_runtime.cache.vectors import IMAGES
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders import keys
from zsl_runtime.encoders.batcher import Batcher
from zsl_runtime.encoders.drafts import DraftCheck, Drafting
from zsl_runtime.encoders.embedded import Embedded, EmbeddingStats
from zsl_runtime.encoders.image import ImageEncoder, image_recipe
from zsl_runtime.encoders.image_cache import ImageCache
from zsl_runtime.encoders.preparation import Miss, Prepared, Preparer, failure
from zsl_runtime.encoders.reuse import FramePart, Scene, frame_parts, reused
from zsl_runtime.encoders.upgrade import EARLIER_DECODING
from zsl_runtime.media.decode import DECODING_VERSION
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.region import Region

Other = TypeVar("Other")
_Result = Callable[[], Embedded | Failure]  # waits for the encoder

# Finished items are handed on together, so that heads score them at once, but are not held for long.
_MOST_IN_A_BATCH, _LONGEST_HOLD_SECONDS = 256, 0.05


@dataclass
class _LiveScene:
    """A camera's frames may be under way on several threads."""

    scene: Scene = field(default_factory=Scene)
    result: _Result | None = None  # of its last encoded frame
    lock: threading.Lock = field(default_factory=threading.Lock)


class Embedder:
    """A bundle's image encoder on one device, with its cache. Any number of threads may use it."""

    def __init__(self, bundle: Bundle, device: Device = ON_CPU, use_cache: bool = True) -> None:
        """On a CPU the model is not loaded until a picture needs it."""
        self.bundle, self.gpu = bundle, gpu_for(bundle, device)
        self.batcher = Batcher(partial(ImageEncoder, bundle, device))
        self.cache: ImageCache | None = None
        self.hides_stamps = False
        self.drafting: Drafting | None = None
        self._live_scenes = defaultdict[tuple[str | None, Region | None], _LiveScene](_LiveScene)
        self.needs_windows = bundle.gives_windows  # else a cached vector without them will do
        if recipe := bundle.manifest.image:
            # Only the probes show what will run, and how exactly.
            has_choice = bundle.manifest.target != CPU or device.kind in GPU_BACKENDS
            backend = str(self.batcher.encoder().checked) if has_choice else None
            if use_cache:
                files = IMAGE_GRAPH, weights_of(IMAGE_GRAPH)
                key, earlier = (
                    keys.image_encoder_key(version, recipe, bundle.manifest, files, backend)
                    for version in (DECODING_VERSION, EARLIER_DECODING)
                )
                self.cache = ImageCache(IMAGES, key, earlier)

    def for_run(self, hide_stamps: bool, check: DraftCheck | None = None) -> "Embedder":
        """The same model and cache, with or without the text that is stamped on pictures.

        With `check`, a bundle that has a draft gives those drafts that pass it. All other vectors are exact.
        """
        twin, manifest = copy(self), self.bundle.manifest
        twin.hides_stamps, twin._live_scenes, twin.drafting = hide_stamps, defaultdict(_LiveScene), None
        if check and manifest.has_draft:
            files = files_key(manifest, [DRAFT_GRAPH, weights_of(DRAFT_GRAPH)])
            twin.drafting = Drafting(check, digest_of(files.encode()))
        return twin

    def embed(
        self,
        items: Iterable[Picture | FramePart | Other],
        stats: EmbeddingStats | None = None,
    ) -> Generator[list[Embedded | Failure | Other], None, None]:
        """Each region of each picture: lazily, in order, in batches of what is ready. Other items pass."""
        stats, preparer = stats or EmbeddingStats(), self.preparer()
        window: deque[Prepared | Other] = deque()
        drawn, misses, due = 0, 0, 0.0

        def counted() -> Iterator[Picture | FramePart | Other]:
            nonlocal drawn
            for item in items:
                drawn += 1
                yield item

        def prepare(item: Picture | FramePart | Other) -> Sequence[Prepared | Other]:
            if isinstance(item, FramePart):
                return [preparer.frame_part(item.origin, item.region, item.info, item.pixels)]
            return preparer.prepare(item) if isinstance(item, Picture) else [item]

        def finished() -> list[Embedded | Failure | Other]:
            """The first item, however long that takes, and all that are ready behind it."""
            nonlocal misses
            batch: list[Embedded | Failure | Other] = []
            while window and (not batch or _is_ready(window[0])):
                if isinstance(first := window.popleft(), Miss):
                    started = time.perf_counter()
                    batch.append(self._finish(first))
                    stats.model_seconds += time.perf_counter() - started
                    misses -= 1
                else:
                    batch.append(first)
            return batch

        prepared = map_in_order(prepare, counted(), may_be_quick=lambda _: bool(self.cache))
        try:
            for item in chain.from_iterable(stats.timing_decoding(prepared)):
                window.append(item)
                stats.cached += isinstance(item, Embedded)
                if isinstance(item, Miss):
                    started = time.perf_counter()
                    # The first may load the model.
                    item.vector = self.batcher.submit(item.pixels, item.draft_check(), is_alone=drawn == 1)
                    stats.loading_seconds += time.perf_counter() - started
                    stats.encoded += 1
                    misses += 1
                is_full = misses >= self.batcher.depth if misses else len(window) >= _MOST_IN_A_BATCH
                is_due = _is_ready(window[0]) and time.monotonic() >= due
                if is_full or is_due or len(window) > misses + _MOST_IN_A_BATCH:
                    yield finished()
                    due = time.monotonic() + _LONGEST_HOLD_SECONDS
            while window:
                yield finished()
        finally:
            for item in window:
                if isinstance(item, Miss) and item.vector:
                    item.vector.cancel()
            prepared.close()
            if self.cache and drawn > 1:
                self.cache.close()
            elif self.cache:  # perhaps one of a loop
                self.cache.close_soon()

    def embed_live(self, frame: Picture, reuse: bool = True) -> list[Embedded | Failure]:
        """Each region of a camera's frame, ahead of all other work and past the cache.

        With `reuse`, one that has a time and looks like its source's last encoded one gets that one's result.
        """
        preparer = self.preparer(use_cache=False)

        def start(part: FramePart | Failure) -> _Result:
            if isinstance(part, Failure):
                return lambda: part
            if not reuse or part.origin.time is None:
                return submit(part)
            live = self._live_scenes[part.origin.source, part.region]
            with live.lock:
                if live.scene.has_changed(part) or not (earlier := live.result):
                    live.result = None  # in case the next line raises
                    live.result = submit(part)
                    return live.result
            return lambda: reused(earlier(), part.origin)

        def submit(part: FramePart) -> _Result:
            item = preparer.frame_part(part.origin, part.region, part.info, part.pixels)
            if not isinstance(item, Miss):
                return lambda: item
            item.vector = self.batcher.submit(item.pixels, item.draft_check(), is_live=True)
            return cache(partial(self._finish, item))

        results = [result() for result in list(map(start, frame_parts(frame, preparer.recipe)))]
        whole = frame.content if callable(frame.content) or isinstance(frame.content, bytes) else None
        return [replace(item, frame=whole) if isinstance(item, Embedded) else item for item in results]

    def embed_all(self, pictures: Sequence[str | Picture]) -> list[Floats | ImageError]:
        """A vector for each photo's path or picture, or why it has none."""
        return [item.vector if isinstance(item, Embedded) else item for item in self.embed_each(pictures)]

    def embed_each(self, pictures: Sequence[str | Picture]) -> list[Embedded | ImageError]:
        """As `embed_all`, with all that is known of each picture."""
        if self.gpu and self.batcher.loaded:
            log.info(f"The image encoder runs on {self.batcher.loaded.checked}.")
        items = (Picture(Origin(item), item) if isinstance(item, str) else item for item in pictures)
        results: list[Embedded | ImageError] = []
        stats, advance = EmbeddingStats(), None
        with closing(self.embed(items, stats=stats)) as batches, ExitStack() as stack:
            for item in (item for batch in batches for item in batch):
                if advance is None and stats.model_seconds:  # a cached run is too quick to need one
                    advance = stack.enter_context(stage("Embedding images", len(pictures) - len(results)))
                results.append(item if isinstance(item, Embedded) else ImageError(item.cause))
                if advance:
                    advance()
        return results

    def preparer(self, use_cache: bool = True) -> Preparer:
        cache = self.cache if use_cache else None
        return Preparer(
            image_recipe(self.bundle), cache, self.hides_stamps, self.needs_windows, self.drafting
        )

    def _finish(self, miss: Miss) -> Embedded | Failure:
        assert miss.vector
        if not np.isfinite(vector := miss.vector.result()).all():
            return failure(miss.origin, miss.region, miss.info, "the encoder gave a non-finite embedding")
        return miss.completed(vector, self.cache)


def _is_ready(item: object) -> bool:
    return not (isinstance(item, Miss) and item.vector) or item.vector.done()
