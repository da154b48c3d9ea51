"""Labels to unit vectors. The model loads only for text that is not cached, and is freed on return."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS, TEXT_GRAPH, TOKEN_TABLE, TextRecipe, weights_of
from zsl_runtime.cache.vectors import TEXT, VectorCache
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.forks import ForkSafeLock
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.keys import text_encoder_key
from zsl_runtime.encoders.tokenizer import Tokenizer
from zsl_runtime.labels.label import Label, check_encodable, refuse_twins
from zsl_runtime.labels.wording import fill

_one_model = ForkSafeLock()  # each would take 450 MB


def text_files(recipe: TextRecipe) -> list[str]:
    """The files of a bundle that make up its text encoder."""
    return [TEXT_GRAPH, weights_of(TEXT_GRAPH), TOKEN_TABLE, recipe.tokenizer]


class TextEncoder:
    def __init__(self, bundle: Bundle, recipe: TextRecipe) -> None:
        self._bundle = bundle
        self._recipe = recipe
        self._cache = VectorCache(TEXT, text_encoder_key(recipe, bundle.manifest, text_files(recipe)))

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
            return np.empty((0, self._bundle.load(NOUN_VECTORS, np.load).shape[1]), np.float32)
        known = self._vectors({label.words: label for label in labels}, "texts")
        return np.stack([known[label.words] for label in labels])

    def _vectors(self, labels_by_text: Mapping[str, Label], what: str) -> dict[str, Floats]:
        with closing(self._cache):
            known = {text: vector for text in labels_by_text if (vector := self._cache.get(text)) is not None}
            if new := {text: label for text, label in labels_by_text.items() if text not in known}:
                with _one_model.lock:
                    known |= self._run_model(new, what)
        return known

    def _run_model(self, labels_by_text: Mapping[str, Label], what: str) -> dict[str, Floats]:
        ids = self._tokenize(labels_by_text)
        vectors = {}
        with stage(f"Encoding {what}", len(ids)) as advance:
            with ThreadPoolExecutor(1) as pool:  # checking the two files is most of the wait for one new text
                loading = pool.submit(self._bundle.load, TOKEN_TABLE, partial(np.load, mmap_mode="r"))
                model = self._bundle.load(TEXT_GRAPH, OnnxRuntimeCpu)
            table = loading.result()

            def encode_one(text: str) -> tuple[str, Floats]:
                return text, unit_length(model.run(table[ids[text]][None].astype(np.float32))[0])

            for text, vector in map_in_order(encode_one, ids):
                if not np.isfinite(vector).all():
                    raise labels_by_text[text].error("gets a non-finite vector from the text encoder.")
                self._cache.put(text, vector)
                vectors[text] = vector
                advance()
        return vectors

    def _tokenize(self, labels_by_text: Mapping[str, Label]) -> dict[str, list[int]]:
        tokenizer = self._bundle.load(self._recipe.tokenizer, partial(Tokenizer, recipe=self._recipe))
        ids = {}
        for text, label in labels_by_text.items():
            try:
                ids[text] = tokenizer.ids(text)
            except ValueError as fault:
                raise label.error(str(fault)) from None
        return ids
