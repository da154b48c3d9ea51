"""What a release wrote must always open, whole, and give the best labels that it gave then."""

import json
import shutil
import tarfile
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

from clusters import assert_given_labels_fit
from stored.write_archives import KINDS
from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_edge.training.checkpoint import CHECKPOINT, Checkpoint
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.bundle.manifest import BUNDLE, Manifest
from zsl_runtime.core.arrays import unit_length

BUNDLES = [(release, name) for release, kinds in KINDS.items() for name in kinds]
CHECKPOINTS = [(release, name) for release, name in BUNDLES if KINDS[release][name][0]]
GROWN = [  # one of each head, precision and thing that can be baked
    *(("format-2", name) for name in ("fast", "baked-examples", "tcn-gaussian", "episodic-siamese")),
    *(("format-3", name) for name in ("int8", "gpu", "baked-negation", "baked-none", "devise-none")),
]
# CPUs round floats differently, which can move an int8 activation by a whole step.
TOLERANCE, INT8_TOLERANCE = 1e-4, 0.02
NEAR_TIE = 0.03


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in Path(__file__).parent.glob("format-*/*"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.parent.name, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def expected(release, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked / release)
    return json.loads(Path("expected.json").read_text())


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_holds(found, wanted, tolerance=0):
    """A later release may add fields."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_holds(*pair, tolerance)
    else:
        assert found == pytest.approx(wanted, abs=tolerance)


def assert_opens_whole(kind, folder, record_type):
    stored, record = json.loads((folder / kind.record_name).read_text()), kind.read(folder, record_type)
    del stored["format_version"], stored["checksum"]
    assert_holds(msgspec.to_builtins(record), stored)
    assert record.files == {
        name: file for name, file in records_of(folder).items() if name != kind.record_name
    }
    assert record.files.keys() <= kind.telltale_files | kind.other_files


def assert_keeps_its_best_label(row, forced, wanted, is_fixed, tolerance):
    """`forced` is the row of a closed set. The tests that a label must pass may improve, but not its score.

    Examples are weighed anew at each start, by a method that may improve too. So there a near tie may turn.
    """
    assert_holds(asdict(row), {key: wanted[key] for key in ("source", "novelty", "error")}, tolerance)
    scores = [candidate["score"] for candidate in wanted["top"]]
    if is_fixed:  # nearly equal runners-up may change places
        assert [candidate.score for candidate in forced.top] == pytest.approx(scores, abs=tolerance)
    if scores[0] - max(scores[1:], default=0) > NEAR_TIE:
        fitting = forced.fit >= 0.5
        assert not fitting or row.top[0].label == forced.label == wanted["top"][0]["label"]


def assert_only_labels_that_fit_are_given(classifier):
    """These bundles have a head of every kind. Mixtures of their pictures lie between the labels."""
    vectors, random = [], np.random.default_rng(0)
    list(classifier.classify("pictures", on_vector=lambda _, vector: vectors.append(vector)))
    for threshold in random.random(3):
        mixed = unit_length(random.dirichlet([0.3] * len(vectors), 20).astype(np.float32) @ np.array(vectors))
        assert_given_labels_fit(classifier._deciders.uncropped.head, mixed, threshold)


def assert_gives_its_rows(bundle, name, expected):
    expected, tolerance = expected[name], INT8_TOLERANCE if name == "int8" else TOLERANCE
    if "evaluation" in expected:
        found = json.loads(command("evaluate", "xlsa", "--json", "--min-confidence", 0, "--bundle", bundle))
        wanted = {
            key: value
            for key, value in expected["evaluation"].items()
            if key not in ("precision", "coverage")
        }
        assert_holds(found, wanted, tolerance)
    for run in expected["runs"]:
        classifier, forcing, tagger = (
            Classifier(bundle=bundle, **run["options"] | more)
            for more in ({}, {"closed_set": True}, {"multi_label": True})
        )
        assert (list(classifier.labels), list(classifier.seen)) == (run["labels"], run["seen"])
        assert all(bool(row.tags) == (row.status == "ok") for row in tagger.classify("pictures"))
        assert_only_labels_that_fit_are_given(classifier)
        # A negation has no logit of its own, and earlier releases let (none) examples change the logits.
        is_fixed = (not run["seen"] or Path("checkpoints", name).exists()) and name not in (
            "baked-negation",
            "devise-none",
        )
        rows = classifier.classify("pictures"), forcing.classify("pictures"), run["rows"]
        for row, forced, wanted in zip(*rows, strict=True):
            if not (run["options"].get("multi_label") or (not is_fixed and "examples" in run["options"])):
                assert_keeps_its_best_label(row, forced, wanted, is_fixed, tolerance)


@pytest.mark.parametrize("release", [path.name for path in Path(__file__).parent.glob("format-*")])
def test_every_stored_kind_is_tested(release, expected):
    assert list(expected) == list(KINDS[release])


@pytest.mark.parametrize("release", ["format-2"])
def test_baked_examples_count_as_their_photos_do(expected):
    baked, given = (
        Classifier(bundle="bundles/baked-examples"),
        Classifier(bundle="bundles/baked-labels", examples="examples"),
    )
    for row, wanted in zip(baked.classify("pictures"), given.classify("pictures"), strict=True):
        assert_holds(asdict(row), asdict(wanted) | {"top": [asdict(found) for found in wanted.top]}, 1e-3)


@pytest.mark.parametrize(("release", "name"), BUNDLES)
def test_a_bundle_opens_whole_and_gives_its_rows(name, expected):
    bundle = Path("bundles", name)
    assert_opens_whole(BUNDLE, bundle, Manifest)
    assert_gives_its_rows(bundle, name, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), CHECKPOINTS)
def test_a_checkpoint_opens_whole_and_exports_a_bundle_with_the_same_rows(name, expected, tmp_path):
    checkpoint = Path("checkpoints", name)
    assert_opens_whole(CHECKPOINT, checkpoint, Checkpoint)
    source = CHECKPOINT.read(checkpoint, Checkpoint).encoder
    encoder = ["--encoder", source.encoder.replace("example/", "encoders/")] if source else []
    command("export", "--checkpoint", checkpoint, *encoder, *expected[name]["export"], "--output", tmp_path)
    assert_gives_its_rows(tmp_path, name, expected)


@pytest.mark.parametrize(("release", "name"), GROWN)
def test_a_grown_bundle_gives_the_rows_of_the_old_one_with_the_examples(name, expected, tmp_path):
    old, new, grown = Path("bundles", name), tmp_path / "new", tmp_path / "grown"
    shutil.copytree("pictures", new / "sku_1", ignore=shutil.ignore_patterns("green*", "mixed*"))
    command("export", "--bundle", old, "--examples", new, "--output", grown)
    assert_opens_whole(BUNDLE, grown, Manifest)
    found, wanted = Classifier(bundle=grown), Classifier(bundle=old, examples=new)
    assert found.labels == wanted.labels
    rows = [[(row.label, row.score, row.fit) for row in one.classify("examples")] for one in (found, wanted)]
    assert_holds(*rows, TOLERANCE)  # a trained head's last digit depends on the batch
