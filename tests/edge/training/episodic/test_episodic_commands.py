"""From `train --ways` to `classify --examples` and `evaluate --ways`, as a user would."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from glyphs import write_glyphs
from helpers import WITHOUT_TORCH, rows_of, run
from zsl_edge import Classifier
from zsl_edge.evaluation import episodes
from zsl_edge.evaluation.episodes import Protocol, draw_episodes, evaluate_episodes
from zsl_edge.evaluation.evaluate import TestData
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import DataError, LabelError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.pipeline.decide import Policy

COUNTS = {"glyph_1_00": 1, "glyph_1_01": 2, "glyph_1_02": 5, "glyph_1_03": 3}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A trained and exported Relation Network. Of six new classes, the first four have examples."""
    folder = tmp_path_factory.mktemp("episodic")
    write_glyphs(folder / "seen", [6] * 60, 0)
    write_glyphs(folder / "new", [11] * 6, 1)
    shutil.copytree(folder / "new/glyph_1_05", folder / "seen/(none)")
    for name, count in COUNTS.items():
        (folder / "few" / name).mkdir(parents=True)
        for number in range(count):
            shutil.move(folder / "new" / name / f"{number}.png", folder / "few" / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = "--model relation --ways 8 --shots 3 --encoder conv4 --episodes 210"
        trained = run("train", "--data", "seen", *options.split())
        assert "conv4 for drawings on 210 episodes of 54 classes: 8 ways, up to 3 shots" in trained.stderr
        assert "trained on episodes of 54 classes" in run("export").stderr
    return folder


def test_it_classifies_new_classes_from_unequal_examples_without_pytorch(home):
    options = ("--examples", home / "few", "--bundle", home / "zsl-model")
    rows = rows_of(run("classify", home / "new", *options, program=WITHOUT_TORCH))
    for name in COUNTS:
        assert np.mean([row["top"][0]["label"] == name for row in rows if name in row["source"]]) >= 0.7
    members = [row for row in rows if row["source"].split("/")[-2] in COUNTS]
    strangers = [row for row in rows if row not in members]
    assert np.mean([row["status"] == "ok" for row in members]) >= 0.8
    assert np.mean([row["status"] == "unknown" for row in strangers]) >= 0.4
    assert np.mean([row["score"] for row in members]) >= 0.7
    with Classifier(examples=home / "few", bundle=home / "zsl-model") as classifier:
        (alone,) = classifier.classify(rows[7]["source"])
    assert (alone.score, alone.fit) == (rows[7]["score"], rows[7]["fit"])


def test_none_examples_of_training_and_of_the_run_are_unknown(home, tmp_path):
    shutil.copytree(home / "few", "few")
    shutil.copytree(home / "new/glyph_1_04", "few/(none)")
    classifier = Classifier(examples="few", bundle=home / "zsl-model")
    assert classifier.labels == tuple(COUNTS) and "(none) examples" in classifier.description
    assert {row.status for row in classifier.classify([home / "seen/(none)", "few/(none)"])} == {"unknown"}


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (190, 40)])
def test_the_shade_of_the_paper_does_not_change_the_label(paper, ink, home, tmp_path):
    for path in (path for name in COUNTS for path in (home / "new" / name).iterdir()):
        shaded = np.where(np.asarray(Image.open(path)), paper, ink).astype(np.uint8)
        Image.fromarray(shaded).save(tmp_path / f"{path.parent.name}-{path.name}")
    with Classifier(examples=home / "few", bundle=home / "zsl-model", closed_set=True) as classifier:
        assert np.mean([row.label in row.source for row in classifier.classify(tmp_path)]) >= 0.8


def test_baked_examples_give_the_same_rows_and_stay_out_of_episodes(home, tmp_path):
    options = ("--checkpoint", home / "checkpoints/relation", "--examples", home / "few")
    assert run("export", *options, "--output", "baked").returncode == 0
    with (
        Classifier(examples=home / "few", bundle=home / "zsl-model") as given,
        Classifier(bundle="baked") as baked,
    ):
        assert list(baked.classify(home / "new")) == list(given.classify(home / "new"))
    plain, with_examples = (
        evaluate_episodes(
            Embedder(Bundle.open(folder)),
            TestData([home / "new"]),
            LabelRequest(),
            Protocol(5, 1, 8),
            Policy(),
        )
        for folder in (home / "zsl-model", tmp_path / "baked")
    )
    assert plain == with_examples


def test_a_mislabelled_example_is_pointed_out(home, tmp_path):
    few = shutil.copytree(home / "new", tmp_path / "few")
    shutil.move(few / "glyph_1_04/0.png", few / "glyph_1_05/stray.png")
    result = run("classify", home / "few", "--examples", few, "--bundle", home / "zsl-model")
    assert 'stray.png: it is an example of "glyph_1_05", but looks like "glyph_1_04"' in result.stderr


def test_the_zero_shot_relation_does_not_replace_the_few_shot_one(home, monkeypatch):
    monkeypatch.chdir(home)
    result = run("train", "--model", "relation", "--data", "seen")
    assert result.returncode == 2
    assert "checkpoints/relation holds a few-shot model" in result.stderr


def test_a_label_needs_an_example(home):
    with pytest.raises(LabelError, match="Give `examples`"):
        Classifier(["cat"], bundle=home / "zsl-model")
    with pytest.raises(LabelError, match=r'"cat" has no example'):
        Classifier(["cat"], examples=home / "few", bundle=home / "zsl-model")
    with pytest.raises(LabelError, match="reads only examples"):
        Classifier(examples=home / "few", bundle=home / "zsl-model", prompts="a {}")


def test_evaluate_gives_the_mean_and_interval_of_seeded_episodes(home):
    command = ("evaluate", home / "new", "--bundle", home / "zsl-model", "--ways", 5, "--episodes", 20)
    result = json.loads(run(*command, "--json", program=WITHOUT_TORCH).stdout)
    assert (result["ways"], result["shots"], result["episodes"], result["classes"]) == (5, 1, 20, 6)
    assert result["accuracy"] >= 80
    table = run(*command).stdout
    assert f"{result['accuracy']:.2f}" in table
    assert f"{result['interval']:.2f}" in table


def test_episodes_leave_out_the_classes_that_the_bundle_was_trained_on(home, tmp_path):
    shutil.copytree(home / "new", tmp_path / "mixed")
    shutil.copytree(home / "seen/glyph_0_00", tmp_path / "mixed/Glyph 0 00")
    command = ("evaluate", tmp_path / "mixed", "--bundle", home / "zsl-model", "--episodes", 2, "--json")
    assert json.loads(run(*command).stdout)["classes"] == 6
    assert "not trained on, and the data has 6" in run(*command, "--ways", 7).stderr


def test_episodes_take_their_classes_from_within_groups(home, tmp_path):
    for group in range(4):
        write_glyphs(tmp_path / f"alphabets/{group}", [2] * 4, 2 + group)
    options = ("--ways", 4, "--episodes", 2, "--bundle", home / "zsl-model", "--json")
    result = run("evaluate", tmp_path / "alphabets", *options)
    assert "Took the 16 inner folders as the classes" in result.stderr
    assert json.loads(result.stdout)["classes"] == 16
    shutil.rmtree(tmp_path / "alphabets/0/glyph_2_00")
    test = TestData([tmp_path / "alphabets"])
    test.use_inner_folders()
    assert len(test.classes) == 4


def test_copies_are_left_out_of_episodes(home, tmp_path):
    new = shutil.copytree(home / "new", tmp_path / "new")
    for name in ("glyph_1_04", "glyph_1_05"):
        shutil.copy(new / "glyph_1_04/0.png", new / name / "copy.png")
    bundle = Bundle.open(home / "zsl-model")
    copied = evaluate_episodes(
        Embedder(bundle), TestData([new]), LabelRequest(), Protocol(6, 4, 20), Policy()
    )
    assert copied.images == 6 * 11 - sum(COUNTS.values())


def test_episodes_of_any_bundle_are_scored_as_classify_would(tiny, home, tmp_path, monkeypatch):
    test, protocol, drawn = TestData([home / "new"]), Protocol(ways=3, shots=6, episodes=4, seed=1), []

    def keep(*arguments):
        drawn.extend(draw_episodes(*arguments))
        return drawn

    monkeypatch.setattr(episodes, "draw_episodes", keep)
    result = evaluate_episodes(Embedder(tiny), test, LabelRequest(), protocol, Policy())
    assert result.classes == 5  # one has no image to spare
    data, accuracies = test.features(Embedder(tiny)), []
    for number, episode in enumerate(drawn):
        queries = {}
        for rows in episode:
            name = data.classes[data.targets[rows[0]]].name
            (tmp_path / str(number) / name).mkdir(parents=True)
            for row in rows[:6]:
                shutil.copy(data.paths[row], tmp_path / str(number) / name)
            queries[name] = [data.paths[row] for row in rows[6:]]
        with Classifier(examples=tmp_path / str(number), bundle=tiny.folder, closed_set=True) as classifier:
            shares = [
                np.mean([row.label == name for row in classifier.classify(paths)])
                for name, paths in queries.items()
            ]
        accuracies.append(100 * np.mean(shares))
    assert result.accuracy == pytest.approx(np.mean(accuracies))
    assert result.interval == pytest.approx(1.96 * np.std(accuracies, ddof=1) / 2)
    with pytest.raises(DataError, match=r"needs 6 classes of 7 images or more, .* 5"):
        evaluate_episodes(Embedder(tiny), test, LabelRequest(), Protocol(6, 6), Policy())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train --data . --model devise --ways 5", "devise does not train on episodes"),
        ("train --data . --model siamese --attributes a.csv", "--attributes does not apply"),
        ("train --data . --ways 5 --images photos", "--images goes with --encoder conv4"),
        ("evaluate . --shots 5 --examples .", "--examples does not go with episodes"),
        ("evaluate . --ways 5 --favour-unseen 1", "--favour-unseen does not go with episodes"),
        ("export --encoder conv4", "conv4 must be trained first"),
        ("export --model siamese", "zsl-edge train --model siamese"),
    ],
)
def test_options_that_do_not_go_together_are_refused(command, words):
    result = run(*command.split())
    assert result.returncode == 2
    assert words in result.stderr
