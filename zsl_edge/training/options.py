"""What to train. The command line reads this on every start, so it does not import PyTorch."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from zsl_export.options import Precision
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.core.errors import ZslError
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

METHODS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("methods"))])]
DEFAULT_METHOD = "fused"
GATES, NO_GATE = ["ae1", "ae2", "gaussian", "loop"], "none"
RELATION, SIAMESE = "relation", "siamese"
EPISODIC_METHODS = (RELATION, SIAMESE)
MODELS = list(dict.fromkeys([*METHODS, *EPISODIC_METHODS]))  # all that `--model` takes
CONV4 = "conv4"
DEFAULT_WAYS, DEFAULT_SHOTS = 20, 5
MOST_WAYS, MOST_SHOTS = 60, 20


class ImageKind(str, Enum):
    """What conv4 is given: 28 grey pixels a side, or 84 in colour."""

    DRAWINGS = "drawings"
    PHOTOS = "photos"


@dataclass(frozen=True)
class EpisodeOptions:
    """None is chosen from the data."""

    ways: int | None = None
    shots: int | None = None
    episodes: int | None = None
    images: ImageKind | None = None


@dataclass(frozen=True)
class TrainOptions:
    data: Sequence[Path]
    tables: Mapping[str, Path] = field(default_factory=dict)
    labels: Sequence[Label] = ()  # descriptions for seen classes, and unseen classes known in advance
    prompts: Sequence[str] = DEFAULT_PROMPTS
    encoder: str | None = None
    precision: Precision | None = None
    seed: int = 0
    gate: str | None = None  # None is the method's default
    routing: Routing | None = None
    zoom: bool = False
    device: Device = ON_CPU


def check_choice(noun: str, name: str, choices: Sequence[str]) -> None:
    if name not in choices:
        raise ZslError(f'There is no {noun} "{name}". Choose from: {", ".join(choices)}.')
