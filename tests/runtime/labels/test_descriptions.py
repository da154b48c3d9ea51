import csv
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core.errors import DataError, LabelError, ZslError
from zsl_runtime.labels import word_vectors
from zsl_runtime.labels.descriptions import bundle_tables, describe, read_table
from zsl_runtime.labels.label import name_key, parse_labels
from zsl_runtime.labels.table import Table


def look_up(kind, content, *names):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    labels = parse_labels(names)
    return describe(labels, [read_table(kind, Path("file"), labels)])


@given(
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    above=st.sampled_from([[], [["Animals, 2026"]], [["Animals", "", "", ""], ["", "", "", ""]]]),
    header=st.sampled_from(
        [[], [["Species", "legs", "size; m", "x"]], [["", "0", "1", "2"]], [["label", "1", "2", "3"]]]
    ),
    margin=st.sampled_from([[], [""]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_attributes_as_spreadsheets_save_them(separator, decimal, above, header, margin, quoting, encoding):
    rows = [["Red_Fox", "4", f"0{decimal}5", "TRUE"], [], [" crane, grey ", "2", f"-1{decimal}25E1", "50%"]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        margin + row + margin for row in above + header + rows
    )
    found = look_up("attributes", text.getvalue().encode(encoding), "CRANE, GREY", "red fox")
    np.testing.assert_array_equal(found, [[2, -12.5, 0.5], [4, 0.5, 1]])


@pytest.mark.parametrize(
    "content",
    [
        ",a,Class,b\n0,1,cat,2\n1,3,dog,4",
        "class_id,class_name,a,b\n1,cat,1,2\n2,dog,3,4",
        "className,a,b,classId\ncat,1,2,7\ndog,3,4,8",
        "label,name,a,b\n0,cat,1,2\n1,dog,3,4",
        "No,animal,taxon_id,a,b\n1,cat,9685,1,2\n2,dog,9615,3,4",
        "id,label,1,2\n1,cat,1,2\n2,dog,3,4",
        "label,a,Notes,b\ncat,1,checked,2\ndog,3,,4",
        "label,index,b\ncat,1.33,2\ndog,3,4",
    ],
)
def test_the_label_may_be_anywhere_and_class_numbers_are_no_attributes(content):
    np.testing.assert_array_equal(look_up("attributes", content, "dog"), [[3, 4]])


def test_numbers_are_the_classes_if_there_are_no_names():
    np.testing.assert_array_equal(look_up("attributes", "id,legs,striped\n1,4,yes\n2,2,no", "2"), [[2, 0]])


def look_up_in_bundle(stored, name, paths):
    bundle = SimpleNamespace(folder=Path("bundle"), load=lambda *_: stored)
    labels = parse_labels([name])
    return describe(
        labels, bundle_tables(bundle, SimpleNamespace(inputs=[stored.kind]), paths, labels)[stored.kind]
    )


@pytest.mark.parametrize(
    ("kind", "key", "name"),
    [
        ("attributes", "1.5 v", "1.5_V"),
        ("attributes", "น้\u0e4d\u0e32", "น้ำ"),
        ("attributes", "काली-बिल्ली", "काली-बिल्ली"),
        ("word_vectors", "1 5 v", "1.5 V"),
        ("word_vectors", "น้\u0e4d\u0e32", "น้ำ"),
    ],
)
def test_keys_that_format_2_stored_still_match(kind, key, name):
    np.testing.assert_array_equal(look_up_in_bundle(Table(kind, "", [key], np.eye(1, 2)), name, {}), [[1, 0]])


def test_a_class_number_that_was_trained_on_is_still_read():
    Path("new.csv").write_text("label,class_id,legs\ndog,2,4")
    stored = Table("attributes", "", ["cat"], np.ones((1, 2)), ["class_id", "legs"])
    np.testing.assert_array_equal(look_up_in_bundle(stored, "dog", {"attributes": Path("new.csv")}), [[2, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,a,b\ncat,1,\ndog,1,2", r'line 2 \("cat"\), column "b": the cell is empty'),
        ("label,a,b\ncat,1,n/a\ndog,1,2", 'line 2 .* "n/a" is not a plain number'),
        ("label,a,b\ndog,1,2\ncat,1,nan", 'line 3 .* "nan" is not a plain number'),
        ("label,a\ncat,1\nCat,2", "line 3: .* already has a row"),
        ('label,a\ncat,"1,200"\ndog,800', "line 2: the comma .* decimals or thousands"),
        ("label;a\ncat;350\ndog;1.200", "line 3: the point"),
        ("kind,a,b,c\nfox,2,,\ncat,1,2,3", 'line 2 .* column "b": the cell is empty'),
        ("label,a\ncat,x", 'line 2 .* "x" is not a plain number'),
        ("label;a\ncat;1.5\ndog;2,5", "line 3: the comma"),
        ("label,a\ncafé,1".encode("cp1252"), "line 2: this is not UTF-8"),
        (b"PK\3\4\0", "workbook"),
        ("label,a\n", "no rows of attributes"),
        ("", "holds no table"),
        ("label,a\ndog,1", '"cat" has no description'),
        ("attribute,cat,dog\nlegs,4,4", "a class in each column"),
    ],
)
def test_faults_in_attributes_are_named(content, message):
    with pytest.raises(ZslError, match=message):
        look_up("attributes", content, "cat")


@pytest.mark.parametrize("kind", ["attributes", "word_vectors"])
@given(rest=st.text('cat ,;\t\r\n"01.e-\0', max_size=30))
def test_any_text_gives_finite_numbers_or_a_clear_error(kind, rest):
    try:
        assert np.isfinite(look_up(kind, "cat" + rest, "cat")).all()
    except (DataError, LabelError) as error:
        assert "file" in str(error)


@pytest.mark.parametrize("kept_whole", [0, 10**6])
@pytest.mark.parametrize("start", ["", "5 2\n", "\ufeff\r\n"])
def test_word_vectors(start, kept_whole, monkeypatch):
    monkeypatch.setattr(word_vectors, "KEPT_WHOLE_BYTES", kept_whole)
    content = start + "Red 9 9\nred 2 0 \r\nfox at home 5 5\nfox\t0 7\nPolar_Bear -3 4\n"
    found = look_up("word_vectors", content, "RED", "red_fox", "polar bear", "sku\ta fox")
    np.testing.assert_allclose(found, [[1, 0], [0.5**0.5, 0.5**0.5], [-0.6, 0.8], [0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("red 1 2\n", 'no word vector for "fox"'),
        ("red 1 2\nfox 1\n", "line 2: 1 numbers, where earlier lines have 2"),
        ("red 1 2\nfox 1 x\n", "line 2: not a word followed by finite numbers"),
        (b"2 2\nred \0\0\x80?\0\0\0@", "line 2: .* must be text"),
        ("", "is empty"),
    ],
)
def test_faults_in_word_vectors_are_named(content, message):
    with pytest.raises(ZslError, match=message):
        look_up("word_vectors", content, "red fox")


def test_names_match_across_case_and_underscores_but_no_further():
    assert len({name_key(name) for name in ("Red_Fox", "red fox", "RED-FOX", " red  fox.")}) == 1
    assert len({name_key(name) for name in ("C", "C++", "C#", "C-")}) == 4
    assert len({name_key(name) for name in ("1.5 V", "15 V", "1 5 V", "-1.5 V")}) == 4
    assert name_key("काली-बिल्ली") == name_key("काली_बिल्ली")
