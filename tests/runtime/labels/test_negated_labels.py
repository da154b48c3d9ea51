"""Which labels say that a thing is absent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.labels.label import Label, parse_labels
from zsl_runtime.labels.negation import find_negations


def read(*lines):
    return [
        (found.thing.name, found.subject and found.subject.name, found.opposite and found.opposite.name)
        for found in find_negations(parse_labels(lines))
    ]


@pytest.mark.parametrize(
    "line",
    [
        *["no helmet", "NO_HELMET", "No-Helmet", "NoHelmet", "not helmet", "not a helmet", "non-helmet"],
        *["without helmet", "Without a helmet", "helmet absent", "helmet_not_present", "no helmet visible"],
        *["not wearing a helmet", "a photo without a helmet", "there is no helmet", "unsafe\tno helmet"],
    ],
)
def test_each_spelling_is_found_alone_and_beside_its_opposite(line):
    assert read(line) == [("helmet", None, None)]
    assert read("dog", line, "Helmet") == [("Helmet", None, "Helmet")]


@pytest.mark.parametrize(
    ("opposite", "negated", "thing", "subject"),
    [
        ("person with a helmet", "person without a helmet", "helmet", "person"),
        ("a worker wearing a mask", "a worker not wearing a mask", "mask", "a worker"),
        ("worker_helmet", "worker_no_helmet", "helmet", "worker"),
        ("picture frame with a photo", "picture frame with no photo", "photo", "picture frame"),
        ("with_mask", "without_mask", "mask", None),
        ("car present", "car absent", "car", None),
        ("a cat", "not a cat", "a cat", None),
        ("hotdog", "not hot dog", "hotdog", None),
        ("puppy", "no puppies", "puppy", None),
        ("bus", "no buses", "bus", None),
        ("person", "no people", "person", None),
        ("person", "no one", "person", None),
        ("smoking", "no smoking", "smoking", None),
        ("stop sign", "no stop sign", "stop sign", None),
        ("sports car", "non-sports car", "sports car", None),
        ("helmet\ta yellow hard hat", "no helmet", "helmet", None),
    ],
)
def test_a_pair_is_found(opposite, negated, thing, subject):
    assert read(opposite, negated) == [(thing, subject, opposite.split("\t")[0])]


@pytest.mark.parametrize(
    "lines",
    [
        *(
            [name]
            for name in ("No. 5", "no 5", "Chanel No. 5", "no entry", "non-stick pan", "notebook", "no")
        ),
        *(
            [name]
            for name in ("nose", "forget-me-not", "touch-me-not balsam", "no dogs allowed", "no_signal")
        ),
        ["no parking sign"],
        ["no parking sign", "parking sign"],
        ["No. Five", "five"],
        ["non-stick pan", "pan"],
        ["non-electric kettle"],
        ["table", "notable"],
        ["parking", "no parking", "no entry", "no vehicles"],
        ["helmet", "no helmet\ta bare head"],
    ],
)
def test_a_name_is_not_a_negation(lines):
    assert read(*lines) == []


TEXT = "no not non without absent with a the is present photo of one cat cats 5 sign"
WORDS = st.sampled_from(TEXT.split())


@given(st.lists(st.lists(WORDS, min_size=1, max_size=5).map(" ".join), min_size=1, max_size=4, unique=True))
def test_a_negation_rests_on_labels_that_have_words_and_are_not_negated(names):
    negations = find_negations([Label(name) for name in names])
    negated = {found.label for found in negations}
    for found in negations:
        assert all(part.words for part in found.parts)
        assert negated.isdisjoint([*found.parts, found.opposite])


@pytest.mark.parametrize(
    ("line", "thing"), [("nofire", "fire"), ("NOTUMOR", "Tumor"), ("nonsmoker", "smoker")]
)
def test_one_word_is_a_negation_only_beside_its_opposite(line, thing):
    assert read(line, thing) == [(thing, None, thing)]
    assert read(line, "dog") == []
