"""What a run asks a head to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zsl_runtime.encoders.features import Features
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import check_prompts


@dataclass(frozen=True)
class LabelRequest:
    """Empty `labels` or `prompts` mean the bundle's own. `tables` maps a kind of table to a user's file."""

    labels: Sequence[Label] = ()
    prompts: Sequence[str] = ()
    tables: Mapping[str, Path] = field(default_factory=dict)
    favour_unseen: float = 0
    examples: Features | None = None

    def __post_init__(self) -> None:
        check_prompts(self.prompts)
