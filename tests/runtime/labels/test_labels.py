from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.gather import MAX_FILE_BYTES, read_labels
from zsl_runtime.labels.label import MAX_LABELS, Label, check_encodable
from zsl_runtime.labels.wording import canonical, check_prompts, fill

NAMES = ["Red Fox", "crane, the bird", "café", "고양이", "熊猫"]


def read(content):
    Path("labels.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    labels = read_labels(Path("labels.txt"))
    check_encodable(labels)
    return labels


@given(
    bom=st.sampled_from(["", "\ufeff"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\n \t\r\n"]),
    padding=st.sampled_from(["", " ", "\t", "\u00a0", "\u3000"]),
    last=st.booleans(),
)
def test_a_file_as_people_save_it(bom, line_end, padding, last):
    labels = read(bom + line_end.join(padding + name + padding for name in NAMES) + line_end * last)
    assert [(label.name, label.description) for label in labels] == [(name, None) for name in NAMES]


def test_a_description_is_what_the_encoder_reads():
    labels = read("C++\t Source code. \nC#\t\tsheet music\n")
    assert [(label.name, label.words) for label in labels] == [("C++", "source code"), ("C#", "sheet music")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "labels.txt, line 1: the file is empty"),
        ("\ufeff\r\n \n", "labels.txt, line 1: the file is empty"),
        ("cat\r\ncafé\r\n".encode("cp1252"), "labels.txt, line 2: this is not UTF-8"),
        ("cat".encode("utf-16"), "labels.txt, line 1: this is not UTF-8"),
        ("cat".encode("utf-16-le"), "labels.txt, line 1: this is not UTF-8"),
        ("C++\n\nC#", r'labels.txt, line 3: "C#" and "C\+\+" \(labels.txt, line 1\).*description'),
        ("cat\n???", "line 2: .* only punctuation"),
        ("cat\ta pet\tan animal", "line 1: .* more than two columns"),
        pytest.param("word " * 1000, "line 1: .* too long", id="long line"),
        pytest.param("a" * (MAX_FILE_BYTES + 1), "limit of 16 MB", id="large file"),
        pytest.param("\n".join(map(str, range(MAX_LABELS + 1))), "limit of 100,000 labels", id="many labels"),
    ],
)
def test_errors_name_the_file_and_line(content, message):
    with pytest.raises(LabelError, match=message):
        read(content)


@given(st.binary(max_size=40) | st.text(max_size=40).map(str.encode))
def test_any_bytes_give_distinct_labels_or_a_label_error(content):
    try:
        words = [label.words for label in read(content)]
    except LabelError as error:
        assert "labels.txt" in str(error)
    else:
        assert all(words) and len(set(words)) == len(words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Red Fox.", "red fox"),
        ("red_fox", "red fox"),
        ("red-fox", "red fox"),
        ("Potter\u2019s  wheel", "potters wheel"),
        ("cafe\u0301", "café"),
        ("熊猫。", "熊猫"),
        ("\uff23\uff21\uff34 \ufb01sh", "cat fish"),
        ("Potter\u00b4s wheel", "potters wheel"),
        ("İnek", "inek"),
        ("AA (1.5 V).", "aa 1.5 v"),
        ("017.Cardinal, No.5, 3-4", "017 cardinal no 5 3 4"),
    ],
)
def test_canonical_text(text, expected):
    assert canonical(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "น้ำ",
        "ໝາ ດຳ",
        "ㅋ",
        "\u05d2\u05f3\u05d9\u05e4",
        "ཞི་མི",
        "col·legi",
        "1,5 l",
        "3/4",
        "16:9",
        "-5 °c",
        ".22",
        "2% milk",
        "1½",
        "10²",
    ],
)
def test_spelling_and_numbers_reach_the_encoder(text):
    assert fill("a photo of a {}", Label(text).words) == f"a photo of a {text}"


@given(st.text("al1 .,-%(_'·İำ²\u05f3\uff0e", max_size=10))
def test_cleaning_twice_changes_nothing(text):
    assert canonical(canonical(text)) == canonical(text)


def test_codes():
    codes, names = ["sku_0412", "Class 17", "7", "A7-x"], ["017.Cardinal", "boeing 747", "cat", "고양이 2"]
    assert [Label(name).is_code for name in codes + names] == [True] * 4 + [False] * 4


def test_prompts():
    assert fill("A photo of a {}, a {kind}.", "cat") == "a photo of a cat a kind"
    assert fill("a photo of a {}", "an old cat") == "a photo of an old cat"
    with pytest.raises(LabelError, match="where the label goes"):
        check_prompts(["a photo"])
