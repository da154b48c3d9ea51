import json
from pathlib import Path

import numpy as np
import pytest

import shapes
from helpers import run
from zsl_edge import DataError
from zsl_edge.evaluation.distractors import DistractorKind, Distractors
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.bundle import Bundle
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels import word_vectors
from zsl_runtime.labels.label import parse_labels


def choose(bundle, names, count, kind="random", seed=0, tables=None):
    labels = parse_labels(names)
    chosen = Distractors(count, DistractorKind(kind), seed).choose(
        bundle, LabelRequest(labels, tables=tables or {}), labels
    )
    return [label.name for label in chosen]


def test_nouns_distract_from_names(pretrained, baked):
    nearest = choose(pretrained, ["cats", "a truck"], 6, "nearest")
    assert not {"cat", "truck"} & set(nearest)
    assert {"dog", "kitten"} & set(nearest[::2]) and {"car", "van", "bus"} & set(nearest[1::2])
    assert (
        choose(pretrained, ["cat"], 9)[:4]
        == choose(pretrained, ["cat"], 4)
        != choose(pretrained, ["cat"], 4, seed=1)
    )
    with pytest.raises(DataError, match="can be at most"):
        choose(pretrained, ["cat"], 10_000)
    with pytest.raises(DataError, match="baked in"):
        choose(baked, ["cat"], 1)


def test_other_rows_distract_from_attributes(fused, task):
    bundle, tables = Bundle.open(fused / "zsl-model"), {"attributes": task / "attributes.csv"}
    assert choose(bundle, ["blue triangle"], 1, "nearest", tables=tables) == ["red circle"]
    with pytest.raises(DataError, match="no unseen class"):
        choose(bundle, ["red square"], 1)


def test_a_word_that_wins_is_a_mistake(task, monkeypatch):
    lines = (task / "glove.txt").read_text().splitlines()
    vectors = {line.split()[0]: np.array(line.split()[1:], float) for line in lines}
    unit = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    random = np.random.default_rng(0)
    # A cloud of near twins around one unseen label, so that some always beat it.
    twins = {
        "twin" + letter: unit["red"] + unit["circle"] + 0.03 * random.standard_normal(30)
        for letter in "abcdefghijkl"
    }
    Path("more.txt").write_text(
        "\n".join([*lines, *(" ".join([word, *map(str, row)]) for word, row in twins.items())])
    )
    train("sae", TrainOptions([task / "seen"], {"word_vectors": task / "glove.txt"}), Path("checkpoint"))
    bundle = export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())

    options = ["--word-vectors", "more.txt", "--distractor-kind", "nearest", "--json"]
    plain, distracted = (
        json.loads(run("evaluate", task / "test", *options, "--distractors", count).stdout)
        for count in (0, 16)
    )
    assert plain["distractors"] == []
    assert len(set(distracted["distractors"]) & twins.keys()) >= 8
    assert distracted["zsl"] < plain["zsl"]
    assert len(distracted["classes"]) == len(shapes.CLASSES)

    monkeypatch.setattr(word_vectors, "KEPT_WHOLE_BYTES", 0)
    assert choose(bundle, ["red circle"], 1, "nearest", tables={"word_vectors": Path("more.txt")})[0] in twins
