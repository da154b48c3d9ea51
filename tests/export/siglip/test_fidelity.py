"""The exported encoders against transformers."""

import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from PIL import Image
from skimage import data

from helpers import SIGLIP_1
from zsl_export.everyday_nouns import nouns_and_recipe
from zsl_export.exporter import export_untrained
from zsl_export.options import DEFAULT_ENCODER, ExportOptions, Precision
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.media.decode import decode

NAMES = ["red fox", "cup of coffee", "crème brûlée", "747 jet"]


def subject_at_one_edge():
    panorama = Image.new("RGB", (1200, 400), "skyblue")
    panorama.paste(Image.fromarray(data.chelsea()).resize((380, 400)))
    return np.asarray(panorama)


PHOTOS = [data.chelsea(), data.coffee(), data.rocket(), data.astronaut()[:, 100:350], subject_at_one_edge()]


@torch.inference_mode()
def reference(encoder, tokenizer, names=NAMES):
    model = transformers.AutoModel.from_pretrained(encoder, dtype=torch.float32)
    pixels = transformers.SiglipImageProcessorPil.from_pretrained(encoder)(
        PHOTOS, return_tensors="pt"
    ).pixel_values
    ids = transformers.AutoTokenizer.from_pretrained(tokenizer)(
        [f"a photo of a {name}" for name in names],
        padding="max_length",
        max_length=model.config.text_config.max_position_embeddings,
        return_tensors="pt",
    ).input_ids
    return model(input_ids=ids, pixel_values=pixels)


def embed(bundle, names=NAMES):
    encoder = ImageEncoder(bundle)
    images = np.stack([encoder.encode(decode(photo, encoder.recipe)) for photo in PHOTOS])
    return images, name_vectors(bundle, parse_labels(names))


def cosines(ours, theirs):
    return np.sum(ours * theirs.numpy(), axis=1)


@pytest.mark.parametrize("encoder", [DEFAULT_ENCODER, SIGLIP_1, "tiny"])
def test_fp32_matches_transformers(encoder, tiny_encoder, tmp_path, monkeypatch):
    nouns, recipe = nouns_and_recipe()  # encoding them all would take most of this test's time
    monkeypatch.setattr("zsl_export.exporter.nouns_and_recipe", lambda: (nouns[:2], recipe))
    names = [*NAMES, "고양이", "熊猫"] if encoder == DEFAULT_ENCODER else NAMES
    encoder, tokenizer = (str(tiny_encoder), SIGLIP_1) if encoder == "tiny" else (encoder, encoder)
    bundle = export_untrained(tmp_path / "bundle", ExportOptions(encoder, Precision.FP32))
    images, texts = embed(bundle, names)
    expected = reference(encoder, tokenizer, names)

    assert cosines(images, expected.image_embeds).min() >= 0.9999
    assert cosines(texts, expected.text_embeds).min() >= 0.9999
    recipe = bundle.manifest.names
    np.testing.assert_allclose(
        images @ texts.T * recipe.logit_scale + recipe.logit_bias, expected.logits_per_image, atol=0.01
    )
    batch = np.stack([decode(photo, bundle.manifest.image) for photo in PHOTOS])
    np.testing.assert_allclose(
        unit_length(OnnxRuntimeCpu(bundle.folder / "image.onnx").run(batch)), images, atol=1e-5
    )
    for graph in bundle.folder.glob("*.onnx"):
        onnx.checker.check_model(graph, full_check=True)
    shutil.rmtree(bundle.folder)  # 1.5 GB


def test_the_default_int8_bundle_stays_close(pretrained):
    names = [*NAMES, "pine grosbeak", "sage thrasher", "platypus", "고양이"]  # rare words wake other padding
    images, texts = embed(pretrained, names)
    expected = reference(DEFAULT_ENCODER, DEFAULT_ENCODER, names)
    assert cosines(images, expected.image_embeds).min() >= 0.995
    assert cosines(texts, expected.text_embeds).min() >= 0.9999
    for graph in ("image.onnx", "text.onnx"):
        # It refuses weights that have hard links, as the text encoder gets once a second bundle shares it.
        onnx.checker.check_model(pretrained.folder / graph, check_external_data_files=False)


def test_int8_follows_the_config(tiny, tiny_encoder):
    (images, texts), expected = embed(tiny), reference(tiny_encoder, SIGLIP_1)
    assert cosines(images, expected.image_embeds).min() >= 0.999
    assert cosines(texts, expected.text_embeds).min() >= 0.9999
