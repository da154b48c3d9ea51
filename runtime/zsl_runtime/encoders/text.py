"""Labels to unit vectors. The model loads only for text that is not cached, and is freed on return."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import closing

import numpy as np

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import TEXT_GRAPH, TOKEN_TABLE, TextRecipe, weights_of
from zsl_runtime.cache.vectors import TEXT, VectorCache
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import SILENT, Progress
from zsl_runtime.encoders.tokenizer import Tokenizer
from zsl_runtime.labels.label import Label, check_encodable, refuse_twins
from zsl_runtime.labels.wording import fill


def text_files(recipe: TextRecipe) -> list[str]:
    """The files of a bundle that make up its text encoder."""
    return [TEXT_GRAPH, weights_of(TEXT_GRAPH), TOKEN_TABLE, recipe.tokenizer]


class TextEncoder:
    def __init__(self, bundle: Bundle, recipe: TextRecipe, progress: Progress = SILENT) -> None:
        self._bundle = bundle
        self._recipe = recipe
        self._progress = progress
        self._cache = VectorCache(
            TEXT, [recipe, *(bundle.manifest.files[name] for name in text_files(recipe))], progress
        )

    def encode(self, labels: Sequence[Label], prompts: Sequence[str], what: str = "labels") -> Floats:
        """(labels, dimensions): each label's mean over the prompts. `what` names them in the progress."""
        check_encodable(labels)
        texts = [[fill(prompt, label.words) for prompt in prompts] for label in labels]
        owners = {text: label for label, own in zip(labels, texts, strict=True) for text in own}
        with closing(self._cache):
            known = {text: vector for text in owners if (vector := self._cache.get(text)) is not None}
            if new := {text: label for text, label in owners.items() if text not in known}:
                known |= self._run_model(new, what)
        vectors = np.empty((len(labels), len(known[texts[0][0]])), np.float32)
        for vector, own in zip(vectors, texts, strict=True):  # in place: 20,000 of them take 60 MB
            vector[:] = unit_length(np.mean([known[text] for text in own], axis=0))
        refuse_twins(labels, (hashlib.sha256(vector.tobytes()).digest() for vector in vectors))
        return vectors

    def _run_model(self, owners: Mapping[str, Label], what: str) -> dict[str, Floats]:
        ids = self._tokenize(owners)
        vectors = {}
        with self._progress.stage(f"Encoding {what}", len(ids)) as advance:
            table = np.load(self._bundle.verified(TOKEN_TABLE), mmap_mode="r")
            model = OnnxRuntimeCpu(self._bundle.verified_graph(TEXT_GRAPH))

            def encode_one(text: str) -> tuple[str, Floats]:
                return text, unit_length(model.run(table[ids[text]][None].astype(np.float32))[0])

            for text, vector in map_in_order(encode_one, ids):
                if not np.isfinite(vector).all():
                    raise owners[text].error("gets a non-finite vector from the text encoder.")
                self._cache.put(text, vector)
                vectors[text] = vector
                advance()
        return vectors

    def _tokenize(self, owners: Mapping[str, Label]) -> dict[str, list[int]]:
        tokenizer = Tokenizer(self._bundle.verified(self._recipe.tokenizer), self._recipe)
        ids = {}
        for text, label in owners.items():
            try:
                ids[text] = tokenizer.ids(text)
            except ValueError as fault:
                raise label.error(str(fault)) from None
        return ids
