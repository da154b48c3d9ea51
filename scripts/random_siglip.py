"""A SigLIP with seeded random weights, and photos for it, for checks that run offline and without PyTorch.

By default its image tower has the architecture of the default encoder. Its text tower is a token one.
"""

import json
import string
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from zsl_export.synthetic import photo_like

_PATCH, _HEAD_SIZE, _TEXT_WIDTH, _TEXT_LENGTH = 16, 64, 32, 64
_TOKENS = ["<pad>", "<eos>", "<unk>", " ", *string.ascii_lowercase, *string.digits]


def write_random_siglip(folder: Path, width: int = 768, depth: int = 12, side: int = 224) -> Path:
    random, tensors = np.random.default_rng(0), {}

    def add(name: str, *shape: int, spread: float = 0.02, mean: float = 0) -> None:
        tensors[name] = mean + spread * random.standard_normal(shape, np.float32)

    def linear(name: str, inputs: int, outputs: int) -> None:
        add(f"{name}.weight", outputs, inputs, spread=inputs**-0.5)
        add(f"{name}.bias", outputs)

    def norm(name: str, size: int) -> None:
        add(f"{name}.weight", size, mean=1)
        add(f"{name}.bias", size)

    def mlp(name: str, size: int) -> None:
        linear(f"{name}.mlp.fc1", size, 4 * size)
        linear(f"{name}.mlp.fc2", 4 * size, size)

    def tower(name: str, size: int, layers: int, tokens: int) -> dict[str, int]:
        add(f"{name}.embeddings.position_embedding.weight", tokens, size, spread=0.2)
        for layer in (f"{name}.encoder.layers.{index}" for index in range(layers)):
            norm(f"{layer}.layer_norm1", size)
            norm(f"{layer}.layer_norm2", size)
            mlp(layer, size)
            for part in ("q", "k", "v", "out"):
                linear(f"{layer}.self_attn.{part}_proj", size, size)
        sizes = {"hidden_size": size, "intermediate_size": 4 * size, "num_hidden_layers": layers}
        return sizes | {"num_attention_heads": max(1, size // _HEAD_SIZE)}

    vision = tower("vision_model", width, depth, (side // _PATCH) ** 2) | {"image_size": side}
    add("vision_model.embeddings.patch_embedding.weight", width, 3, _PATCH, _PATCH, spread=0.1)
    add("vision_model.embeddings.patch_embedding.bias", width)
    add("vision_model.head.probe", 1, 1, width, spread=1)
    add("vision_model.head.attention.in_proj_weight", 3 * width, width, spread=width**-0.5)
    add("vision_model.head.attention.in_proj_bias", 3 * width)
    linear("vision_model.head.attention.out_proj", width, width)
    mlp("vision_model.head", width)
    norm("vision_model.post_layernorm", width)
    norm("vision_model.head.layernorm", width)

    text = tower("text_model", _TEXT_WIDTH, 1, _TEXT_LENGTH) | {
        "vocab_size": len(_TOKENS),
        "projection_size": width,
    }
    add("text_model.embeddings.token_embedding.weight", len(_TOKENS), _TEXT_WIDTH, spread=1)
    norm("text_model.final_layer_norm", _TEXT_WIDTH)
    linear("text_model.head", _TEXT_WIDTH, width)
    add("logit_scale", 1, mean=4.7)
    add("logit_bias", 1, mean=-16)

    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors")
    letters = models.BPE({token: index for index, token in enumerate(_TOKENS)}, [], unk_token="<unk>")
    Tokenizer(letters).save(str(folder / "tokenizer.json"))
    for name, content in {
        "config.json": {"model_type": "siglip", "vision_config": vision, "text_config": text},
        "preprocessor_config.json": {"resample": Image.Resampling.BILINEAR.value},
        "tokenizer_config.json": {"eos_token": "<eos>", "pad_token": "<pad>"},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_photos(folder: Path, count: int) -> list[Path]:
    """JPEGs of 500 x 375, like ImageNet's. No two are the same."""
    folder.mkdir(parents=True)
    random, paths = np.random.default_rng(0), [folder / f"{number:05}.jpg" for number in range(count)]
    scenes = photo_like(min(count, 8), 640, seed=0)
    for number, path in enumerate(paths):
        left, top = random.integers(0, 140), random.integers(0, 265)
        tinted = scenes[number % len(scenes), top : top + 375, left : left + 500] * random.uniform(0.4, 1, 3)
        Image.fromarray(tinted.astype(np.uint8)).save(path, quality=90)
    return paths
