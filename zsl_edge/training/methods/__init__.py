"""The zero-shot methods. Each is one module, named as `--model` names it, that defines `Method`."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from zsl_edge.training.episodic import EPISODIC_METHODS
from zsl_runtime.core.errors import ZslError

if TYPE_CHECKING:
    from zsl_edge.training.core.task import Model

DEFAULT_METHOD = "fused"
METHODS = [module.name for module in pkgutil.iter_modules(__path__)]
MODELS = list(dict.fromkeys([*METHODS, *EPISODIC_METHODS]))  # all that `--model` takes


def check_method(name: str, among: Sequence[str] = MODELS) -> None:
    if name not in among:
        raise ZslError(f'There is no method "{name}". Choose from: {", ".join(among)}.')


def method_named(name: str) -> "type[Model]":
    check_method(name, METHODS)
    method: type[Model] = importlib.import_module(f"{__name__}.{name}").Method
    return method
