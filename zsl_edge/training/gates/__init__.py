"""The novelty gates. Each is one module, named as `--gate` names it, that defines `Method`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from zsl_runtime.core.errors import ZslError

if TYPE_CHECKING:
    from zsl_edge.training.gate import Gate

NO_GATE = "none"
GATES = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def check_gate(name: str) -> None:
    if name not in (*GATES, NO_GATE):
        raise ZslError(f'There is no gate "{name}". Choose from: {", ".join(GATES)}, {NO_GATE}.')


def gate_named(name: str) -> "type[Gate]":
    check_gate(name)
    gate: type[Gate] = importlib.import_module(f"{__name__}.{name}").Method
    return gate
