import gc
import logging
import os
import shutil
import signal
from importlib.util import find_spec
from pathlib import Path

# The tests get their own zsl-edge cache, but share the user's downloads.
os.environ.setdefault("HF_HOME", f"{os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'}/huggingface")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
os.environ["OMP_NUM_THREADS"] = "1"  # the last bits of a converted model depend on the number of threads
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # these tests expect the CPU; `make test-gpu` has the others

import pytest
from hypothesis import settings
from PIL import Image
from skimage import data

import shapes
from helpers import LABELS, SIGLIP_1, run
from random_siglip import write_random_siglip
from zsl_edge import Classifier
from zsl_export.cached_encoders import cached_bundle
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.labels.label import parse_labels

signal.signal(
    signal.SIGINT, signal.default_int_handler
)  # in a background job, commands would inherit "ignore"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """It starts with the pretrained model, which is converted once and kept between runs of the tests."""
    kept = Path(os.environ.get("ZSL_EDGE_TEST_MODELS") or Path(__file__).parents[1] / ".models_cache")
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(kept))
        model = cached_bundle(ExportOptions()).folder
        shutil.copytree(kept / "zsl-edge/text", folder / "zsl-edge/text")  # the everyday nouns
        (folder / "zsl-edge/bundles").mkdir()
        (folder / "zsl-edge/bundles" / model.name).symlink_to(model)
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def notes(caplog):
    """What the product has logged, as `notes.text`."""
    caplog.set_level(logging.INFO, "zsl_edge")
    caplog.handler.setFormatter(logging.Formatter())
    return caplog


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="run only the tests of pages, in firefox-esr")


def pytest_collection_modifyitems(config, items):
    if config.getoption("firefox"):
        items[:] = [item for item in items if "browser" in item.fixturenames]
    # The runtime's files are many and short, so with them last no worker is left to finish alone.
    items.sort(key=lambda item: item.nodeid.startswith("tests/runtime"))
    gc.freeze()  # going over all of PyTorch's objects again and again takes a quarter of an export's time


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(pytestconfig, downloads):
    name = "firefox-esr" if pytestconfig.getoption("firefox") else "chromium"
    if not (program := shutil.which(name)):
        pytest.skip(f"needs {name} on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        shared = {"executable_path": program, "downloads_path": downloads}
        if name == "chromium":
            yield playwright.chromium.launch(args=["--disable-gpu", "--disable-quic"], **shared)
        else:  # this channel drives an ordinary Firefox, through WebDriver BiDi
            yield playwright.firefox.launch(channel="moz-firefox", **shared)


@pytest.fixture(scope="session")
def pretrained():
    return cached_bundle(ExportOptions())


@pytest.fixture(scope="session")
def classifier(pretrained):
    return Classifier(LABELS, bundle="pretrained")


@pytest.fixture(scope="session")
def baked(tmp_path_factory):
    labels = parse_labels([*LABELS, "C++\tsource code", "C#\tsheet music"])
    return export_untrained(tmp_path_factory.mktemp("baked") / "bundle", ExportOptions(labels=labels))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three photos named after their label, and one that no label fits."""
    folder = tmp_path_factory.mktemp("photos")
    pictures = {"astronaut": data.astronaut, "cat": data.chelsea, "rocket": data.rocket, "wall": data.brick}
    for name, picture in pictures.items():
        Image.fromarray(picture()).save(folder / f"{name}.jpg", quality=95)
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """Random weights, saved by transformers, with as little in common with the default as possible."""
    folder = tmp_path_factory.mktemp("encoders") / "tiny"
    if not find_spec("torch"):  # the runtime's tests also run on Python 3.10, without it
        return write_random_siglip(folder, width=96, depth=3, side=64)
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        vision_config={
            "hidden_size": 96,
            "intermediate_size": 200,
            "num_hidden_layers": 3,
            "num_attention_heads": 4,
            "image_size": 60,
            "patch_size": 14,
            "hidden_act": "gelu",
            "layer_norm_eps": 1e-5,
        },
        text_config={
            "hidden_size": 40,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 5,
            "max_position_embeddings": 24,
            "projection_size": 96,
        },
    )
    model = transformers.SiglipModel(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:  # biases start at 0 and gains at 1, which would hide mistakes
                parameter += 0.1 * torch.randn_like(parameter)
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="1MB")
    transformers.SiglipImageProcessorPil(
        size={"height": 60, "width": 60}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25]
    ).save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(SIGLIP_1, name), folder / name)
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_encoder, tmp_path_factory):
    return export_untrained(tmp_path_factory.mktemp("tiny") / "bundle", ExportOptions(str(tiny_encoder)))


@pytest.fixture
def tiny_copy(tiny, tmp_path):
    return Path(shutil.copytree(tiny.folder, tmp_path / "bundle"))


@pytest.fixture(scope="session")
def task(pretrained, tmp_path_factory):
    return shapes.write_task(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def fused(task, tmp_path_factory):
    """A folder in which the documented commands have trained and exported the default method."""
    folder = tmp_path_factory.mktemp("fused")
    (folder / "seen.csv").write_text("\n".join(shapes.attribute_lines([*shapes.SEEN, shapes.UNSEEN[0]])))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        trained = run("train", "--data", task / "seen", "--attributes", "seen.csv")
        assert trained.returncode == 0, trained.stderr
        assert run("export").returncode == 0
    (folder / "train.log").write_text(trained.stderr)
    yield folder
    shutil.rmtree(folder)
