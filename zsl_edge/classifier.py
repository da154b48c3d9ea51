"""The public API."""

import io
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from zsl_edge.loading import PRETRAINED, choose_bundle, describe_bundle, gather_labels, load_bundle
from zsl_runtime.bundle import Bundle
from zsl_runtime.decide import Decider, Policy
from zsl_runtime.descriptions import table_paths
from zsl_runtime.errors import LabelError, ZslError
from zsl_runtime.head import LabelRequest, load_head
from zsl_runtime.image_encoder import ImageEncoder, image_recipe
from zsl_runtime.label_vectors import NO_LABELS
from zsl_runtime.labels import check_encodable
from zsl_runtime.pipeline import Pipeline
from zsl_runtime.progress import SILENT, Progress
from zsl_runtime.rows import Row
from zsl_runtime.sources import Finder, Source


class Classifier:
    """Labels images, or says "unknown".

    Args:
        labels: class names, or a mapping from each name to a description that is encoded in its place.
        classes: a label file, in place of `labels`. A baked or trained bundle needs neither.
        bundle: a folder that `zsl-edge export` wrote, or "pretrained". By default ./zsl-model if it
            exists, else the pretrained model, which is downloaded (1.5 GB) and converted on first use.
        prompts: templates with `{}` for the label. Several are averaged.
        attributes, word_vectors: files that describe new unseen labels to a bundle trained with such files.
        favour_unseen: added to the log-odds of a trained bundle's unseen labels.
        top_k: how many candidates each row lists.
        threshold: an image whose `fit` is below this is unknown.
        closed_set: always pick a label.

    Raises:
        ZslError: the labels, the bundle or the installation cannot be used.
    """

    labels: tuple[str, ...]
    description: str  # one line: bundle, device, precision and training
    _pipeline: Pipeline | None

    def __init__(
        self,
        labels: Iterable[str] | Mapping[str, str] | None = None,
        *,
        classes: str | os.PathLike[str] | None = None,
        bundle: str | os.PathLike[str] | None = None,
        prompts: str | Sequence[str] = (),
        attributes: str | os.PathLike[str] | None = None,
        word_vectors: str | os.PathLike[str] | None = None,
        favour_unseen: float = 0,
        top_k: int = Policy.top_k,
        threshold: float = Policy.threshold,
        closed_set: bool = False,
        progress: Progress = SILENT,
    ) -> None:
        tables = table_paths(*(Path(path) if path else None for path in (attributes, word_vectors)))
        templates = [prompts] if isinstance(prompts, str) else list(prompts)
        request = LabelRequest(gather_labels(labels, classes), templates, tables, favour_unseen)
        policy = Policy(top_k, threshold, closed_set)
        choice = choose_bundle(bundle)
        if choice == PRETRAINED:  # before a download that may take minutes
            if not request.labels:
                raise LabelError(NO_LABELS)
            check_encodable(request.labels)

        def load(opened: Bundle) -> Pipeline:
            image_recipe(opened)
            # Labels first, so that the text encoder is gone before the image encoder loads.
            head = load_head(opened, request, progress)
            self.labels = tuple(label.name for label in head.labels)
            self.description = describe_bundle(choice, opened)
            return Pipeline(ImageEncoder(opened), Decider(head, policy))

        self._pipeline = load_bundle(choice, load, progress)
        self._finder = Finder()

    def classify(self, sources: Source | Iterable[Source]) -> Generator[Row, None, None]:
        """Yield one row for each image, lazily and in order. A bad image is an error row, not an exception.

        A source is a file, a folder, a PIL image, or a uint8 array of shape (height, width) or
        (height, width, 3 or 4) in RGB order. A four-dimensional array is a batch of images.
        """
        if self._pipeline is None:
            raise ZslError("This classifier is closed.")
        if isinstance(sources, bytes | io.IOBase):
            raise ZslError("For an image held in bytes or an open file, pass PIL.Image.open(...) of it.")
        if isinstance(sources, str | os.PathLike | Image.Image) or (
            isinstance(sources, np.ndarray) and sources.ndim != 4
        ):
            sources = [sources]
        return self._pipeline.run(self._finder.find(iter(sources)))

    @property
    def skipped(self) -> int:
        """How many hidden entries and files that are not images have been passed over so far."""
        return self._finder.skipped

    def close(self) -> None:
        """Free the model."""
        self._pipeline = None

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
