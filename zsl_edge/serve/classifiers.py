"""The server's `Classifier`, and those of the labels and options that requests have given lately."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from cachetools import LRUCache
from fastapi import HTTPException

from zsl_edge.api.classifier import Classifier
from zsl_edge.api.encoder import Encoder
from zsl_runtime.core.errors import LabelError
from zsl_runtime.encoders.label_vectors import NO_LABELS
from zsl_runtime.pipeline.options import LabelOptions, Options

# In labels, of about 3 kB each. Every classifier also holds the everyday nouns, and perhaps examples.
_ROOM, _NOUNS, _EXAMPLES = 32_000, 1_000, 3_000
_LEARNING_AT_ONCE = 2  # learning from thousands of examples takes hundreds of megabytes

_Key = tuple[LabelOptions, object]
_Build = Callable[[], Classifier | None]


class Classifiers:
    def __init__(self, encoder: Encoder, defaults: Options) -> None:
        """A mistake in the `defaults` is raised here."""
        self.encoder, self.defaults = encoder, defaults
        self._learning: threading.Semaphore | None = None
        self.default = self._build(defaults)
        if self.default and self.default.seen:
            self._learning = threading.Semaphore(_LEARNING_AT_ONCE)
        self._recent = LRUCache[_Key, Classifier](_ROOM, _size_of)
        self._building: dict[_Key, asyncio.Future[Classifier | None]] = {}

    async def get(
        self, asked: Options, start: Callable[[_Build], asyncio.Future[Classifier | None]]
    ) -> Classifier:
        """`start` runs the building of a new one. Requests that need the same one share that."""
        is_default = (key := _key_of(asked)) == _key_of(self.defaults)
        classifier = self.default if is_default else self._recent.get(key)
        if not (is_default or classifier):
            if key not in self._building:
                self._building[key] = start(partial(self._build, asked))
                self._building[key].add_done_callback(lambda _: self._building.pop(key))
            if classifier := await self._building[key]:
                self._recent[key] = classifier
        if not classifier:
            raise HTTPException(422, "This server has no labels of its own. Send each as a `label` field.")
        return classifier

    def _build(self, options: Options) -> Classifier | None:
        """None if there are no labels."""
        try:
            with self._learning or nullcontext():
                return Classifier(encoder=self.encoder, **options.keywords(LabelOptions))
        except LabelError as error:
            if str(error) != NO_LABELS:
                raise
            return None


def _key_of(options: Options) -> _Key:
    """A classifier learns its examples anew whenever the regions change."""
    return LabelOptions.pick(vars(options)), options.region if options.examples else None


def _size_of(classifier: Classifier) -> int:
    return min(len(classifier.labels) + _NOUNS + _EXAMPLES * bool(classifier.seen), _ROOM // 2)
