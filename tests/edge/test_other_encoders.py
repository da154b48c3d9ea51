import json
import shutil
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from helpers import run, write_noise
from random_siglip import write_random_siglip
from zsl_edge import Classifier, Encoder, ZslError
from zsl_edge.cli.app import app
from zsl_edge.cluster.settings import Settings, differences
from zsl_export.exporter import export_untrained
from zsl_export.options import DEFAULT_ENCODER, ExportOptions
from zsl_runtime.pipeline.options import Options

LABELS = ["cat", "dog"]
REVISION = "a" * 40


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_random_siglip(tmp_path_factory.mktemp("encoders") / "small", width=64, depth=1, side=32)


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """The hub client's cache, with the network off."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    return tmp_path / "downloads"


def test_an_encoder_answers_as_its_exported_bundle_does(small, notes):
    photos = write_noise("photos", 3)
    exported = export_untrained(Path("exported"), ExportOptions(str(small)))
    expected = list(Classifier(LABELS, bundle=exported.folder).classify(photos))
    Path("zsl-model").mkdir()  # which the encoder wins over
    for encoder in (small, str(small), Encoder("pretrained", encoder=small)):
        classifier = Classifier(LABELS, encoder=encoder)
        assert list(classifier.classify(photos)) == expected
        assert classifier.description == "Bundle pretrained (small), cpu, int8"
    assert notes.text.count("Converting") <= 1


def test_a_relative_folder_outlasts_a_change_of_directory(small, monkeypatch):
    photos = write_noise(Path("photos").resolve(), 1)
    monkeypatch.chdir(small.parent)
    encoder = Encoder(encoder="small")
    monkeypatch.chdir(photos)
    assert len(encoder.search(photos, text="cat")) == 1


def test_a_converted_encoder_needs_neither_the_hub_nor_its_download(small, downloads):
    repository = downloads / "models--someone--small"
    shutil.copytree(small, repository / "snapshots" / REVISION)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(REVISION)
    assert "(someone/small)" in Encoder(encoder="someone/small").description
    shutil.rmtree(downloads)
    script = f"""
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(99))
from zsl_edge import Classifier
for encoder in ("someone/small", {str(small)!r}):
    print(Classifier(["a new label"], encoder=encoder).description)
print({{"onnx", "huggingface_hub"}} & set(sys.modules))
"""
    Encoder(encoder=small)
    assert run("-c", script, program=[sys.executable]).stdout.splitlines() == [
        "Bundle pretrained (someone/small), cpu, int8",
        "Bundle pretrained (small), cpu, int8",
        "set()",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["classify", "photos", "--label=cat"],
        ["search", "photos", "--text=cat"],
        ["evaluate", "photos"],
        ["evaluate", "photos", "--ways=2", "--episodes=2"],
        ["doctor"],
    ],
)
def test_commands_use_and_name_the_encoder(small, arguments, monkeypatch):
    monkeypatch.setattr("zsl_edge.cli.doctor._TIMED_SECONDS", 0.01)
    for seed, name in enumerate(LABELS):
        write_noise(f"photos/{name}", 3, seed)
    result = CliRunner().invoke(app, [*arguments, f"--encoder={small}"], catch_exceptions=False)
    assert result.exit_code == 0
    assert "pretrained (small)" in result.output


def test_what_is_no_usable_encoder_is_refused_before_any_conversion(small, tiny, downloads, notes):
    for family in ("resnet", "clip"):
        Path(family).mkdir()
        Path(family, "config.json").write_text(json.dumps({"model_type": family}))
    for options, message in [
        ({"encoder": small, "bundle": "mine"}, "Give `bundle` or `encoder`, not both"),
        ({"encoder": "google/siglip2-lrage"}, "google/siglip2-lrage is not a local folder.*\nCheck the name"),
        ({"encoder": "./missing"}, "There is no encoder folder"),
        ({"encoder": Path("missing")}, "There is no encoder folder"),
        ({"encoder": "resnet"}, "cannot read names, so it must be trained first"),
        ({"encoder": "clip"}, "is a 'clip' model"),
        ({"encoder": tiny.folder}, "is a bundle, not an encoder"),
    ]:
        with pytest.raises(ZslError, match=message):
            Classifier(LABELS, **options)
    assert "Converting" not in notes.text


def test_a_ray_job_knows_its_encoder_by_content(small):
    def record(encoder):
        return Settings.gather(Options(labels=LABELS, encoder=encoder)).record()

    assert record(DEFAULT_ENCODER) == record(None)
    assert differences(record(None), record(small)) == "encoder"
    copy = shutil.copytree(small, Path("copy"))
    assert record(copy) == record(small)
    (copy / "model.safetensors").write_bytes(b"other weights")
    assert differences(record(copy), record(small)) == "encoder"
