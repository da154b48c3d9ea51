import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from helpers import ZSL_EDGE, contents, label_options, rows_of, run
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.core.errors import ZslError


def test_export_then_classify_uses_it(pretrained, photos):
    exported = run("export", "--model", "devise")
    assert exported.returncode == 0
    assert "holds the pretrained model" in exported.stderr
    manifest = json.loads(Path("zsl-model/manifest.json").read_text())
    assert (manifest["method"], manifest["training"], manifest["projection"]) == (
        "devise",
        "untrained",
        "identity",
    )
    assert len(manifest["encoder"]["revision"]) == 40

    own, default = (
        run("classify", photos, *label_options(), *extra) for extra in ([], ["--bundle", "pretrained"])
    )
    assert "Bundle zsl-model" in own.stderr
    assert "Bundle pretrained" in default.stderr
    assert rows_of(own) == rows_of(default) != []
    shutil.rmtree("zsl-model")


def test_a_copied_baked_bundle_is_small_and_needs_nothing_else(baked, photos, tmp_path):
    shutil.copytree(baked.folder, "zsl-model")
    assert sum(path.stat().st_size for path in Path("zsl-model").iterdir()) < 105e6
    empty = str(tmp_path / "empty")
    result = run("classify", photos, env={"XDG_CACHE_HOME": empty, "HF_HOME": empty, "HF_HUB_OFFLINE": "1"})
    assert [row["label"] for row in rows_of(result)] == ["astronaut", "cat", "rocket", None]


def test_a_bundle_replaces_a_bundle(tiny_encoder, tiny_copy):
    assert run("export", "--encoder", tiny_encoder, "--output", tiny_copy, "--label", "cat").returncode == 0
    assert "text.onnx" not in contents(tiny_copy)
    assert list(tiny_copy.parent.iterdir()) == [tiny_copy]


@pytest.mark.parametrize("kind", ["photos", "another manifest", "bundle with notes", "file"])
def test_output_never_replaces_anything_else(kind, tiny_encoder, tiny_copy):
    folder = tiny_copy if kind == "bundle with notes" else Path("mine")
    folder.mkdir(exist_ok=True)
    mine = folder / ("manifest.json" if kind == "another manifest" else "mine.jpg")
    mine.write_text("{}")
    before = contents(folder)
    result = run("export", "--encoder", tiny_encoder, "--output", mine if kind == "file" else folder)
    assert (result.returncode, contents(folder)) == (2, before)
    assert "another folder" in result.stderr


def test_a_full_disk_leaves_the_old_bundle(tiny_encoder, tiny_copy):
    before = contents(tiny_copy)
    result = run("export", "--encoder", tiny_encoder, "--output", tiny_copy, largest_file=100_000)
    assert (result.returncode, contents(tiny_copy)) == (2, before)
    assert "Cannot write the bundle" in result.stderr
    assert list(tiny_copy.parent.iterdir()) == [tiny_copy]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_export_leaves_the_old_bundle_and_is_cleaned_up(stop, pretrained, tiny_encoder, tiny_copy):
    before = contents(tiny_copy)
    with subprocess.Popen([*ZSL_EDGE, "export", "--output", tiny_copy]) as process:
        while process.poll() is None and not list(tiny_copy.parent.glob(".*/bundle/*")):
            time.sleep(0.02)
        process.send_signal(stop)
    assert process.returncode != 0
    assert contents(tiny_copy) == before
    assert run("export", "--encoder", tiny_encoder, "--output", tiny_copy).returncode == 0
    assert list(tiny_copy.parent.iterdir()) == [tiny_copy]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"model_type": "clip"}', "is a 'clip' model"),
        ("config.json", "{", "damaged config.json"),
        ("config.json", '{"model_type": "siglip"}', "not a whole SigLIP model"),
        ("model.safetensors", "cut off", "model.safetensors is damaged"),
        ("tokenizer_config.json", "{}", "cannot be converted"),
        ("tokenizer.json", "cut off", "cannot be converted"),
    ],
)
def test_an_unusable_encoder_is_named(tiny_encoder, name, content, message):
    shutil.copytree(tiny_encoder, "encoder")
    Path("encoder", name).write_text(content)
    with pytest.raises(ZslError, match=message):
        export_untrained(Path("zsl-model"), ExportOptions("encoder"))
    assert not Path("zsl-model").exists()


def test_no_network_and_no_download_says_what_to_do(photos, tmp_path):
    empty = str(tmp_path / "empty")
    result = run(
        "classify",
        photos,
        "--label",
        "cat",
        env={"XDG_CACHE_HOME": empty, "HF_HOME": empty, "HF_HUB_OFFLINE": "1"},
    )
    assert result.returncode == 2
    assert "--bundle" in result.stderr
