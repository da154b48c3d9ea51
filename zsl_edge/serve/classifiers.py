"""The server's `Classifier`, and those of the labels and options that requests have given lately."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from cachetools import LRUCache
from fastapi import HTTPException

from zsl_edge.classifier import Classifier
from zsl_edge.encoder import Encoder
from zsl_edge.serve.workers import Workers
from zsl_runtime.core.errors import LabelError
from zsl_runtime.encoders.label_vectors import NO_LABELS

# In labels, of about 3 kB each. Every classifier also holds the everyday nouns.
_ROOM, _FIXED_SIZE = 32_000, 1_000

_Key = frozenset[tuple[str, object]]


class Classifiers:
    def __init__(self, encoder: Encoder, defaults: Mapping[str, Any]) -> None:
        """`defaults` are keyword arguments of `Classifier`. A mistake in them is raised here."""
        self.encoder, self.defaults = encoder, defaults
        self.default = self._build({})
        self._recent = LRUCache[_Key, Classifier](
            _ROOM, lambda classifier: min(_FIXED_SIZE + len(classifier.labels), _ROOM // 2)
        )
        self._building: dict[_Key, asyncio.Future[Classifier | None]] = {}

    async def get(self, options: Mapping[str, object], workers: Workers) -> Classifier:
        """For a request's keyword arguments. Requests that ask for the same share the work."""
        changes = {name: value for name, value in options.items() if value != self.defaults.get(name)}
        key = frozenset(changes.items())
        classifier = self._recent.get(key) if changes else self.default
        if changes and not classifier:
            if key not in self._building:
                self._building[key] = workers.run(partial(self._build, changes))
                self._building[key].add_done_callback(lambda _: self._building.pop(key))
            if classifier := await self._building[key]:
                self._recent[key] = classifier
        if not classifier:
            raise HTTPException(422, "This server has no labels of its own. Send each as a `label` field.")
        return classifier

    def _build(self, changes: Mapping[str, Any]) -> Classifier | None:
        """None if there are no labels."""
        try:
            return Classifier(encoder=self.encoder, **{**self.defaults, **changes})
        except LabelError as error:
            if str(error) != NO_LABELS:
                raise
            return None
