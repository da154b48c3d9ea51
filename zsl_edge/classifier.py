"""The public API."""

import io
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from zsl_export.pretrained import load_pretrained
from zsl_runtime.bundle import Bundle
from zsl_runtime.decide import Decider, Policy
from zsl_runtime.errors import LabelError, ZslError
from zsl_runtime.image_encoder import ImageEncoder
from zsl_runtime.label_vectors import NO_LABELS, load_label_vectors
from zsl_runtime.labels import Label, check_encodable, parse_labels, read_labels
from zsl_runtime.pipeline import Pipeline
from zsl_runtime.progress import SILENT, Progress
from zsl_runtime.rows import Row
from zsl_runtime.sources import Finder, Source
from zsl_runtime.wheels import check_wheels
from zsl_runtime.wording import check_prompts

DEFAULT_BUNDLE = Path("zsl-model")
PRETRAINED = "pretrained"


class Classifier:
    """Labels images, or says "unknown".

    Args:
        labels: class names, or a mapping from each name to a description that is encoded in its place.
        classes: a label file, in place of `labels`. A bundle with baked labels needs neither.
        bundle: a folder that `zsl-edge export` wrote, or "pretrained". By default ./zsl-model if it
            exists, else the pretrained model, which is downloaded (1.5 GB) and converted on first use.
        prompts: templates with `{}` for the label. Several are averaged.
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
        top_k: int = Policy.top_k,
        threshold: float = Policy.threshold,
        closed_set: bool = False,
        progress: Progress = SILENT,
    ) -> None:
        wanted = gather_labels(labels, classes)
        templates = [prompts] if isinstance(prompts, str) else list(prompts)
        check_prompts(templates)
        policy = Policy(top_k, threshold, closed_set)
        check_wheels()
        if bundle is None:
            bundle = DEFAULT_BUNDLE if os.path.lexists(DEFAULT_BUNDLE) else PRETRAINED

        def load(opened: Bundle) -> Pipeline:
            # Labels first, so that the text encoder is gone before the image encoder loads.
            used, vectors = load_label_vectors(opened, wanted, templates, progress)
            encoder, manifest = ImageEncoder(opened), opened.manifest
            self.labels = tuple(label.name for label in used)
            self.description = (
                f"Bundle {os.fspath(bundle)} ({manifest.encoder.name}), {encoder.backend.device}, "
                f"{manifest.precision}, {manifest.training}"
            )
            return Pipeline(encoder, Decider(opened, used, vectors, policy))

        if bundle == PRETRAINED:
            if not wanted:
                raise LabelError(NO_LABELS)
            check_encodable(wanted)
            self._pipeline = load_pretrained(load, progress)
        else:
            self._pipeline = load(Bundle.open(Path(bundle)))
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


def gather_labels(
    labels: Iterable[str] | Mapping[str, str] | None, classes: str | os.PathLike[str] | None
) -> list[Label]:
    if classes is not None:
        if labels is not None:
            raise LabelError("Give the labels in one way: --classes FILE or --label NAME, not both.")
        return read_labels(Path(classes))
    if isinstance(labels, str | os.PathLike):
        raise LabelError('`labels` takes a list of names. For a label file, write classes="labels.txt".')
    if isinstance(labels, Mapping):
        return parse_labels(f"{name}\t{description or ''}" for name, description in labels.items())
    return [] if labels is None else parse_labels(labels)
