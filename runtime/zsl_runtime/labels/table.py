"""Rows of numbers under text keys: attributes by class, or vectors by word."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from zsl_runtime.core.arrays import Floats


@dataclass(frozen=True)
class Table:
    kind: str
    source: str  # where it came from, for messages
    keys: list[str]
    values: Floats
    columns: list[str] | None = None

    @cached_property
    def rows(self) -> dict[str, Floats]:
        return dict(zip(self.keys, self.values, strict=True))

    def save(self, path: Path) -> None:
        headings = json.dumps({"keys": self.keys, "columns": self.columns})
        path.write_bytes(save({"values": np.ascontiguousarray(self.values)}, {"headings": headings}))

    @classmethod
    def load(cls, kind: str, path: Path) -> "Table":
        with safe_open(path, "np") as file:
            headings = json.loads(file.metadata()["headings"])
            return cls(
                kind, str(path.parent), headings["keys"], file.get_tensor("values"), headings["columns"]
            )
