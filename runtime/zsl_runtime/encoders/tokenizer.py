"""Text to token ids.

A SentencePiece model loads in a fraction of the time and memory of the equivalent tokenizer.json, so
bundles hold that when the encoder has one. Folders saved by transformers 5 have only the JSON form.
"""

from collections.abc import Callable
from typing import Any

from zsl_runtime.bundle.manifest import TextRecipe


class Tokenizer:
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
