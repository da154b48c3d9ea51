"""`(none)` examples, from a folder or a table to the rows of every kind of bundle."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_runtime.core.errors import DataError, LabelError

NAMES = ["red square", "green circle"]
LOOK_ALIKE = "Red_Triangle"


@pytest.fixture
def few(task):
    return shutil.copytree(task / "seen" / LOOK_ALIKE, Path("few/(None)")).parent


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def labels_of(classifier, *sources):
    rows = list(classifier.classify(sources))
    shown = [*classifier.labels, *(candidate.label for row in rows for candidate in row.top)]
    assert "(none)" not in map(str.lower, shown)
    return [row.label for row in rows]


def test_beside_names_they_reject_look_alikes_and_keep_the_rest(few, task, pretrained):
    sources = [task / "test" / name for name in ("Red_Square", "Green_Circle", LOOK_ALIKE)]
    kept = [name for name in NAMES for _ in range(3)]
    assert labels_of(Classifier(NAMES), *sources) == [*kept, *["red square"] * 3]
    classifier = Classifier([*NAMES, "(NONE)"], examples=few)
    assert (classifier.labels, classifier.seen) == (tuple(NAMES), ())
    assert labels_of(classifier, *sources) == [*kept, None, None, None]


def test_beside_other_examples_and_from_a_table(few, task):
    rows = [f"{path},(none)" for path in few.glob("*/*")]
    rows += [f"{path},sku 1" for path in sorted((task / "seen/Red_Square").iterdir())[:4]]
    Path("few.csv").write_text("\n".join(["path,label", *rows]))
    classifier = Classifier(["green circle"], examples="few.csv")
    sources = [task / "test" / name / "0.png" for name in ("Red_Square", "Green_Circle", LOOK_ALIKE)]
    assert labels_of(classifier, *sources) == ["sku 1", "green circle", None]


def test_a_label_and_its_negation_leave_them_out(few, photos):
    Image.new("RGB", (64, 64)).save(few / "(None)/covered.png")
    sources = photos / "cat.jpg", photos / "rocket.jpg", few / "(None)/0.png", few / "(None)/covered.png"
    assert labels_of(Classifier(["cat", "no cat"], examples=few), *sources) == ["cat", "no cat", None, None]


def test_they_are_no_labels_and_no_picture_is_also_a_class(few, tiny):
    for bundle in ("pretrained", tiny.folder):
        with pytest.raises(LabelError, match="No labels"):
            Classifier(examples=few, bundle=bundle)
    shutil.copytree(few / "(None)", few / "triangle")
    with pytest.raises(DataError, match="are the same picture"):
        Classifier(examples=few, bundle=tiny.folder)


@pytest.mark.parametrize("baked", [[], NAMES])
def test_export_bakes_them_in_with_or_without_labels(baked, few, task, tiny, tiny_encoder):
    options = ["--encoder", tiny_encoder, "--examples", few, *(f"--label={name}" for name in baked)]
    assert "(none) examples" in command("export", *options)

    def fits(**options):
        return [row.fit for row in Classifier(NAMES, **options).classify([few, task / "test/Red_Square"])]

    expected = fits(bundle=tiny.folder, examples=few)
    assert fits() == pytest.approx(expected, abs=1e-4)
    assert fits(examples=few) == fits() and max(expected[:8]) < 0.5
    assert expected != fits(bundle=tiny.folder)


def test_training_passes_them_on_and_export_adds_more(few, task, tiny_encoder):
    pytest.importorskip("torch")
    for name in ("Red_Square", "Green_Circle"):
        shutil.copytree(task / "seen" / name, few / name)
    shutil.copy(shutil.move(few / "Red_Square/0.png", "first.png"), few / "(None)/first.png")
    Path("more/(none)").mkdir(parents=True)
    assert "15 images of 2 classes" in command("train", "--data", few, "--encoder", tiny_encoder)
    shutil.copy(few / "Green_Circle/0.png", "more/(none)")
    command("export", "--examples", "more")
    assert labels_of(Classifier(), "first.png", "more/(none)/0.png") == [None, None]
    assert "Green_Circle" in labels_of(Classifier(), task / "test/Green_Circle")
