"""Chooses prompts in the labels' language: after "a photo of a", Polish `pies` (dog) reads as pastry."""

import json
import re
from collections.abc import Sequence
from contextlib import closing

from zsl_runtime.cache.vectors import TEXT, VectorCache
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

_RULE = "label language 3"  # part of the cache's key: raise it when the rule changes
# "Photo", by wordfreq's code for each of its languages that is written in Latin letters. Model-written.
_PHOTO = dict.fromkeys(["ca", "da", "de", "es", "id", "it", "ms", "nb", "nl", "pt", "sv"], "foto") | {
    "cs": "fotografie",
    "fi": "kuva",
    "fil": "larawan",
    "fr": "photo",
    "hu": "fotó",
    "is": "mynd",
    "lt": "nuotrauka",
    "lv": "attēls",
    "pl": "zdjęcie",
    "ro": "fotografie",
    "sh": "fotografija",
    "sk": "fotografia",
    "sl": "fotografija",
    "tr": "fotoğraf",
    "vi": "ảnh",
}
_SPECIES = re.compile(r"[A-Z][a-z]+[ _][a-z]+")  # a short list of these can pass for Spanish: Rana temporaria
_MOST_LABELS = 200
# Frequencies are on the Zipf scale: 3 is once in a million words, and 4 is ten times that.
_UNLISTED, _LEAD = 1.0, 1.5


def prompts_for(labels: Sequence[Label]) -> Sequence[str]:
    """The English default, unless the list is clearly in another language."""
    sample = labels[:: 1 + len(labels) // _MOST_LABELS]
    words = {word for label in sample if not label.is_code for word in label.words.split()}
    words = {word for word in words if word[0].isalpha()}
    if 2 * sum(not any(map(_is_latin, word)) for word in words) > len(words):
        return (*DEFAULT_PROMPTS, "{}")  # nothing in another script can be taken for an English word
    if not words or all(_SPECIES.fullmatch(label.description or label.name) for label in sample):
        return DEFAULT_PROMPTS
    with closing(VectorCache(TEXT, _RULE)) as cache:
        key = json.dumps(sorted(words))
        if (language := cache.get_bytes(key)) is None:
            cache.put_bytes(key, language := language_of(words).encode())
    photo = _PHOTO.get(language.decode())
    # The bare label halves the harm of a wrong guess, and rejects more outsiders.
    return ("{}", f"{photo} {{}}") if photo else DEFAULT_PROMPTS


def language_of(words: set[str]) -> str:
    """The language in which these words are clearly more common than in English, or else "en".

    Detectors that count letters are unreliable on a few nouns. Names, loanwords and Latin are about as
    common in English as anywhere, so they stay English.
    """
    english = _frequencies(words, "en", "small")
    if len(english) == len(words) or 2 * len(english) > len(words) + 1:
        return "en"
    english = _frequencies(words, "en", "large")

    def total(frequencies: dict[str, float]) -> float:
        return sum(max(zipf - _UNLISTED, 0) for zipf in frequencies.values())

    known = {language: _frequencies(words, language, "small") for language in _PHOTO}
    best = max(known, key=lambda language: total(known[language]))
    if all(word.isascii() and len(word) <= 3 for word in known[best]):  # codes, such as "nok" and "mel"
        return "en"
    # Chance leads grow with the root of the number of words.
    return best if total(known[best]) - total(english) > _LEAD * len(words) ** 0.5 else "en"


def _frequencies(words: set[str], language: str, size: str) -> dict[str, float]:
    import wordfreq

    # Read directly, since wordfreq's look-ups would keep every language's list in memory.
    buckets = wordfreq.read_cBpack(wordfreq.available_languages(size)[language])
    return {
        word: wordfreq.cB_to_zipf(-centibels)
        for centibels, bucket in enumerate(buckets)
        for word in words.intersection(bucket)
    }


def _is_latin(letter: str) -> bool:
    return letter < "\u0370" or "\u1e00" <= letter <= "\u1eff"
