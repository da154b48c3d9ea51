"""The record that describes a bundle. docs/bundles.md explains each field."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from zsl_runtime.errors import BundleError

FORMAT_VERSION = 1

MANIFEST = "manifest.json"
IMAGE_GRAPH = "image.onnx"
INT8_CHECK_GRAPH = "int8_check.onnx"
TEXT_GRAPH = "text.onnx"
TOKEN_TABLE = "token_table.npy"
PROBES = "probes.npz"
NOUN_VECTORS = "noun_vectors.npy"
LABEL_VECTORS = "label_vectors.npy"


def weights_of(graph: str) -> str:
    """The file that holds a graph's tensors."""
    return f"{graph}.data"


@dataclass(frozen=True)
class EncoderOrigin:
    name: str
    revision: str | None


@dataclass(frozen=True)
class ImageRecipe:
    """Photos are squashed to this size, never cropped, with the Pillow filter named by `resample`."""

    width: int
    height: int
    resample: str


@dataclass(frozen=True)
class TextRecipe:
    """Text ends with `end_token` and is padded to `length`. The model reads the last position."""

    tokenizer: str
    length: int
    end_token: str
    pad_token: str


@dataclass(frozen=True)
class HeadRecipe:
    """A label's logit is `logit_scale` x cosine + `logit_bias`."""

    scorer: str
    projection: str
    logit_scale: float
    logit_bias: float


@dataclass(frozen=True)
class FitRecipe:
    """The weights of the bar in `fit.py`, and the rows of the noun vectors that each broad kind covers."""

    best_weight: float
    leaders_weight: float
    mean_weight: float
    offset: float
    leaders: int
    kinds: dict[str, list[int]]


@dataclass(frozen=True)
class BakedLabel:
    name: str
    description: str | None


@dataclass(frozen=True)
class FileRecord:
    size_bytes: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    method: str
    training: str
    target: str
    precision: str
    encoder: EncoderOrigin
    image: ImageRecipe
    text: TextRecipe | None
    prompts: list[str]
    head: HeadRecipe
    labels: list[BakedLabel] | None
    fit: FitRecipe
    files: dict[str, FileRecord]

    def to_json(self) -> str:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        # One line a field keeps the long lists from burying the rest.
        signed = {**fields, "checksum": _checksum(fields)}
        return (
            "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in signed.items()) + "\n}\n"
        )

    @classmethod
    def from_json(cls, text: bytes) -> "Manifest":
        """Raises `BundleError` for a newer format, and ValueError, KeyError or TypeError for damage."""
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"has the newer format {fields['format_version']}, and this zsl-edge reads up to format "
                f"{FORMAT_VERSION}. Upgrade zsl-edge."
            )
        if fields.pop("checksum") != _checksum(fields):
            raise ValueError("wrong checksum")
        return cls(
            method=fields["method"],
            training=fields["training"],
            target=fields["target"],
            precision=fields["precision"],
            encoder=EncoderOrigin(**fields["encoder"]),
            image=ImageRecipe(**fields["image"]),
            text=fields["text"] and TextRecipe(**fields["text"]),
            prompts=fields["prompts"],
            head=HeadRecipe(**fields["head"]),
            labels=fields["labels"] and [BakedLabel(**label) for label in fields["labels"]],
            fit=FitRecipe(**fields["fit"]),
            files={name: FileRecord(**record) for name, record in fields["files"].items()},
        )


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
