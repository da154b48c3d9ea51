"""Labels to unit vectors, through the cache. The model loads only for new text, and threads share it."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS, TEXT_GRAPH, TOKEN_TABLE, TextRecipe, weights_of
from zsl_runtime.bundle.stored_table import StoredTable
from zsl_runtime.cache.vectors import TEXT, VectorCache
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.forks import ForkSafeLock, restart_after_fork
from zsl_runtime.core.parallel import allowed_cores, map_in_order
from zsl_runtime.core.progress import stage
from zsl_runtime.labels.label import Label, check_encodable, refuse_twins
from zsl_runtime.labels.wording import fill

_BATCH_SIZE = 4  # fewer wait for the weights to come from memory, and more outgrow the core's cache


class Tokenizer:
    """A SentencePiece model loads in a fraction of the time and memory of the equivalent tokenizer.json, so
    bundles hold that when the encoder has one. Folders saved by transformers 5 have only the JSON form.
    """

    def __init__(self, model: bytes, recipe: TextRecipe) -> None:
        self._split: Callable[[str], list[int]]
        id_of: Callable[[str], Any]
        if recipe.tokenizer.endswith(".json"):
            import tokenizers

            pieces = tokenizers.Tokenizer.from_buffer(model)
            pieces.no_padding()
            pieces.no_truncation()
            self._split = lambda text: pieces.encode(text, add_special_tokens=False).ids
            id_of = pieces.token_to_id
        else:
            import sentencepiece

            processor = sentencepiece.SentencePieceProcessor(model_proto=model)
            self._split = processor.encode
            id_of = processor.piece_to_id
        self._end, self._pad = id_of(recipe.end_token), id_of(recipe.pad_token)
        self._length = recipe.length

    def ids(self, text: str) -> list[int]:
        """Always the full length: the model reads the last position, so less padding changes the vector.

        Raises ValueError, worded to follow a label's name, for text that does not fit.
        """
        ids = [*self._split(text), self._end]
        if len(ids) > self._length:
            raise ValueError(
                f"is too long for the encoder: {len(ids)} tokens with its prompt, and the limit is "
                f"{self._length}. Shorten it."
            )
        return ids + [self._pad] * (self._length - len(ids))


def text_files(recipe: TextRecipe) -> list[str]:
    """The files of a bundle that make up its text encoder."""
    return [TEXT_GRAPH, weights_of(TEXT_GRAPH), TOKEN_TABLE, recipe.tokenizer]


def model_key(bundle: Bundle, recipe: TextRecipe) -> str:
    return str([recipe, *bundle.manifest.records(*text_files(recipe))])


class TextModel:
    """Its callers take turns on one thread a core, so that a long list stalls neither others nor images."""

    def __init__(self, bundle: Bundle, recipe: TextRecipe) -> None:
        restart_after_fork(self)
        table = self._threads.submit(StoredTable, bundle, TOKEN_TABLE)
        self._tokenizer = Tokenizer(bundle.read(recipe.tokenizer), recipe)
        self._graph = bundle.load(TEXT_GRAPH, OnnxRuntimeCpu)
        self._table = table.result()

    def restart(self) -> None:
        self._threads = ThreadPoolExecutor(allowed_cores(), thread_name_prefix="zsl-edge-text")

    def encode(self, labels_by_text: Mapping[str, Label]) -> Iterator[tuple[str, Floats]]:
        """Each text with its unit vector. An error names the text's label."""
        ids = {}
        for text, label in labels_by_text.items():
            try:
                ids[text] = self._tokenizer.ids(text)
            except ValueError as fault:
                raise label.error(str(fault)) from None
        texts, size = list(ids.values()), min(_BATCH_SIZE, math.ceil(len(ids) / allowed_cores()))
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        for text, vector in zip(ids, chain.from_iterable(map_in_order(self._run, batches)), strict=True):
            if not np.isfinite(vector).all():
                raise labels_by_text[text].error("gets a non-finite vector from the text encoder.")
            yield text, vector

    def _run(self, ids: list[list[int]]) -> Floats:
        return unit_length(self._threads.submit(self._graph.run, self._table.rows(ids)).result())


_loaded: WeakValueDictionary[tuple[Path, str], TextModel] = WeakValueDictionary()
# A lock for each model, since loading a damaged one converts another.
_loading: WeakValueDictionary[tuple[Path, str], ForkSafeLock] = WeakValueDictionary()


def shared_model(bundle: Bundle, recipe: TextRecipe) -> TextModel:
    key = bundle.folder, model_key(bundle, recipe)
    loading = _loading.setdefault(key, ForkSafeLock())
    with loading.lock:
        return _loaded.get(key) or _loaded.setdefault(key, TextModel(bundle, recipe))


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
