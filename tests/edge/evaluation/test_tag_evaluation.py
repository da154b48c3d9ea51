import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import write_noise
from zsl_edge.cli.scores import print_tag_evaluation
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.evaluation.tags import average_precision, evaluate_tags, find_tagged_photos
from zsl_export.cached_encoders import with_windows
from zsl_runtime.core.errors import DataError, LabelError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import Policy

LABELS = parse_labels(["cat", "dog", "hot dog", "Bear, black"])


def read(table, labels=LABELS):
    for name in "abc":
        shutil.copy(next(write_noise("noise", 1).iterdir()), f"{name}.png")
    Path("table.csv").write_text(table)
    return sorted(
        (photo.path[0], photo.label.name) for photo in find_tagged_photos([Path("table.csv")], labels)
    )


@pytest.mark.parametrize(
    "table",
    [
        "path,label,x\na.png,cat,1\na.png,cat,2\nb.png,hot dog,3\na.png,dog,4\nc.png,(none),",
        "path,labels\na.png,cat; dog\nb.png,hot dog\nc.png,",
        "path;tags\na.png;cat|dog\nb.png;hot dog\nc.png;",
        'image,tags,split\na.png,"cat, dog",x\nb.png,hot dog,x\nc.png,,x',
        "path,labels\na.png,cat dog\nb.png,hot dog\nc.png,",
        'path,labels\na.png,"[\'cat\', \'dog\']"\nb.png,"[""hot dog""]"\nc.png,[]',
        "path,labels\na.png,cat,dog\nb.png,hot dog\nc.png",
        "path,label 1,label 2\na.png,cat,dog\nb.png,,hot dog\nc.png,,",
        "a.png,cat,dog\nb.png,hot dog\nc.png,(none)",
        "id,filename,cat,dog,hot dog\n0,a.png,1,1,0\n1,b.png,0,0,1\n1,c.png,0,0,0",
        "path,cat,dog,hot dog\na.png,x,TRUE,\nb.png,,FALSE,yes\nc.png,,,",
    ],
)
def test_every_way_to_write_several_labels_reads_the_same(table):
    assert read(table) == [("a", "cat"), ("a", "dog"), ("b", "hot dog"), ("c", "(none)")]


def test_a_label_is_never_split_and_a_doubt_is_named():
    assert read('path,label\na.png,"Bear, black"\nb.png,"cat,dog"')[0] == ("a", "Bear, black")
    assert read("path,label\na.png,hot dog\nb.png,dog", LABELS[:2]) == [("a", "hot dog"), ("b", "dog")]
    with pytest.raises(DataError, match=r'line 2: "Bear, black" may be one label or several'):
        read('path,label\na.png,"Bear, black"\nb.png,cat', [])


def test_a_corrected_label_overrules_the_tags_that_classify_wrote():
    tags = (
        '"[{""label"": ""cat"", ""fit"": 1, ""box"": null}, {""label"": ""dog"", ""fit"": 1, ""box"": null}]"'
    )
    found = read(f"source,label,tags\na.png,cat,{tags}\nb.png,hot dog,{tags}\nc.png,,[]")
    assert found == [("a", "cat"), ("a", "dog"), ("b", "hot dog")]


def test_other_labels_are_named_and_one_label_a_picture_points_to_the_option(notes):
    read("path,label\na.png,cat\na.png,cta")
    assert 'not scored: "cta"' in notes.text
    with pytest.raises(DataError, match="add `multi_label`"):
        find_labelled_photos([Path("table.csv")], held_out=True)
    with pytest.raises(LabelError, match="not among the labels"):
        read("path,label\na.png,cta")


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1).filter(lambda cases: cases[0][1]))
def test_average_precision_is_the_mean_precision_at_each_true_case(cases):
    values, truth = map(np.array, zip(*cases, strict=True))
    expected = np.mean([truth[values >= value].mean() for value in values[truth]])
    assert average_precision(values, truth) == pytest.approx(expected)


def test_a_negated_label_is_true_where_the_data_lacks_its_thing(tiny):
    write_noise("data/cat", 1)
    write_noise("data/dog", 2, seed=1)
    request = LabelRequest(parse_labels(["no cat", "dog", "dog without a cat"]))
    evaluation = evaluate_tags(Embedder(tiny), find_tagged_photos([Path("data")], []), request, Policy())
    assert evaluation.truth.tolist() == [[False] * 3, [True] * 3, [True] * 3]


def test_copies_in_several_class_folders_are_one_picture(tiny, capsys):
    write_noise("sorted/cat", 3)
    write_noise("sorted/dog", 1)
    photos, policy = find_tagged_photos([Path("sorted")], []), Policy(threshold=0, min_confidence=0)
    evaluation = evaluate_tags(Embedder(with_windows(tiny)), photos, LabelRequest(), policy, 0.99)
    assert evaluation.truth.tolist() == [[True, True], [True, False], [True, False]]
    print_tag_evaluation(evaluation, False)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["cat", "3", "3", "100.0", "100.0", "100.0"]
    assert "cannot be reached" in lines[-1]
