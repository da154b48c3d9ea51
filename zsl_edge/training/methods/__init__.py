"""The zero-shot methods. Each is one module, named as `--model` names it, that defines `Method`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from zsl_runtime.errors import ZslError

if TYPE_CHECKING:
    from zsl_edge.training.model import Model

DEFAULT_METHOD = "fused"
METHODS = [module.name for module in pkgutil.iter_modules(__path__)]


def check_method(name: str) -> None:
    if name not in METHODS:
        raise ZslError(f'There is no method "{name}". Choose from: {", ".join(METHODS)}.')


def method_named(name: str) -> "type[Model]":
    check_method(name)
    method: type[Model] = importlib.import_module(f"{__name__}.{name}").Method
    return method
