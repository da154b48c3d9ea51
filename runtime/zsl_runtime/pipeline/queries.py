"""What a search looks for. docs/design/search.md has the method and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats, sigmoid
from zsl_runtime.core.errors import BundleError
from zsl_runtime.encoders.label_vectors import choose_labels, default_prompts, name_vectors
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.examples.fit import lone_example_log_odds
from zsl_runtime.heads.names import name_head
from zsl_runtime.heads.tags import with_tags
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import DECIMALS, Decider, Policy
from zsl_runtime.pipeline.rows import Row


class Query(Protocol):
    hides_banners: bool
    uses_windows: bool

    def cosine(self, image: Part) -> float:
        """Quick enough for every picture. It picks the candidates."""

    def rows(self, images: Sequence[Part]) -> Iterator[tuple[float, Row]]:
        """Of the candidates, each with the value that ranks it."""


class TextQuery:
    """A picture fits the text as it would fit a tag of that name."""

    def __init__(self, bundle: Bundle, text: Label, policy: Policy, uses_windows: bool) -> None:
        if not bundle.manifest.names:
            raise BundleError(
                f"The encoder of {bundle.folder} reads no text. Use `like`, or `bundle='pretrained'`."
            )
        labels = choose_labels(bundle, [text])
        prompts = default_prompts(bundle, labels)
        vectors = name_vectors(bundle, labels, prompts)
        head = name_head(bundle, labels, vectors, prompts=prompts)
        self._decider = Decider(with_tags(bundle, head, prompts), policy)
        self._vector: Floats = vectors[0]
        self.hides_banners, self.uses_windows = head.ignores_banners, uses_windows

    def cosine(self, image: Part) -> float:
        whole = float(image.vector @ self._vector)
        if not (windows := image.windows):
            return whole
        return (
            2 * float((windows.levels.astype(np.float32) @ self._vector * windows.steps).max()) + whole
        ) / 3

    def rows(self, images: Sequence[Part]) -> Iterator[tuple[float, Row]]:
        for image in images:
            (scores,) = self._decider.scores([image])
            (row,) = self._decider.rows_of(scores, [image])
            box = row.tags[0].box if row.tags else None
            yield float(scores.fit_log_odds[0, 0]), replace(row, box=box, top=None, tags=None)


class PhotoQuery:
    """A picture fits the photo as it would fit a class that has only that example."""

    hides_banners = True  # or all of one camera's pictures would be alike
    uses_windows = False

    def __init__(self, name: str, vector: Floats, policy: Policy) -> None:
        self._name, self._vector, self._policy = name, vector, policy

    def cosine(self, image: Part) -> float:
        return float(image.vector @ self._vector)

    def rows(self, images: Sequence[Part]) -> Iterator[tuple[float, Row]]:
        cosines = np.array([self.cosine(image) for image in images])
        fits = sigmoid(lone_example_log_odds(cosines)).round(DECIMALS)
        for image, cosine, fit in zip(images, cosines.tolist(), fits.tolist(), strict=True):
            score = round(min(max(cosine, 0), 1), DECIMALS)
            row = Row(**vars(image.origin), status="ok", label=self._name, score=score, fit=fit)
            is_like = fit >= self._policy.threshold
            yield cosine, row if is_like else replace(row, status="unknown", label=None, reason="other")
