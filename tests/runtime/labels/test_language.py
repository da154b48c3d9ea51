"""The default prompt follows the labels' language."""

import sys

import pytest

from zsl_edge import Classifier
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.labels.language import prompts_for
from zsl_runtime.labels.wording import DEFAULT_PROMPTS


def prompts(names):
    return prompts_for(parse_labels(names.split(", ")))


@pytest.mark.parametrize(
    ("names", "prompt"),
    [
        ("kot, pies", "zdjęcie {}"),
        ("Hund, Katze", "foto {}"),
        ("chat, chien", "photo {}"),
        ("kedi, köpek, kuş", "fotoğraf {}"),
        ("a1\tkoń, a2\tpies", "zdjęcie {}"),
        ("고양이, 개", "a photo of a {}"),
    ],
)
def test_a_short_list_gets_its_languages_prompt_and_the_bare_label(names, prompt):
    assert set(prompts(names)) == {prompt, "{}"}


@pytest.mark.parametrize(
    "names",
    [
        *["pies", "pies, cakes", "cat, dog, Hund", "tench, indri, bulbul", "sushi, ramen, paella"],
        *["vulpes vulpes, canis lupus", "Rana temporaria, Rosa canina", "sku_1, sku_2", "ok, nok", "1, 2"],
    ],
)
def test_english_latin_and_codes_keep_the_english_prompt(names):
    assert prompts(names) == DEFAULT_PROMPTS


def test_a_list_that_was_met_before_needs_no_word_lists(monkeypatch):
    first = prompts("ptak, pies")
    monkeypatch.setitem(sys.modules, "wordfreq", None)
    assert prompts("pies, ptak") == first != DEFAULT_PROMPTS


def test_a_false_friend_is_read_in_its_own_language_unless_a_prompt_is_given(pretrained, photos):
    def label(**options):
        return next(Classifier(["chat", "chien", "fusée"], **options).classify([photos / "cat.jpg"]))

    assert label().label == "chat"
    assert label() == label(prompts=["{}", "photo {}"]) != label(prompts=DEFAULT_PROMPTS)


@pytest.mark.parametrize(
    ("given", "baked"), [((), ["{}", "zdjęcie {}"]), (DEFAULT_PROMPTS, [*DEFAULT_PROMPTS])]
)
def test_labels_are_baked_with_their_languages_prompt(tiny_encoder, tmp_path, given, baked):
    options = ExportOptions(str(tiny_encoder), labels=parse_labels(["kot", "pies"]), prompts=given)
    assert export_untrained(tmp_path / "bundle", options).manifest.prompts == baked
