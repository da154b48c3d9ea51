"""Labels for pictures: the main entry of the Python API."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from zsl_edge.api.bundles import Pretrained, choose_bundle
from zsl_edge.api.deciders import Deciders
from zsl_edge.api.encoder import Encoder, embed_given, embedder_of
from zsl_edge.data.examples import ExamplePhotos
from zsl_runtime.backends.devices import AUTO
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import LabelError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.label_vectors import NO_LABELS
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.labels.gather import GivenLabels
from zsl_runtime.labels.label import check_encodable, without
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.items import CameraTally
from zsl_runtime.media.region import GivenRegions
from zsl_runtime.media.sources import Finder, PicturesByLabel, Source
from zsl_runtime.pipeline.decide import Batch, Decider
from zsl_runtime.pipeline.options import (
    LabelOptions,
    ModelOptions,
    Options,
    RunOptions,
    SourceOptions,
)
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import classify
from zsl_runtime.pipeline.snapshot_folder import Snapshots


class Classifier:
    """Labels photos and the frames of videos and cameras, or says "unknown".

    Args:
        labels: class names, or a mapping from each name to a description that is encoded in its place.
        classes: a label file, in place of `labels`. A baked or trained bundle needs neither.
        examples: a folder that has a folder of example photos for some or all classes, or a mapping from
            each such class to its photos, in any form that `classify` takes. Those that are not among the
            labels are added to them. "(none)" is for photos that show none of the labels.
        encoder: an `Encoder` to share, so that this classifier costs only its labels. Or, as for
            `Encoder`, the Hugging Face id or the folder of another pretrained model.
        bundle, device, fast, cache, preload: as for `Encoder`, if none is shared.
        prompts: templates with `{}` for the label. Several are averaged.
        attributes, word_vectors: files that describe new unseen labels to a bundle trained with such files.
        favour_unseen: added to the log-odds of a trained bundle's unseen labels.
        top_k: how many candidates each row lists.
        threshold: an image whose `fit` is below this is unknown. By default the bundle's, else 0.5.
        min_confidence: so is one whose `score` x `fit` is below this. By default the bundle's, else 0.4.
        closed_set: always pick a label.
        multi_label: score each label by itself, and list in a row's `tags` all that reach the thresholds.

    Raises:
        ZslError: the labels, the bundle, the device or the installation cannot be used.
    """

    labels: tuple[str, ...]
    seen: tuple[str, ...]  # the labels that have examples, or had training images
    description: str  # one line: bundle, device, precision and training
    device: str  # the one in use, such as "cpu" or "tensorrt:0"

    def __init__(
        self,
        labels: GivenLabels | None = None,
        *,
        classes: str | os.PathLike[str] | None = None,
        examples: str | os.PathLike[str] | PicturesByLabel | None = None,
        encoder: Encoder | str | os.PathLike[str] | None = None,
        bundle: str | os.PathLike[str] | None = None,
        prompts: str | Sequence[str] = (),
        attributes: str | os.PathLike[str] | None = None,
        word_vectors: str | os.PathLike[str] | None = None,
        favour_unseen: float = 0,
        top_k: int = Options.top_k,
        threshold: float | None = None,
        min_confidence: float | None = None,
        closed_set: bool = False,
        multi_label: bool = False,
        device: str = AUTO,
        fast: bool = False,
        cache: bool = True,
        preload: bool = True,
    ) -> None:
        options, model = LabelOptions.pick(locals()), ModelOptions.pick(locals())
        request = options.request()
        photos = ExamplePhotos(examples, request.labels, multi_label)
        if not isinstance(encoder, Encoder):
            if isinstance(choose_bundle(bundle, encoder), Pretrained):  # before a download of minutes
                if not (request.labels or photos.classes):
                    raise LabelError(NO_LABELS)
                check_encodable(without(request.labels, photos.classes))
            encoder = Encoder(**vars(model), preload=False, windows=multi_label)
        elif replace(model, encoder=None) != ModelOptions() or not preload:
            raise ZslError(
                "With a shared `encoder`, give bundle, device, fast, cache and preload to the Encoder."
            )
        else:
            preload = False

        embedder = embedder_of(encoder, windows=multi_label)
        self._deciders: Deciders | None = Deciders(embedder, options, request, photos)
        head = self._deciders.uncropped.head
        if preload or not cache:  # after the labels, so that the text encoder is gone by now
            embedder.batcher.encoder()
        self.labels = tuple(label.name for label in head.labels)
        self.seen = tuple(name for name, is_seen in zip(self.labels, head.is_seen, strict=True) if is_seen)
        self.description, self.device = encoder.description, encoder.device
        self._encoder: Encoder | None = encoder
        self._example_paths = photos.paths
        self._multi_label, self._stats, self._finder = multi_label, Stats(), Finder(videos=True)

    def classify(
        self,
        sources: Source | Iterable[Source],
        *,
        fps: float = Options.fps,
        events: bool = False,
        reuse: bool = True,
        snapshots: str | os.PathLike[str] | Snapshots | None = None,
        keep_snapshots: str | None = None,
        region: GivenRegions | None = None,
        boxes: str | os.PathLike[str] | Detections | None = None,
        min_box_confidence: float | None = None,
        sequences: bool = False,
        gap: float = Options.gap,
        motion: bool = False,
        duration: float | None = None,
        insecure: bool = False,
        stop: threading.Event | None = None,
        adapt: bool = False,
        on_embedded: Callable[[], None] = lambda: None,
        on_vector: Callable[[Origin, Floats], None] | None = None,
    ) -> Generator[Row, None, None]:
        """Yield one row for each image, lazily and in order. A bad image is an error row, not an exception.

        A source is a photo or video file, a folder, a camera, a photo's bytes or open file, a PIL image, or
        a uint8 array of shape (height, width) or (height, width, 3 or 4) in RGB order. A four-dimensional
        array is a batch of images. Cameras are watched together, after all other sources. Write one as
        "NAME=ADDRESS" to choose its rows' `source`.

        Args:
            fps: frames to classify for each second of a video or camera; 0 is every frame.
            events: one row for each stretch of the same label, in place of one for each frame.
            reuse: a frame that looks like the last one to be encoded gets its result. False encodes each.
            snapshots: with `events`, a folder for the clearest frame of each. For many runs or cameras, share
                one `Snapshots`.
            keep_snapshots: the size to keep that folder within, such as "500MB", as for `Snapshots`.
            region: (x, y, width, height) of the part to classify, in pixels or as fractions. Or a mapping
                from names to such regions, for a row and events for each.
            boxes: a detector's JSON or CSV file, for a row for each of its boxes. A photo that has none is
                classified whole. For many runs, read the file once into `Detections`.
            min_box_confidence: less sure boxes are left out. By default what the file recommends, or 0.2.
            sequences: decide together the photos and clips of one folder that were taken in a row. With
                `events`, each sequence is one row. It implies `motion`.
            gap: the most seconds between two photos of one sequence.
            motion: also look closely at what differs from the camera's background, and give its `box`.
            duration: for how many seconds cameras are watched. By default there is no end.
            insecure: do not check cameras' certificates, so that one that signs its own is reached.
            stop: set it, from any thread or a signal handler, to end the run with its open events closed.
            adapt: learn from all of `sources` first, so that rows come only then. Not for cameras.
            on_embedded: with `adapt` or `sequences`, called for each image before its row, to show progress.
            on_vector: called with each image's origin (source, time, box and so on) and vector, before
                its row.
        """
        if self._encoder is None or self._deciders is None:
            raise ZslError("This classifier is closed.")
        options = SourceOptions.pick(locals()).opened(stop=stop, on_embedded=on_embedded)
        if detections := options.boxes:
            detections.expect(_known_paths(sources))
        decider, known = decider_of(self, options), self._deciders.uncropped.known
        options = replace(
            options,
            hide_banners=self._deciders.uncropped.head.ignores_banners,
            windows=self._multi_label,
            draft_check=None if adapt else decider,  # with `adapt`, no answer is known until every vector is
            needs_both_looks=bool(self.seen or known),
            may_be_example=known.may_be if known else options.may_be_example,
        )
        if self._multi_label:
            options.check_for_tags()
        if options.snapshots:
            options.snapshots.check_apart(*self._example_paths)
        batches = embed_given(self._encoder, sources, self._finder, options, self._stats)
        if on_vector:
            batches = _observed(batches, on_vector)
        rows = classify(batches, decider, options, self._stats)
        return _noting_matches(rows, detections) if detections and detections is not boxes else rows

    @property
    def skipped(self) -> int:
        """How many hidden entries and files other than images and videos have been passed over so far."""
        return self._finder.skipped

    @property
    def classified(self) -> int:
        """How many photos and frames have been classified so far. With `events` there are fewer rows."""
        return self._stats.images

    @property
    def cached(self) -> int:
        """How many of those the cache has spared the model."""
        return self._stats.cached

    @property
    def reused(self) -> int:
        """How many of those were frames that had not changed, and got an earlier one's result."""
        return self._stats.reused

    @property
    def drafts(self) -> int:
        """With `fast`, how many of those got a draft."""
        return self._stats.drafts

    @property
    def ran_twice(self) -> int:
        """How many of the drafts were close calls, which the exact encoder settled."""
        return self._stats.ran_twice

    @property
    def loading_seconds(self) -> float:
        """How long `classify` has waited for an image encoder that was not preloaded."""
        return self._stats.loading_seconds

    @property
    def cameras(self) -> Mapping[str, CameraTally]:
        """By `source`: the frames classified and dropped, and the reconnections, of its latest run."""
        return self._stats.cameras

    @property
    def bottleneck(self) -> str | None:
        """What photos and video files have waited for most: "decoding" or "model". None if neither ran."""
        return None if self.cached + self.reused == self.classified else self._stats.bottleneck

    def close(self) -> None:
        """Free the model, unless it is a shared encoder's."""
        self._encoder = self._deciders = None

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def decider_of(classifier: Classifier, options: RunOptions) -> Decider:
    """The `Decider` that labels the images of a run with these options. It is not public."""
    if not (deciders := classifier._deciders):  # noqa: SLF001
        raise ZslError("This classifier is closed.")
    return deciders.for_run(options)


def _known_paths(sources: Source | Iterable[Source]) -> Iterable[str]:
    """The paths of the files that can be listed ahead of the run, without using up an iterator."""
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    named = given if isinstance(given, list | tuple | set) else ()
    found = Finder(videos=True).find(path for path in named if isinstance(path, str | os.PathLike))
    return (str(item.origin.source) for item in found)


def _noting_matches(rows: Generator[Row, None, None], detections: Detections) -> Generator[Row, None, None]:
    yield from rows
    detections.note_matches()


def _observed(
    batches: Generator[Batch, None, None], on_vector: Callable[[Origin, Floats], None]
) -> Generator[Batch, None, None]:
    with closing(batches):
        for batch in batches:
            for item in batch:
                if isinstance(item, Part):
                    on_vector(item.origin, item.vector)
            yield batch
