"""Turns a label and a prompt template into the text that the encoder reads."""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import cache

from zsl_runtime.core.errors import LabelError

DEFAULT_PROMPTS = ("a photo of a {}",)

# Apostrophes sit inside a word, as do the invisible marks that pasted text brings along.
_DROPPED = frozenset("'\u2019\u02bc\u00ad\u200b\u200e\u200f\u2060\ufeff")

# NFKC tidies full-width letters and ligatures. But it splits Thai and Lao letters, joins Hangul ones that
# stand alone, and runs raised, lowered and fraction signs into their neighbours: 10² would be 102.
_SAFE_FOR_NFKC = re.compile("[^\u0e33\u0eb3\u0edc\u0edd\u3131-\u318e²³¹\u2070-\u209f¼-¾\u2150-\u215f™]+")

_SPELLING_MARK = re.compile(
    r"""(
        (?<=\d) [.,:/\u066b\u066c] (?=\d)  # 1.5, 1,000, 16:9, 3/4
      | (?<=\d) %
      | (?<![^\s(]) (?:-\.?|\.) (?=\d)  # -5, .22
      | (?<=\w) [\u05f3\u05f4] | \u0f0b | (?<=l) · (?=l)  # inside Hebrew, Tibetan and Catalan words
    )""",
    re.VERBOSE,
)


def canonical(text: str) -> str:
    """Lower case, without punctuation, as SigLIP was trained. `Red Fox.` and `red_fox` become `red fox`.

    A mark that is part of a number or of a word's spelling stays.
    """
    text = text.replace("\u00b4", "'")  # typed for an apostrophe
    text = _SAFE_FOR_NFKC.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    parts = _SPELLING_MARK.split(text.replace("İ", "i").lower())  # or the i would get a second dot
    parts[::2] = map(_without_punctuation, parts[::2])
    return " ".join("".join(parts).split())


def word_key(text: str) -> str:
    """What word vectors are looked up by. Bundles store these keys, so they cannot change."""
    return " ".join(_without_punctuation(unicodedata.normalize("NFKC", text).lower()).split())


def _without_punctuation(text: str) -> str:
    return "".join(map(_plain, text))


@cache
def _plain(character: str) -> str:
    if character in _DROPPED:
        return ""
    category = unicodedata.category(character)
    separates = character in string.punctuation or category[0] == "P" or category in ("Cc", "Cs")
    return " " if separates else character


def has_article(text: str) -> bool:
    return text.lower().startswith(("a ", "an ", "the "))


def without_article(words: str) -> str:
    return re.sub("^(an?|the) ", "", words)


def fill(prompt: str, words: str) -> str:
    """The canonical text of `prompt` with the canonical `words` in place of its `{}`."""
    if has_article(words):  # a description brings its own article
        prompt = re.sub(r"\ban? \{\}", "{}", prompt, flags=re.IGNORECASE)
    return canonical(prompt.replace("{}", words))


def check_prompts(prompts: Sequence[str]) -> None:
    for prompt in prompts:
        if "{}" not in prompt:
            raise LabelError(
                f'The prompt "{prompt}" needs {{}} where the label goes, as in "a photo of a {{}}".'
            )
