"""Labels to unit vectors, through the cache. The model loads only for text that is not in it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS, TextRecipe
from zsl_runtime.cache.vectors import TEXT, VectorCache
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.text_model import model_key, shared_model
from zsl_runtime.labels.label import Label, check_encodable, refuse_twins
from zsl_runtime.labels.wording import fill


class TextEncoder:
    def __init__(self, bundle: Bundle, recipe: TextRecipe) -> None:
        self._bundle = bundle
        self._recipe = recipe
        self._cache = VectorCache(TEXT, model_key(bundle, recipe))

    def encode(self, labels: Sequence[Label], prompts: Sequence[str], what: str = "labels") -> Floats:
        """(labels, dimensions): each label's mean over the prompts. `what` names them in the progress."""
        check_encodable(labels)
        texts = [[fill(prompt, label.words) for prompt in prompts] for label in labels]
        known = self._vectors(
            {text: label for label, row in zip(labels, texts, strict=True) for text in row}, what
        )
        vectors = np.empty((len(labels), len(known[texts[0][0]])), np.float32)
        for vector, row in zip(vectors, texts, strict=True):  # in place: 20,000 of them take 60 MB
            vector[:] = unit_length(np.mean([known[text] for text in row], axis=0))
        refuse_twins(labels, (hashlib.sha256(vector.tobytes()).digest() for vector in vectors))
        return vectors

    def encode_texts(self, texts: Iterable[str]) -> Floats:
        """(texts, dimensions), with no prompt. They are cleaned as labels are, and may repeat."""
        labels = []
        for number, text in enumerate(texts, start=1):
            if not isinstance(text, str):
                raise LabelError(f"text {number} must be a string, not {type(text).__name__}.")
            labels.append(label := Label(text, origin=f"text {number}"))
            if not label.words:
                raise label.error("has no words.")
        if not labels:
            return np.empty((0, self._bundle.array(NOUN_VECTORS).shape[1]), np.float32)
        known = self._vectors({label.words: label for label in labels}, "texts")
        return np.stack([known[label.words] for label in labels])

    def _vectors(self, labels_by_text: Mapping[str, Label], what: str) -> dict[str, Floats]:
        with closing(self._cache):
            known = {text: vector for text in labels_by_text if (vector := self._cache.get(text)) is not None}
            if new := {text: label for text, label in labels_by_text.items() if text not in known}:
                with stage(f"Encoding {what}", len(new)) as advance:
                    for text, vector in shared_model(self._bundle, self._recipe).encode(new):
                        self._cache.put(text, vector)
                        known[text] = vector
                        advance()
        return known
