"""What to export. Kept free of heavy imports, since the command line reads it on every start."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from zsl_runtime.labels import Label
from zsl_runtime.wording import DEFAULT_PROMPTS

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"


class Precision(str, Enum):
    INT8 = "int8"
    FP32 = "fp32"


@dataclass(frozen=True)
class ExportOptions:
    encoder: str = DEFAULT_ENCODER
    precision: Precision | None = None  # the fastest that the encoder has
    labels: Sequence[Label] = ()  # baked in, in place of the text encoder
    prompts: Sequence[str] = DEFAULT_PROMPTS
    revision: str | None = None


@dataclass(frozen=True)
class ExportChanges:
    """What may differ from training when a checkpoint is exported. Empty means as it was."""

    encoder: str | None = None  # the same encoder, in another place
    precision: Precision | None = None
    labels: Sequence[Label] = ()
    prompts: Sequence[str] = ()
