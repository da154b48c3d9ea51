import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.gather import gather_labels, read_labels

PETS = ["cat", "dog", "zebra"]


def shown(labels):
    return [(label.name, label.description) if label.description else label.name for label in labels]


def read(ending, content):
    path = Path(f"labels.{ending}")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return shown(read_labels(path))


def each(cases):
    return [(ending, case) for ending, same_ending in cases.items() for case in same_ending]


LISTS_OF_PETS = {
    "txt": [
        "cat, dog, zebra\n",
        "cat;dog;zebra;",
        "cat\tdog\tzebra",
        "cat、dog、zebra",
        "'cat', \"dog\", 'zebra'",
        "cat, dog,\nzebra",
        '"cat",\n"dog",\n"zebra"',
        "Labels: cat, dog, zebra",
        "0 cat\n1 dog\n2 zebra",
        "1  cat\n2  dog\n4  zebra",
        "15: cat\n16:dog\n22 : zebra",
        "1. cat\n2. dog\n3. zebra",
        "0: cat, 1: dog, 2: zebra",
        "0,cat\n1,dog\n2,zebra",
        "     1\tcat\n     2\tdog\n     3\tzebra",
        "cat\t15\ndog\t16\nzebra\t22",
        '"0"\t"cat"\n"1"\t"dog"\n"2"\t"zebra"',
        "```text\ncat\ndog\nzebra\n```",
        "cat 0\ndog 1\nzebra 2",
        "cat: 1\ndog: 2\nzebra: 3",
        "n02123045 cat\nn02084071 dog\nn02391049 zebra",
        "# my pets, all\n#\ncat  # the small one\n#-----\n  # fox\ndog\t# loyal\nzebra",
        "My pets:\n- cat\n- dog\n- zebra",
        "My pets\n- cat\n- dog\n\nWild\n- zebra",
        "Pets:\ncat\ndog\n\nWild:\nzebra",
        "Labels:\n\ncat\ndog\nzebra",
        "cat\n\ndog\nzebra",
        "// my pets\ncat\ndog\nzebra",
        "cat, dog, and zebra",
        "class_name\ncat\ndog\nzebra",
        "id,name\n7,cat\n8,dog\n9,zebra",
        "#\tName\n1\tcat\n2\tdog\n3\tzebra",
        '["cat", "dog", "zebra"]',
        "[cat, dog, zebra]",
        "classes = ('cat', 'dog',\n  'zebra')",
        "{0: 'cat',\n 1: 'dog',\n 2: 'zebra'}",
        "nc: 3\nnames:\n  - cat\n  - dog\n  - zebra",
    ],
    "CSV": [
        "cat\ndog\nzebra",
        "cat,dog,zebra",
        "Label\ncat\ndog\nLabel\nzebra",
        "Pets,,\n,,\nlabel,,\ncat,,\ndog,,\nzebra,,",
        "sep=;\nclass_id;animal\n5;cat\n6;dog\n7;zebra",
        "label,class_name\n0,cat\n1,dog\n2,zebra",
        "category,name,legs\npet,cat,4\npet,dog,4\nwild,zebra,4",
        "LabelName,DisplayName\n/m/01,cat\n/m/02,dog\n/m/03,zebra",
        "animal,notes\ncat,ours\ndog,\nzebra,ask the zoo",
        ",0\n0,cat\n1,dog\n2,zebra",
        "0,cat\n1,dog\n2,zebra",
        "cat,255,0,0\ndog,0,255,0\nzebra,0,0,255",
        "name, r, g, b\ncat, 255, 0, 0\ndog, 0, 255, 0\nzebra, 0, 0, 255",
    ],
    "yaml": [
        "train: images/train\nval: images/val\nnames:\n  0: cat\n  1: dog  # loyal\n  2: zebra",
        "nc: 3\nnames: ['cat', 'dog', 'zebra']\nroboflow:\n  version: 2",
        "---\n- cat\n- dog\n- zebra",
        "cat:\ndog: null\nzebra: ~",
        "cat\ndog\nzebra",
    ],
    "json": [
        '{"22": "zebra", "15": "cat", "16": "dog"}',
        '{"zebra": 2, "cat": 0, "dog": 1}',
        '{"size": 768, "id2label": {"0": "cat", "1": "dog", "2": "zebra"}, "label2id": {"LABEL_0": 0}}',
        '{"label2id": {"cat": "0", "dog": "1", "zebra": "2"}}',
        '{"class_to_idx": {"cat": 0, "dog": 1, "zebra": 2}}',
        '{"0": ["n02123045", "cat"], "1": ["n02084071", "dog"], "2": ["n02391049", "zebra"]}',
        json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.jpg"}],
                "categories": [
                    {"supercategory": "animal", "id": 17 + n, "name": pet} for n, pet in enumerate(PETS)
                ],
            }
        ),
        '[{"name": "cat", "category": "pet"}, {"name": "dog", "category": "pet"}, {"name": "zebra"}]',
        '{"cat": {"id": 1}, "dog": {"id": 2}, "zebra": {"id": 3}}',
        '{"dataset": {"name": "pets", "classes": ["cat", "dog", "zebra"]}}',
        '[[0, "cat"], [1, "dog"], [2, "zebra"]]',
    ],
    "jsonl": ['{"id": 0, "name": "cat"}\n{"id": 1, "name": "dog"}\n\n{"id": 2, "name": "zebra"}'],
    "pbtxt": [
        "".join(
            f"item {{\n  name: '/m/0{n}'\n  id: {n}\n  display_name: \"{p}\"\n}}\n"
            for n, p in enumerate(PETS)
        )
    ],
}


@pytest.mark.parametrize(("ending", "content"), each(LISTS_OF_PETS))
def test_lists_as_people_and_other_tools_write_them(ending, content):
    assert read(ending, content) == PETS
    assert read(ending, "\ufeff\r\n" + content.replace("\n", " \r\n") + "\r\n\r\n") == PETS
    assert read(ending, content.replace("\n", "\r")) == PETS


@pytest.mark.parametrize(
    ("ending", "content"),
    each(
        {
            "txt": [
                "cat\ta small, furry pet\ndog",
                'label\tdescription\ncat\t"a small, furry pet"\ndog\t',
                "0\tcat\ta small, furry pet\n1\tdog",
                "0 cat\ta small, furry pet\n1 dog",
            ],
            "csv": [
                'cat,"a small, furry pet"\ndog,',
                "cat;a small, furry pet\ndog",
                'Pets\n\nID,Description,Class\n1,"a small, furry pet",cat\n2,,dog',
                'animal,description\ncat,"a small, furry pet"\ndog',
                "label,description\ncat,a small, furry pet\ndog",
            ],
            "json": [
                '{"cat": "a small, furry pet", "dog": null}',
                '[{"label": "cat", "description": "a small, furry pet"}, {"label": "dog"}]',
            ],
            "yml": ["cat: >\n  a small,\n  furry pet\ndog:", "- cat: a small, furry pet\n- dog"],
        }
    ),
)
def test_descriptions(ending, content):
    assert read(ending, content) == [("cat", "a small, furry pet"), "dog"]


@pytest.mark.parametrize("ending", ["txt", "csv"])
@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "goldfish", "great white shark, white shark, man-eater"],
        ["1 euro", "2 euro", "5 euro"],
        ["1 star", "2 stars", "3 stars"],
        ["0 people", "1 person", "2 people"],
        ["3 musketeers", "7 up", "50 cent"],
        ["7 up", "cola", "1 litre of milk"],
        ["1.5 V", "4.5 V", "9 V"],
        ["1:18 model", "2:1 gear"],
        ["001.Albatross", "002.Auklet"],
        ["0", "1", "2"],
        ["class 0", "class 1", "class 2"],
        ["Apollo 1", "Gemini 2"],
        ["#2 pencil", "#10 envelope", "C# code", "the # key", "item # 5", "#ff0000"],
        ["#sunset", "#beach"],
        ["[blank]", "(other)", "<unk>"],
        ["(1) cat", "dog"],
        ['12" pizza', '"Stop" sign', "potter's wheel"],
        ["cat: asleep", "cat: awake"],
        ["crane (bird, wading)"],
        ["5 gallon bucket"],
    ],
    ids=str,
)
def test_names_that_only_look_like_syntax(ending, names):
    assert read(ending, "\n".join(names)) == names


@pytest.mark.parametrize(
    "labels",
    [
        [("1001", "blue mug"), ("1002", "red mug")],
        [("0", "the digit zero"), ("1", "the digit one")],
        [("0", "digit zero"), ("1", "digit one"), ("+", "plus sign")],
        [("n01440764", "tench, Tinca tinca")],
        [("label", "a sticky label"), ("name", "name tag")],
        [("#", "hash sign"), ("b747", "747")],
    ],
    ids=str,
)
def test_a_tab_still_gives_any_label_a_description(labels):
    assert read("txt", "\n".join(map("\t".join, labels))) == labels
    assert shown(gather_labels(dict(labels), None)) == labels


def test_an_empty_line_below_a_capitalised_label_makes_no_title():
    assert read("txt", "German shepherd\n\ncat\nfox") == ["German shepherd", "cat", "fox"]


@pytest.mark.parametrize("mark", ["  ", ": ", "\t"])
def test_numbered_classes_of_one_name_are_one_label(mark):
    lines = (f"{number}{mark}{name}" for number, name in enumerate(["person", "car", "cat", "car"]))
    assert read("txt", "\n".join(lines)) == ["person", "car", "cat"]


def test_synonyms_stay_together():
    names = ["tench, Tinca tinca", "goldfish, Carassius auratus"]
    assert read("txt", "\n".join(names)) == names
    assert read("txt", f"0: {names[0]}\n1: {names[1]}") == names
    assert read("txt", "; ".join(names)) == names
    assert read("txt", "crane, the bird") == ["crane, the bird"]
    assert read("txt", "1,000 dollar bill, coin") == ["1,000 dollar bill", "coin"]


def test_a_header_or_quotes_settle_any_doubt():
    assert read("txt", "label\tdescription\n0\tzero\n1\tone") == [("0", "zero"), ("1", "one")]
    assert read("txt", "label\tdescription\nlabel\n1 door\n2 window") == ["label", "1 door", "2 window"]
    assert read("txt", "label\tdescription\n0, cat\n1, dog") == ["0, cat", "1, dog"]
    assert read("txt", '"#zebra"\ncat') == ["#zebra", "cat"]


def test_values_stay_as_typed():
    assert read("yaml", "names: [no, on, 007, 1.50, null]") == ["no", "on", "007", "1.50", "null"]
    assert read("json", "[1.50, 7]") == ["1.50", "7"]


@pytest.mark.parametrize(
    ("ending", "content", "message"),
    [
        ("txt", "{\\rtf1\\ansi cat\\\ndog}", "RTF"),
        ("txt", b"%PDF-1.7\n\xe2\xe3", "PDF"),
        ("docx", b"PK\3\4\x14\0", "office document"),
        ("xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "workbook"),
        ("xml", '<?xml version="1.0"?>\n<labels/>', "XML"),
        ("txt", "# cat\n# dog", "only comments"),
        ("txt", "cat\n#zebra", 'line 2: "#zebra" may be a comment or a label'),
        ("txt", "label\ncat", 'line 1: "label" may be a heading or a label'),
        ("txt", "Animals in my garden\n\ncat\ndog", "line 1: .* may be a title or a label"),
        ("csv", "Species seen,,\n,,\nCat,,\nDog,,", "line 1: .* may be a title or a label"),
        ("toml", '[data]\nlabels = ["cat", "dog"]', "format that is not read"),
        ("json", '{"a": {"classes": ["cat"]}, "b": {"classes": ["dog"]}}', "no list of labels"),
        ("txt", "Pets\n0 cat\n1 dog", 'line 1: "Pets" has no class number'),
        ("txt", '["cat",\n"dog"', "line 2: this is not valid"),
        ("csv", "label,description\n,a pet", 'line 2: there is no label under "label"'),
        ("csv", "id,name,legs\n", "no label"),
        ("csv", 'cat,"a pet\ndog,loyal', "line 1: a quote is left open"),
        ("csv", "name,id\ntench, Tinca tinca,0", "line 2: the row has more cells than the header"),
        ("json", '{"0": "cat", "1": "dog", "note": "checked"}', "every label a number"),
        ("csv", "cat,small,furry\ndog,loyal,loud", "line 1: .* more than two columns"),
        ("json", '["cat",\n"dog" "zebra"]', "line 2: this is not valid JSON"),
        ("json", '{"model_type": "clip", "hidden_size": 512}', "no list of labels"),
        ("json", '{"animals": ["cat", "dog"]}', "no list of labels"),
        ("json", '{"0": "cat", "0": "dog"}', 'the key "0" is there twice'),
        ("json", '["cat", null]', "label 2 is neither a name"),
        ("json", '{"names": []}', "no label"),
        pytest.param("json", "[" * 5000, "nested too deeply", id="nested"),
        ("yaml", "names:\n  0: cat\n  0: dog", 'the key "0" is there twice'),
        ("yaml", "names: &all [*all]", "line 1: aliases .* repeat more than the limit of 5 MB"),
        pytest.param(
            "yaml", f"a: &a {'x' * 10_000}\nnames: [{'*a, ' * 1000}]", "line 1: aliases", id="a long alias"
        ),
        ("yaml", "names:\n\t0: cat", "line 2: this is not valid YAML"),
        ("yaml", "train: a\nval: b\nnames: coco.names", "no list of labels"),
    ],
)
def test_doubts_and_faults_are_named(ending, content, message):
    with pytest.raises(LabelError, match=message):
        read(ending, content)


@pytest.mark.parametrize(
    "given_labels",
    [
        {"dog": 1, "cat": 0, "zebra": np.int64(2)},
        {15: "cat", 16: "dog", 22: "zebra"},
        {"0": "cat", "1": "dog", "2": "zebra"},
        {"cat": "0", "dog": "1", "zebra": "2"},
        {"nc": 3, "names": PETS},
        {"cat": None, "dog": "", "zebra": None},
        np.array(PETS),
    ],
    ids=str,
)
def test_labels_from_python(given_labels):
    assert shown(gather_labels(given_labels, None)) == PETS


def test_a_list_from_python_is_taken_as_typed():
    names = ["label", "0 cat", "# dog", "cat, dog"]
    assert shown(gather_labels(names, None)) == names
    for mistake in ({"cat": 0, "dog": "a dog"}, {"cat": ["a cat", "a kitten"]}, {}, [("cat", "a cat")]):
        with pytest.raises(LabelError):
            gather_labels(mistake, None)


@given(
    st.lists(
        st.text("ab1 ,;:#'\"-é猫", min_size=1, max_size=8)
        .map(lambda text: " ".join(text.split()))
        .filter(bool),
        min_size=1,
        max_size=5,
        unique=True,
    )
)
def test_any_names_survive_json_yaml_and_csv(names):
    assert read("json", json.dumps({"id2label": dict(enumerate(names))})) == names
    assert read("yaml", yaml.safe_dump({"names": names})) == names
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("id", "label"), *enumerate(names)])
    assert read("csv", text.getvalue()) == names


PIECES = [
    *"[]{}(),;:#-\t\n \"'=&*?|",
    "0",
    "1",
    "cat",
    "a ",
    "label",
    "names",
    "id",
    "description",
    "item",
    "null",
]


@pytest.mark.parametrize("ending", ["txt", "csv", "json", "yaml"])
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_labels_or_a_label_error(ending, content):
    try:
        assert all(read(ending, content))
    except LabelError as error:
        assert f"labels.{ending}" in str(error)
