"""Reads a SigLIP or fixed-resolution SigLIP 2 model from its config and safetensors, a tensor at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, for weights saved that way)
import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open

from zsl_export.model_files import ModelFiles
from zsl_export.siglip.layers import Attention, Block, Linear, Mlp, Norm, Pooling
from zsl_runtime.bundle.manifest import FitRecipe, ImageRecipe, NameRecipe, TextRecipe
from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.errors import ZslError

# A config lists only what differs from these.
_TOWER_DEFAULTS: dict[str, Any] = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "image_size": 224,
}
_GELU_VARIANTS = {"gelu_pytorch_tanh": "tanh", "gelu_new": "tanh", "gelu": "none"}
_SHARD_INDEX = "model.safetensors.index.json"
_TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
_TABLE_ROWS_AT_ONCE = 2048


class Tensors:
    """Files are opened for each read, so that mapped pages do not pile up in memory."""

    def __init__(self, files: ModelFiles) -> None:
        self._encoder = files.name
        shards = [files.require("model.safetensors", _SHARD_INDEX)]
        if shards[0].name == _SHARD_INDEX:
            shards = [
                files.require(name) for name in sorted(set(files.json(_SHARD_INDEX)["weight_map"].values()))
            ]
        self._shard_of: dict[str, Path] = {}
        for shard in shards:
            try:
                with safe_open(shard, "np") as tensors:
                    self._shard_of |= dict.fromkeys(tensors.keys(), shard)
            except SafetensorError as error:
                raise ZslError(f"{shard} is damaged ({error}). Delete it and fetch it again.") from None

    def read(self, name: str, rows: slice | None = None) -> Floats:
        with self._open(name) as tensors:
            tensor = tensors.get_slice(name)[rows] if rows else tensors.get_tensor(name)
        if not np.isfinite(values := np.asarray(tensor, np.float32)).all():
            raise ZslError(f"The encoder {self._encoder} has non-finite weights in {name}.")
        return values

    def shape(self, name: str) -> tuple[int, ...]:
        with self._open(name) as tensors:
            return tuple(tensors.get_slice(name).get_shape())

    def _open(self, name: str) -> Any:
        if name not in self._shard_of:
            raise ZslError(f"The encoder {self._encoder} is not a whole SigLIP model: it has no {name}.")
        return safe_open(self._shard_of[name], "np")


class Tower:
    """The image or the text transformer."""

    def __init__(self, tensors: Tensors, prefix: str, config: dict[str, Any]) -> None:
        self._tensors = tensors
        self._prefix = prefix
        self.config = _TOWER_DEFAULTS | config
        self.depth: int = self.config["num_hidden_layers"]
        if self.config["hidden_act"] not in _GELU_VARIANTS:
            raise ZslError(f"The activation {self.config['hidden_act']} is not supported; SigLIP uses GELU.")

    def tensor(self, name: str) -> Floats:
        return self._tensors.read(f"{self._prefix}.{name}")

    def positions(self) -> Floats:
        return self.tensor("embeddings.position_embedding.weight")

    def linear(self, name: str) -> Linear:
        return Linear(self.tensor(f"{name}.weight").T, self.tensor(f"{name}.bias"))

    def norm(self, name: str) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), self.config["layer_norm_eps"])

    def blocks(self) -> Iterator[Block]:
        for index in range(self.depth):
            layer = f"encoder.layers.{index}"
            projections = (self.linear(f"{layer}.self_attn.{part}_proj") for part in ("q", "k", "v", "out"))
            yield Block(
                self.norm(f"{layer}.layer_norm1"),
                Attention(self.config["num_attention_heads"], *projections),
                self._mlp(f"{layer}.layer_norm2", f"{layer}.mlp"),
            )

    def pooling(self) -> Pooling:
        weights = np.split(self.tensor("head.attention.in_proj_weight"), 3)
        biases = np.split(self.tensor("head.attention.in_proj_bias"), 3)
        query, key, value = (Linear(weight.T, bias) for weight, bias in zip(weights, biases, strict=True))
        return Pooling(
            self.norm("post_layernorm"),
            self.tensor("head.probe").ravel(),
            Attention(
                self.config["num_attention_heads"], query, key, value, self.linear("head.attention.out_proj")
            ),
            self._mlp("head.layernorm", "head.mlp"),
        )

    def _mlp(self, norm: str, mlp: str) -> Mlp:
        gelu = _GELU_VARIANTS[self.config["hidden_act"]]
        return Mlp(self.norm(norm), self.linear(f"{mlp}.fc1"), self.linear(f"{mlp}.fc2"), gelu)


@dataclass(frozen=True)
class Patches:
    """`embedding` takes raw values, 0 to 255, by row, column and channel. Each position has a bias."""

    size: int
    embedding: Linear

    def embed(self, images: Pixels) -> Floats:
        """(count, side, side, 3) to (count, tokens, width)."""
        size, across = self.size, images.shape[1] // self.size
        strips = images[:, : across * size, : across * size].reshape(-1, size, across, size * 3)
        values = strips.transpose(0, 2, 1, 3).reshape(-1, across * across, size * size * 3).astype(np.float32)
        return values @ self.embedding.weight + self.embedding.bias


class Siglip:
    def __init__(self, files: ModelFiles) -> None:
        config = files.json("config.json")
        self._processor = files.preprocessor_config()
        self._normalisation = files.pixel_normalisation()
        self._tokens = files.json("tokenizer_config.json")
        self.tokenizer_file = files.require("tokenizer.model", "spiece.model", "tokenizer.json")
        self._tensors = Tensors(files)
        self.vision = Tower(self._tensors, "vision_model", config.get("vision_config", {}))
        self.text = Tower(self._tensors, "text_model", config.get("text_config", {}))

    def image_recipe(self) -> ImageRecipe:
        side = self.vision.config["image_size"]
        resample = Image.Resampling(self._processor.get("resample", Image.Resampling.BICUBIC))
        return ImageRecipe(side, side, resample.name.lower())

    def text_recipe(self) -> TextRecipe:
        def token(role: str) -> str:
            entry = self._tokens[role]
            return str(entry["content"] if isinstance(entry, dict) else entry)

        return TextRecipe(
            tokenizer=f"tokenizer{self.tokenizer_file.suffix}",
            length=len(self.text.positions()),
            end_token=token("eos_token"),
            pad_token=token("pad_token"),
        )

    def name_recipe(self, fit: FitRecipe) -> NameRecipe:
        scale, bias = (self._tensors.read(name).item() for name in ("logit_scale", "logit_bias"))
        return NameRecipe(math.exp(scale), bias, fit)

    def patches(self) -> Patches:
        """The patch convolution, with the processor's rescaling and normalisation folded in."""
        gain, offset = self._normalisation
        kernel = self.vision.tensor("embeddings.patch_embedding.weight").transpose(0, 2, 3, 1)
        bias = self.vision.tensor("embeddings.patch_embedding.bias") + (kernel * offset).sum(axis=(1, 2, 3))
        weight = (kernel * gain).reshape(len(kernel), -1).T
        return Patches(
            kernel.shape[1],
            Linear(weight.astype(np.float32), (bias + self.vision.positions()).astype(np.float32)),
        )

    def token_rows(self, ids: list[int]) -> Floats:
        rows = {token: self._tensors.read(_TOKEN_TABLE, slice(token, token + 1))[0] for token in set(ids)}
        return np.stack([rows[token] for token in ids])

    def write_token_table(self, path: Path, dtype: type[np.floating[Any]]) -> None:
        """As a .npy file, in pieces: the whole table is 786 MB in the default model."""
        shape = self._tensors.shape(_TOKEN_TABLE)
        with path.open("wb") as file:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, shape[0], _TABLE_ROWS_AT_ONCE):
                rows = slice(start, min(start + _TABLE_ROWS_AT_ONCE, shape[0]))
                file.write(self._tensors.read(_TOKEN_TABLE, rows).astype(dtype).data)
