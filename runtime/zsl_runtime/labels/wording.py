"""Turns a label and a prompt template into the text that the encoder reads."""

import re
import string
import unicodedata
from collections.abc import Sequence

from zsl_runtime.core.errors import LabelError

DEFAULT_PROMPTS = ("a photo of a {}",)

# Apostrophes sit inside a word, as do the invisible marks that pasted text brings along.
_DROPPED = frozenset("'\u2019\u02bc\u00ad\u200b\u200e\u200f\u2060\ufeff")


def canonical(text: str) -> str:
    """Lower case, without punctuation, as SigLIP was trained. `Red Fox.` and `red_fox` become `red fox`."""
    return " ".join("".join(map(_plain, unicodedata.normalize("NFKC", text).lower())).split())


def _plain(character: str) -> str:
    if character in _DROPPED:
        return ""
    category = unicodedata.category(character)
    separates = character in string.punctuation or category[0] == "P" or category in ("Cc", "Cs")
    return " " if separates else character


def without_article(words: str) -> str:
    return re.sub("^(an?|the) ", "", words)


def fill(prompt: str, words: str) -> str:
    """The canonical text of `prompt` with the canonical `words` in place of its `{}`."""
    if without_article(words) != words:  # a description brings its own article
        prompt = re.sub(r"\ban? \{\}", "{}", prompt, flags=re.IGNORECASE)
    return canonical(prompt.replace("{}", words))


def check_prompts(prompts: Sequence[str]) -> None:
    for prompt in prompts:
        if "{}" not in prompt:
            raise LabelError(
                f'The prompt "{prompt}" needs {{}} where the label goes, as in "a photo of a {{}}".'
            )
