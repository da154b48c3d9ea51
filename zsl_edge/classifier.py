"""The public API."""

import io
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeGuard

import numpy as np
from PIL import Image

from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.loading import PRETRAINED, Loaded, choose_bundle, describe_bundle, gather_labels, load_bundle
from zsl_runtime.backends.choice import gpu_for
from zsl_runtime.backends.devices import AUTO, CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import LabelError, ZslError
from zsl_runtime.core.progress import SILENT, Progress
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder, image_recipe
from zsl_runtime.encoders.label_vectors import NO_LABELS
from zsl_runtime.heads.loading import LabelRequest, load_head
from zsl_runtime.labels.descriptions import table_paths
from zsl_runtime.labels.label import check_encodable
from zsl_runtime.media.region import Region
from zsl_runtime.media.sources import Finder, Source
from zsl_runtime.media.video.addresses import is_camera
from zsl_runtime.pipeline.decide import Decider, Policy
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import Pipeline
from zsl_runtime.pipeline.second_pass import NOT_LIVE
from zsl_runtime.pipeline.stats import CameraTally, Stats


class Classifier:
    """Labels photos and the frames of videos and cameras, or says "unknown".

    Args:
        labels: class names, or a mapping from each name to a description that is encoded in its place.
        classes: a label file, in place of `labels`. A baked or trained bundle needs neither.
        examples: a folder that has a folder of example photos for some or all classes. Those that are not
            among the labels are added to them.
        bundle: a folder that `zsl-edge export` wrote, or "pretrained". By default ./zsl-model if it
            exists, else the pretrained model, which is downloaded (1.5 GB) and converted on first use.
        prompts: templates with `{}` for the label. Several are averaged.
        attributes, word_vectors: files that describe new unseen labels to a bundle trained with such files.
        favour_unseen: added to the log-odds of a trained bundle's unseen labels.
        top_k: how many candidates each row lists.
        threshold: an image whose `fit` is below this is unknown.
        closed_set: always pick a label.
        device: "auto", "cpu", "cuda" or "tensorrt"; for a second GPU, as in "cuda:1".
        fast: merge similar parts of each image, for more speed and a little less accuracy. A bundle that
            was exported with it is always fast.
        cache: keep the vectors of photos and video files on disk, by content, and reuse them.
        preload: if false, a CPU's image encoder is not loaded or checked until the cache lacks an image.

    Raises:
        ZslError: the labels, the bundle, the device or the installation cannot be used.
    """

    labels: tuple[str, ...]
    seen: tuple[str, ...]  # the labels that have examples, or had training images
    description: str  # one line: bundle, device, precision and training
    device: str  # the one in use, such as "cpu" or "tensorrt:0"
    _pipeline: Pipeline | None

    def __init__(
        self,
        labels: Iterable[str] | Mapping[str, str] | None = None,
        *,
        classes: str | os.PathLike[str] | None = None,
        examples: str | os.PathLike[str] | None = None,
        bundle: str | os.PathLike[str] | None = None,
        prompts: str | Sequence[str] = (),
        attributes: str | os.PathLike[str] | None = None,
        word_vectors: str | os.PathLike[str] | None = None,
        favour_unseen: float = 0,
        top_k: int = Policy.top_k,
        threshold: float = Policy.threshold,
        closed_set: bool = False,
        device: str = AUTO,
        fast: bool = False,
        cache: bool = True,
        preload: bool = True,
        progress: Progress = SILENT,
    ) -> None:
        tables = table_paths(*(Path(path) if path else None for path in (attributes, word_vectors)))
        templates = [prompts] if isinstance(prompts, str) else list(prompts)
        request = LabelRequest(gather_labels(labels, classes), templates, tables, favour_unseen)
        policy = Policy(top_k, threshold, closed_set)
        photos = ExamplePhotos(examples, request.labels)
        choice, wanted = choose_bundle(bundle), Device.parse(device)
        if choice == PRETRAINED:  # before a download that may take minutes
            if not (request.labels or photos.classes):
                raise LabelError(NO_LABELS)
            check_encodable(photos.without_any(request.labels))

        self._tally = tally = Stats()

        def with_bundle(use: Callable[[Bundle], Loaded]) -> Loaded:
            return load_bundle(choice, wanted, use, progress, fast)

        def load(opened: Bundle) -> Pipeline:
            image_recipe(opened)
            # Labels first, so that the text encoder is gone before the image encoder loads.
            with_examples = photos.add_to(request, opened, wanted, progress, cache)
            head = load_head(opened, with_examples, progress, gpu_for(opened, wanted))

            def load_late() -> ImageEncoder:  # `with_bundle` mends a damaged cached bundle
                started = time.perf_counter()
                late = with_bundle(lambda _: ImageEncoder(opened, wanted, progress))
                tally.loading_seconds = time.perf_counter() - started
                return late

            embedder = Embedder(opened, wanted, progress, cache, load_late if cache and not preload else None)
            encoder = embedder.loaded
            self.labels = tuple(label.name for label in head.labels)
            self.seen = tuple(
                label.name for label, is_seen in zip(head.labels, head.is_seen, strict=True) if is_seen
            )
            self.description = describe_bundle(choice, opened, encoder and encoder.checked)
            self.device = str(encoder.checked.device) if encoder else CPU
            return Pipeline(embedder, Decider(head, policy), tally)

        self._pipeline = with_bundle(load)
        self._finder = Finder(videos=True)

    def classify(
        self,
        sources: Source | Iterable[Source],
        *,
        fps: float = RunOptions.fps,
        events: bool = False,
        region: str | Sequence[float] | None = None,
        duration: float | None = None,
        stop: threading.Event | None = None,
        adapt: bool = False,
        on_embedded: Callable[[], None] = lambda: None,
    ) -> Generator[Row, None, None]:
        """Yield one row for each image, lazily and in order. A bad image is an error row, not an exception.

        A source is a photo or video file, a folder, a camera, a PIL image, or a uint8 array of shape
        (height, width) or (height, width, 3 or 4) in RGB order. A four-dimensional array is a batch of
        images. Cameras are watched together, after all other sources.

        Args:
            fps: frames to classify for each second of a video or camera; 0 is every frame.
            events: one row for each stretch of the same label, in place of one for each frame.
            region: (x, y, width, height) of the part to classify, in pixels or as fractions.
            duration: for how many seconds cameras are watched. By default there is no end.
            stop: set it, from any thread or a signal handler, to end the run with its open events closed.
            adapt: learn from all of `sources` first, so that rows come only then. Not for cameras.
            on_embedded: with `adapt`, called for each image of that first pass, to show progress.
        """
        if self._pipeline is None:
            raise ZslError("This classifier is closed.")
        if isinstance(sources, bytes | io.IOBase):
            raise ZslError("For an image held in bytes or an open file, pass PIL.Image.open(...) of it.")
        if isinstance(sources, str | os.PathLike | Image.Image) or (
            isinstance(sources, np.ndarray) and sources.ndim != 4
        ):
            sources = [sources]
        viewing = RunOptions(
            fps, events, None if region is None else Region.parse(region), duration, stop, adapt, on_embedded
        )
        if adapt and isinstance(sources, Sequence) and any(map(_is_camera, sources)):
            raise ZslError(NOT_LIVE)
        cameras: list[str] = []
        return self._pipeline.run(
            self._finder.find(_set_aside(cameras, iter(sources), adapt)), cameras, viewing
        )

    @property
    def skipped(self) -> int:
        """How many hidden entries and files other than images and videos have been passed over so far."""
        return self._finder.skipped

    @property
    def classified(self) -> int:
        """How many photos and frames have been classified so far. With `events` there are fewer rows."""
        return self._tally.images

    @property
    def cached(self) -> int:
        """How many of those the cache has spared the model."""
        return self._tally.cached

    @property
    def loading_seconds(self) -> float:
        """How long `classify` has waited for an image encoder that was not preloaded."""
        return self._tally.loading_seconds

    @property
    def cameras(self) -> Mapping[str, CameraTally]:
        """By `source`: the frames classified and dropped, and the reconnections, of its latest run."""
        return self._tally.cameras

    @property
    def bottleneck(self) -> str | None:
        """What photos and video files have waited for most: "decoding" or "model". None if neither ran."""
        return None if self.cached == self.classified else self._tally.waits.bottleneck

    def close(self) -> None:
        """Free the model."""
        self._pipeline = None

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _is_camera(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and is_camera(os.fsdecode(source))


def _set_aside(cameras: list[str], sources: Iterator[Source], adapt: bool) -> Iterator[Source]:
    for source in sources:
        if not _is_camera(source):
            yield source
        elif adapt:
            raise ZslError(NOT_LIVE)
        else:
            cameras.append(os.fsdecode(source))
