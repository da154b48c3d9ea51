"""Pictures to vectors, through the cache that `classify`, examples, training and evaluation share."""

import math
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import compress, takewhile
from typing import TypeVar

from zsl_runtime.backends.choice import gpu_for
from zsl_runtime.backends.devices import CPU, GPU_BACKENDS, ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import DRAFT_GRAPH, IMAGE_GRAPH, weights_of
from zsl_runtime.cache.file_content import digest_of
from zsl_runtime.cache.vectors import IMAGES
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.chunks import ChunkedMap
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.core.progress import log, stage
from zsl_runtime.core.workers import SLOTS_EACH, Workers
from zsl_runtime.encoders.batcher import Batcher
from zsl_runtime.encoders.drafts import DraftCheck, are_sure, is_sure
from zsl_runtime.encoders.image import ImageEncoder, image_recipe
from zsl_runtime.encoders.image_cache import ImageCache
from zsl_runtime.encoders.in_workers import HostLoad, Prepared, prepared_by_worker, workers_for
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import Preparer
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.decode import DECODING_VERSION
from zsl_runtime.media.items import Failure, Picture

Other = TypeVar("Other")


class Embedder:
    """A bundle's image encoder on one device, with its cache. Any number of threads may use it."""

    def __init__(self, bundle: Bundle, device: Device = ON_CPU, use_cache: bool = True) -> None:
        """On a CPU the model is not loaded until a picture needs it."""
        self.bundle, self.gpu = bundle, gpu_for(bundle, device)
        self.batcher = Batcher(partial(ImageEncoder, bundle, device))
        self.cache: ImageCache | None = None
        self.workers = Workers(0, 0, int)
        if recipe := bundle.manifest.image:
            # Only the probes show what will run, and how exactly.
            has_choice = bundle.manifest.target != CPU or device.kind in GPU_BACKENDS
            checked = self.batcher.encoder().checked if has_choice else None
            self.workers = workers_for(recipe, bool(checked and checked.gpu))
            if use_cache:
                files = bundle.manifest.records(IMAGE_GRAPH, weights_of(IMAGE_GRAPH))
                key = f"{DECODING_VERSION} {recipe} {files} {checked}"
                self.cache = ImageCache(IMAGES, key, self.workers.run_if_ready)

    def for_run(
        self, hide_banners: bool = False, check: DraftCheck | None = None, windows: bool = True
    ) -> "EmbeddingRun":
        """`hide_banners` keeps the text that cameras print on pictures from the encoder.

        With `check`, a bundle that has a draft may give drafts that pass it. All other vectors are exact.
        Without `windows`, a cached vector that lacks them will do.
        """
        preparer = Preparer(
            image_recipe(self.bundle), self.cache, hide_banners, windows and self.bundle.gives_windows
        )
        if not (check and self.bundle.manifest.has_draft):
            return EmbeddingRun(self, preparer)
        files = str(self.bundle.manifest.records(DRAFT_GRAPH, weights_of(DRAFT_GRAPH)))
        preparer = replace(preparer, draft_digest=digest_of(files.encode()), is_sure=partial(is_sure, check))
        return EmbeddingRun(self, preparer, check)

    def encode_live(self, parts: Sequence[Part], checks: Sequence[DraftCheck | None]) -> Future[None]:
        """Starts on these parts of a camera's frame, ahead of all other work and past the cache."""
        return self.batcher.submit(parts, checks if self.bundle.manifest.has_draft else (), is_live=True)

    def embed_all(self, pictures: Sequence[str | Picture]) -> list[Floats | ImageError]:
        """An exact vector for each photo's path or picture, or why it has none."""
        results = self.for_run().embed_each(pictures)
        return [item.vector if isinstance(item, Part) else item for item in results]


class EmbeddingRun:
    """An `Embedder` with one run's settings: whether it hides banners, gives windows and accepts drafts."""

    def __init__(self, embedder: Embedder, preparer: Preparer, check: DraftCheck | None = None) -> None:
        self.embedder, self.preparer, self.check = embedder, preparer, check

    def embed(
        self, items: Iterable[Picture | Part | Other], stats: Stats | None = None
    ) -> Generator[list[Part | Failure | Other], None, None]:
        """Each region of each picture: lazily, in order, in batches of what is ready. Other items pass.

        A thread takes a chunk of them all the way: it prepares them, or has a worker process do that, then
        waits for the encoder, and hands the vectors to the cache.
        """
        stats, embedder, batcher = stats or Stats(), self.embedder, self.embedder.batcher
        threads = SLOTS_EACH * (embedder.workers.count or allowed_cores())
        loaded_in = batcher.loading_seconds
        smallest = math.ceil(batcher.depth / threads) if batcher.loaded else 1  # that keeps the batches full
        chunks, load = ChunkedMap(threads, smallest, _weight), HostLoad()
        try:
            yield from chunks.map(partial(self._embed_chunk, chunks=chunks, load=load, stats=stats), items)
        finally:
            at_work = 1 if chunks.is_single else threads
            stats.loading_seconds += batcher.loading_seconds - loaded_in
            stats.decoding_seconds += chunks.drawing_seconds + load.preparing_seconds / at_work
            stats.model_seconds += load.encoding_seconds / at_work
            if cache := embedder.cache:
                cache.store.close_soon() if chunks.is_single else cache.close()  # one may be one of a loop

    def embed_each(self, pictures: Sequence[str | Picture]) -> list[Part | ImageError]:
        """For each photo's path or picture its one part, or why it has none. Shows its progress."""
        if self.embedder.gpu and (loaded := self.embedder.batcher.loaded):
            log.info(f"The image encoder runs on {loaded.checked}.")
        items = (Picture(Origin(item), item) if isinstance(item, str) else item for item in pictures)
        results: list[Part | ImageError] = []
        stats, advance = Stats(), None
        with closing(self.embed(items, stats=stats)) as batches, ExitStack() as stack:
            for item in (item for batch in batches for item in batch):
                if advance is None and stats.encoded:  # a cached run is too quick to need one
                    advance = stack.enter_context(stage("Embedding images", len(pictures) - len(results)))
                results.append(item if isinstance(item, Part) else ImageError(item.cause))
                if advance:
                    advance()
        return results

    def _embed_chunk(
        self, chunk: list[Picture | Part | Other], chunks: ChunkedMap, load: HostLoad, stats: Stats
    ) -> tuple[list[Part | Failure | Other], bool]:
        began, pictures = time.perf_counter(), [item for item in chunk if isinstance(item, Picture)]
        sent = [] if chunks.is_single else pictures
        with prepared_by_worker(self.embedder.workers, load, self.preparer, sent) as prepared:
            by_worker = iter(self._with_sure_drafts(prepared) if prepared else [[] for _ in pictures])
            results: list[Part | Failure | Other] = []
            for item in takewhile(lambda _: not chunks.is_abandoned.is_set(), chunk):
                if isinstance(item, Picture):
                    results.extend(next(by_worker) or self.preparer.prepare(item))
                else:
                    results.append(self.preparer.prepare_frame_part(item) if isinstance(item, Part) else item)
            parts, ready = [item for item in results if isinstance(item, Part)], time.perf_counter()
            checks = {
                look: self.check.for_image(part) if self.check and not part.closer else None
                for part in parts
                for look in part.looks
                if look.needs_encoding
            }
            new, batcher = list(checks), self.embedder.batcher
            batcher.submit(new, list(checks.values()), False, chunks.is_single, chunks.is_abandoned).result()
        load.add(ready - began, time.perf_counter() - ready)
        for part in new:
            self.preparer.keep(part)
        cached = sum(not part.is_reused and checks.keys().isdisjoint(part.looks) for part in parts)
        stats.encoded, stats.cached = stats.encoded + len(new), stats.cached + cached
        return list(map(finished, results)), not (new or prepared)

    def _with_sure_drafts(self, prepared: Prepared) -> Prepared:
        """A worker cannot tell which cached drafts are sure. The pictures of the others are left to us."""
        if self.check:
            places = {
                part: place
                for place, parts in enumerate(prepared)
                for part in parts
                if isinstance(part, Part) and part.is_draft
            }
            sure = are_sure(list(places), list(map(self.check.for_image, places)))
            for place in set(compress(places.values(), ~sure)):
                prepared[place] = []
        return prepared


def _weight(item: object) -> int:
    return (len(item.regions) or 1) if isinstance(item, Picture) else 1


def finished(item: Part | Other) -> Part | Failure | Other:
    """A part that has been through the encoder gives up its pixels, and fails if it has no vector."""
    if isinstance(item, Part):
        item.pixels = None
        if item.closer and isinstance(finished(item.closer), Failure):
            item.closer = None
        if item.needs_encoding:
            return item.failed("the encoder gave a non-finite embedding")
    return item
