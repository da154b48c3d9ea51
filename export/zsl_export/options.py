"""What to export. Kept free of heavy imports, since the command line reads it on every start."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from zsl_runtime.backends.devices import Device, target_for
from zsl_runtime.core.errors import ZslError
from zsl_runtime.labels.label import Label

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"

# Families of encoders, by the `model_type` of their config.
SIGLIP = "siglip"
BACKBONES = ("resnet", "dinov2")  # these read only pictures


class Precision(str, Enum):
    INT8 = "int8"
    FP16 = "fp16"
    FP32 = "fp32"


class Target(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"


def choose_target(asked: Target, precision: Precision | None) -> Target:
    """Never `AUTO`. int8 is for CPUs and fp16 for GPUs, so either settles it."""
    if asked is Target.AUTO:
        best = Target.CPU if precision is Precision.INT8 else Target(target_for(Device()))
        return Target.TENSORRT if precision is Precision.FP16 and best is Target.CPU else best
    if precision is (Precision.FP16 if asked is Target.CPU else Precision.INT8):
        raise ZslError(
            f"{precision.value} does not go with {asked.value}: int8 is for CPUs, and fp16 for GPUs."
        )
    return asked


@dataclass(frozen=True)
class ExportChanges:
    """What may differ from training when a checkpoint is exported. Empty means as it was."""

    encoder: str | None = None  # the same encoder, in another place
    precision: Precision | None = None
    labels: Sequence[Label] = ()  # baked in, in place of the text encoder
    prompts: Sequence[str] = ()
    target: Target = Target.CPU
    fast: bool = False  # merge tokens
    threshold: float | None = None  # these two become the defaults of a run
    min_confidence: float | None = None


@dataclass(frozen=True)
class ExportOptions(ExportChanges):
    """With no checkpoint, the defaults are the fastest precision and a prompt in the labels' language."""

    encoder: str = DEFAULT_ENCODER
    revision: str | None = None


def choose_precision(family: str, options: ExportOptions) -> Precision:
    """Refuses an encoder of an unknown family, and options that its family does not have."""
    name = options.encoder
    if family not in (SIGLIP, *BACKBONES):
        raise unsupported(name, f"is a '{family}' model")
    if options.precision is Precision.INT8 and family != SIGLIP:
        raise ZslError(f"int8 is for SigLIP encoders. On a CPU, {name} runs in fp32.")
    if options.fast and family != SIGLIP:
        raise ZslError(f"`fast` merges the tokens of SigLIP encoders, and {name} is a {family} model.")
    fastest_on_cpu = Precision.INT8 if family == SIGLIP else Precision.FP32
    return options.precision or (fastest_on_cpu if options.target is Target.CPU else Precision.FP16)


def unsupported(encoder: str, fault: str) -> ZslError:
    return ZslError(
        f"The encoder {encoder} {fault}, which zsl-edge cannot run. It takes SigLIP and fixed-resolution "
        f"SigLIP 2 (not NaFlex), such as {DEFAULT_ENCODER}, and for training also ResNet and DINOv2. "
        "They must be as transformers saves them, with config.json and safetensors weights."
    )


def refuse_image_only(family: str, encoder: str) -> None:
    if family in BACKBONES:
        raise ZslError(
            f"{encoder} cannot read names, so it must be trained first:\n"
            f"  zsl-edge train --encoder {encoder} --data ./seen --attributes attributes.csv"
        )
