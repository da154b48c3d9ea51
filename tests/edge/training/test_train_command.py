import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import shapes
from helpers import WITHOUT_TORCH, contents, flip_a_byte, rows_of, run
from zsl_edge import Classifier, DataError, LabelError, ZslError
from zsl_edge.cli.app import app
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.labels.label import parse_labels


def labels_of(classifier, source):
    return [row.label for row in classifier.classify(source)]


def test_train_reports_validation_beside_names_only_and_writes_no_pickle(fused):
    log = (fused / "train.log").read_text()
    assert "80 images of 10 classes, described by names and attributes (CIII" in log
    assert "names only, no training" in log
    assert {Path(name).suffix for name in os.listdir(fused / "checkpoints/fused")} == {
        ".json",
        ".safetensors",
    }
    for path in (fused / "zsl-model").glob("*head.onnx"):
        assert b"zsl_edge/training" not in path.read_bytes()


def test_a_trained_bundle_knows_its_labels_and_rejects_strangers(fused, task, photos):
    result = run(
        "classify", task / "test/Green_Square", photos, "--bundle", fused / "zsl-model", program=WITHOUT_TORCH
    )
    assert [row["label"] for row in rows_of(result)] == ["Green_Square"] * 3 + [None] * 4
    assert "fused trained on 10 classes" in result.stderr


def test_new_unseen_labels_need_no_export(fused, task):
    bundle, triangles, circles = fused / "zsl-model", task / "test/Blue_Triangle", task / "test/Red_Circle"
    assert (
        labels_of(Classifier([*shapes.SEEN, "blue triangle"], bundle=bundle), triangles)
        == ["blue triangle"] * 3
    )
    with pytest.raises(LabelError, match=r'"red circle" has no description.*`attributes`'):
        Classifier(shapes.CLASSES, bundle=bundle)

    Path("new.csv").write_text(
        "Class;Circle;Square;Triangle;Yellow;Blue;Green;Red\nRED_CIRCLE;1;0;0;0;0;0;1\n"
    )
    reordered, whole = (
        Classifier(shapes.CLASSES, bundle=bundle, attributes=path)
        for path in ("new.csv", task / "attributes.csv")
    )
    assert list(reordered.classify(circles)) == list(whole.classify(circles))
    assert labels_of(whole, circles) == ["red circle"] * 3


def test_an_unseen_code_is_recognised_by_its_attributes(fused, task):
    Path("new.csv").write_text(
        "\n".join(shapes.attribute_lines(shapes.UNSEEN))
        .replace("blue triangle", "sku_0901")
        .replace("red circle", "sku_0902")
    )
    classifier = Classifier(
        ["green square", "sku_0901", "sku_0902"], bundle=fused / "zsl-model", attributes="new.csv"
    )
    found = labels_of(
        classifier, [task / "test" / name for name in ("Green_Square", "Blue_Triangle", "Red_Circle")]
    )
    assert found == ["green square"] * 3 + ["sku_0901"] * 3 + ["sku_0902"] * 3


def test_favour_unseen_moves_the_boundary(fused, task):
    for favour, expected in ((-1000, "red square"), (1000, "blue triangle")):
        classifier = Classifier(
            ["red square", "blue triangle"], bundle=fused / "zsl-model", favour_unseen=favour, closed_set=True
        )
        assert set(labels_of(classifier, [task / "test/Red_Square", task / "test/Blue_Triangle"])) == {
            expected
        }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"attributes": "few.csv"}, 'needs exactly one column "green"'),
        ({"attributes": "bare.csv"}, "has 2 numbers a row, but training used 7"),
        ({"word_vectors": "few.csv"}, "was not trained with `word_vectors`"),
        ({"prompts": "a drawing of {}"}, "trained with another prompt"),
        ({"bundle": "pretrained", "attributes": "few.csv"}, "need a bundle that was trained"),
    ],
)
def test_descriptions_that_do_not_suit_the_bundle(fused, arguments, message):
    Path("few.csv").write_text("label,red,blue\nred circle,1,0")
    Path("bare.csv").write_text("red circle,1,0")
    with pytest.raises((DataError, LabelError), match=message):
        Classifier(["red square"], **{"bundle": fused / "zsl-model"} | arguments)


def test_a_table_of_paths_trains_the_same_model_from_the_cache(fused, task):
    rows = [f"{path.parent.name};{path}" for path in sorted(task.glob("seen/*/*"), reverse=True)]
    Path("photos.csv").write_text("\ufeffMy photos\r\n\r\nLabel;Path\r\n" + "\r\n".join(rows), "utf-8")
    result = run("train", "--data", "photos.csv", "--attributes", fused / "seen.csv")
    assert "Embedding" not in result.stderr
    assert contents(Path("checkpoints/fused")) == contents(fused / "checkpoints/fused")


@pytest.mark.skipif(sys.platform != "linux", reason="it asks GNU's OpenMP")
def test_threads_do_not_spin_while_they_wait(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    result = run("train", "--data", "missing", env={"OMP_DISPLAY_ENV": "verbose"})
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", result.stderr)) == {"0"}


def test_training_is_seeded(task):
    weights = [
        train("devise", TrainOptions([task / "seen"], seed=seed), Path("out")).model.projection
        for seed in (1, 1, 2)
    ]
    assert weights[0].equal(weights[1])
    assert not weights[0].equal(weights[2])


def test_known_unseen_classes_make_it_ctii_and_can_be_baked(task):
    labels = parse_labels(shapes.CLASSES)
    train("fused", TrainOptions([task / "seen"], labels=labels), Path("checkpoint"))
    bundle = export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges(labels=labels))
    assert json.loads(Path("zsl-model/manifest.json").read_text())["head"]["setting"] == "CTII"
    assert sum(file.size_bytes for file in bundle.manifest.files.values()) < 110e6
    assert labels_of(Classifier(), [task / "test/Red_Circle/0.png", task / "test/Red_Square/0.png"]) == [
        "red circle",
        "red square",
    ]


@pytest.mark.parametrize("method", ["cmt", "devise", "fused", "sae"])
def test_meaningless_names_and_too_few_classes(method, task, photos, notes):
    skus = {"sku_0412": "Red_Square", "sku_0413": "Green_Circle", "sku_0977": "Yellow_Triangle"}
    for sku, folder in skus.items():
        shutil.copytree(task / "seen" / folder, f"seen/{sku}")
    Path("seen/sku_0412/broken.jpg").write_text("")
    result = CliRunner().invoke(app, ["train", "--model", method, "--data", "seen"], catch_exceptions=False)
    assert result.exit_code == 0
    assert "Too few classes or images to validate" in result.output + notes.text
    assert "Left out seen/sku_0412/broken.jpg: the file is empty" in result.output + notes.text

    export_checkpoint(Path("checkpoints", method), Path("zsl-model"), ExportChanges())
    found = labels_of(Classifier(), [task / "test" / folder for folder in skus.values()])
    assert np.mean(np.array(found) == np.repeat(list(skus), 3)) >= 8 / 9
    if method in (
        "devise",
        "fused",
    ):  # the others have nothing but three names to learn the meaning of names from
        mixed = Classifier([*skus, "cat", "rocket"])
        others = [photos / f"{name}.jpg" for name in ("cat", "rocket", "wall")]
        assert labels_of(mixed, [*others, task / "test/Red_Square/0.png"]) == [
            "cat",
            "rocket",
            None,
            "sku_0412",
        ]
    shutil.rmtree("zsl-model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("seen/Purple_Star").mkdir(), '"Purple_Star" has no image'),
        (lambda: shutil.copytree("seen/Red_Square", "seen/Purple_Star"), '"Purple_Star" has no description'),
        (
            lambda: [path.write_text("x") for path in Path("seen/Red_Square").iterdir()],
            '"Red_Square" has no readable image',
        ),
        (lambda: shutil.copy("seen/Red_Square/0.png", "seen"), "0.png has no class"),
        (lambda: [shutil.rmtree(path) for path in sorted(Path("seen").iterdir())[1:]], "from 2 to"),
        (lambda: shutil.copytree("seen", "checkpoints/fused"), "is not a checkpoint"),
    ],
)
def test_unusable_data_is_named(task, change, message):
    shutil.copytree(task / "seen", "seen")
    change()
    with pytest.raises(ZslError, match=message):
        train(
            "fused",
            TrainOptions([Path("seen")], {"attributes": task / "attributes.csv"}),
            Path("checkpoints/fused"),
        )


def test_export_says_what_it_needs(fused, tiny_encoder):
    checkpoint = Path(shutil.copytree(fused / "checkpoints/fused", "checkpoint"))

    def refusal(*arguments, **options):
        result = run("export", *arguments, **options)
        assert (result.returncode, Path("zsl-model").exists()) == (2, False)
        return result.stderr

    assert "zsl-edge train --model sae" in refusal("--model", "sae")
    assert "not of sae" in refusal("--model", "sae", "--checkpoint", checkpoint)
    assert "train extra" in refusal("--checkpoint", checkpoint, program=WITHOUT_TORCH)
    assert "is not the encoder" in refusal("--checkpoint", checkpoint, "--encoder", tiny_encoder)
    flip_a_byte(checkpoint / "weights.safetensors")
    assert "checkpoint checkpoint is damaged" in refusal("--checkpoint", checkpoint)
