"""`export --bundle`. tests/stored grows the bundles of released formats."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from frames import draw_forest, stamped
from helpers import WITHOUT_TORCH, contents, flip_a_byte, run, write_noise
from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_edge.data.examples import ExamplePhotos
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import BUNDLE, EXAMPLES, NONE_EXAMPLES

MODEL = Path("zsl-model")
GROW = ("--bundle", MODEL, "--examples", "new")


def export(*arguments, status=0):
    result = CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def examples_in(folder):
    bundle = Bundle.open(Path(folder))
    counts = np.bincount(bundle.arrays(EXAMPLES)["targets"]).tolist()
    return dict(zip((label.name for label in bundle.manifest.examples), counts, strict=True))


def rows(**options):
    return list(Classifier(**options).classify("pictures"))


@pytest.fixture(scope="module")
def shipped(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    for seed, name in enumerate(["old/sku_7", "old/(none)", "new/sku_1", "pictures"]):
        write_noise(folder / name, 3, seed)
    options = ["--label", "cat", "--examples", folder / "old", "--threshold", 0.3]
    export("--bundle", tiny.folder, *options, "--output", folder / MODEL)
    return folder


@pytest.fixture(autouse=True)
def _on_the_device(shipped, tmp_path):
    shutil.copytree(shipped, tmp_path, dirs_exist_ok=True)


def test_a_bundle_grows_with_no_network_torch_cache_or_old_photos(tmp_path):
    shutil.rmtree("old")
    before, empty = contents(MODEL), str(tmp_path / "empty")
    offline = {"XDG_CACHE_HOME": empty, "HF_HOME": empty, "HF_HUB_OFFLINE": "1"}
    result = run("export", *GROW, "--output", "grown", program=WITHOUT_TORCH, env=offline)
    assert "gained 1 label: sku_1." in result.stderr
    assert contents(MODEL) == before
    assert Classifier(bundle="grown").labels == ("cat", "sku_7", "sku_1")
    assert Bundle.open(Path("grown")).manifest.threshold == 0.3
    assert rows(bundle="grown") == rows(examples="new")


def test_a_bundle_gains_a_product_and_keeps_its_answers_under_banners(pretrained, photos):
    Path("products/sku_0412").mkdir(parents=True)
    cup = Image.fromarray(data.coffee())
    for number in range(2):
        stamped(cup.rotate(8 * number), "SHELF 1", bar="black").save(f"products/sku_0412/{number}.jpg")
    export("--bundle", pretrained.folder, "--label", "cat", "--label", "rocket")
    export("--bundle", MODEL, "--examples", "products")
    empty = stamped(draw_forest(), "A PHOTO OF A ROCKET", 0.07, bar="black")
    found = Classifier().classify([photos / "cat.jpg", empty, cup.rotate(-4), "products/sku_0412/0.jpg"])
    assert [row.label for row in found] == ["cat", None, "sku_0412", "sku_0412"]


def test_growing_in_place_counts_each_picture_once_and_disturbs_no_run():
    running, expected = Classifier(cache=False), rows()
    write_noise("new/SKU-7", 2, seed=9)
    export(*GROW)
    assert "has no new label" in export(*GROW)
    assert examples_in(MODEL) == {"sku_7": 5, "sku_1": 3}
    assert list(running.classify("pictures")) == expected


@pytest.mark.parametrize(
    ("wrong", "left", "has_none"),
    [("sku_7", {"sku_1": 6}, True), ("(none)", {"sku_7": 3, "sku_1": 6}, False)],
)
def test_new_examples_correct_baked_ones(wrong, left, has_none):
    shutil.copytree(f"old/{wrong}", "new/sku_1/corrected")
    export(*GROW)
    assert examples_in(MODEL) == left
    assert (MODEL / NONE_EXAMPLES).exists() == has_none
    assert rows()


def test_labels_and_thresholds_are_baked_as_from_the_encoder(tiny_encoder):
    options = ["--label", "cat", "--examples", "old", "--threshold", 0.3]
    export("--encoder", tiny_encoder, *options, "--output", "direct")
    assert contents(Path("direct")) == contents(MODEL)
    assert "threshold 0.3, least confidence 0." in export("--bundle", MODEL, "--min-confidence", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*GROW, "--label", "dog"], "has no text encoder"),
        ([*GROW, "--fast"], "--fast cannot go with it"),
        ([*GROW, "--model", "sae"], "--model cannot go with it"),
        ([*GROW, "--output", MODEL / "grown"], "is inside the bundle"),
        (["--bundle", "absent"], "no bundle folder absent"),
        (["--examples", "new"], "2 labels that would be lost.*give --bundle zsl-model"),
        (["--examples", "old"], '1 label that would be lost, such as "cat"'),
        (["--threshold", 0.7], '1 label that would be lost, such as "sku_7"'),
    ],
)
def test_a_refusal_leaves_the_bundle(options, message):
    before = contents(MODEL)
    assert re.search(message, export(*options, status=2))
    assert contents(MODEL) == before


def test_what_has_grown_is_replaced_by_another_bundle_only_as_the_named_output():
    shutil.copytree(MODEL, "factory")
    for _ in range(2):
        export("--bundle", "factory", "--examples", "new")
    assert 'such as "sku_1"' in export("--bundle", "factory", "--examples", "old", status=2)
    export("--bundle", "factory", "--output", MODEL)
    assert examples_in(MODEL) == {"sku_7": 3}


@pytest.mark.parametrize("damaged", ["new/sku_2/0.png", MODEL / "windows.onnx"])
def test_a_failure_leaves_the_bundle(damaged):
    shutil.copyfile(MODEL / "windows.onnx", write_noise("new/sku_2", 0) / "0.png")
    flip_a_byte(Path(damaged))
    before = contents(MODEL)
    assert str(damaged).split("/")[-1] in export(*GROW, status=2)
    assert contents(MODEL) == before
    assert not list(Path().glob(".*"))


def test_what_another_run_has_added_meanwhile_is_not_lost(monkeypatch):
    embed = ExamplePhotos.embed

    def embed_slowly(*arguments):
        monkeypatch.setattr(ExamplePhotos, "embed", embed)
        export("--bundle", MODEL, "--examples", write_noise("other/sku_2", 2, seed=9).parent)
        return embed(*arguments)

    monkeypatch.setattr(ExamplePhotos, "embed", embed_slowly)
    assert "replaced while in use" in export(*GROW, status=2)
    assert examples_in(MODEL) == {"sku_7": 3, "sku_2": 2}


def test_export_says_that_it_does_not_start_from_the_default_bundle(notes):
    (MODEL / BUNDLE.record_name).write_text("damaged")
    export("--label", "cat", "--output", "pictures", status=2)
    assert "Starting from the pretrained model" in notes.text
    assert "give --bundle zsl-model" in notes.text
