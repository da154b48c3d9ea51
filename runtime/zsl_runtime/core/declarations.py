"""How an option is declared, and how messages name it.

A declaration is `name: Annotated[type, Option(...), "its help"] = default`. The help of a switch that is on
by default says what turning it off does.

A message writes an option as Python does, in backticks: `top_k`, or `device='cpu'`. An interface that
spells it otherwise passes the message through `respelt`.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from zsl_runtime.core.errors import ZslError

_MENTION = re.compile(r"`(\w+)(?:='([^`']+)')?`")


@dataclass(frozen=True)
class Limits:
    least: float
    most: float = math.inf
    exclusive: bool = False

    def __contains__(self, value: float) -> bool:
        is_at_an_end = math.isfinite(value) and value in (self.least, self.most)
        return self.least <= value <= self.most and not (self.exclusive and is_at_an_end)

    def __str__(self) -> str:
        least, most = f"{self.least:.15g}", f"{self.most:.15g}"
        if self.most == math.inf:
            return f"above {least}" if self.exclusive else f"of {least} or more"
        return f"above {least} and below {most}" if self.exclusive else f"from {least} to {most}"


SHARE = Limits(0, 1)


@dataclass(frozen=True)
class Option:
    panel: str  # the heading that help lists it under
    metavar: str = ""  # what stands for its value in help; a switch has none
    limits: Limits | None = None
    kind: Any = None  # what text is read as, if its type does not tell
    word: str = ""  # its flag and form field, where they are not its name
    in_requests: bool = False  # whether an HTTP request may give it
    in_views: bool = False  # whether a camera or region of cameras.yaml may give it
    not_on_ray: str = ""  # why a cluster cannot do it
    name: str = ""  # `declared` fills in these three
    help: str = ""
    default: Any = None

    @property
    def flag(self) -> str:
        return f"--{'no-' * (self.default is True)}{self.word.replace('_', '-')}"

    @property
    def takes(self) -> str:
        """Completes "this takes ..." for a number."""
        return f"a {'whole ' * (self.kind is int)}number {self.limits or ''}".rstrip()

    def check(self, value: Any) -> None:
        if self.limits and value is not None and value not in self.limits:
            raise ZslError(f"`{self.name}` must be {self.takes}, not {value}.")


@cache
def declared(owner: Callable[..., object]) -> Mapping[str, Option]:
    """The options among the fields of a dataclass, or among the parameters of a function."""
    found = {}
    for name, parameter in inspect.signature(owner).parameters.items():
        match get_args(parameter.annotation):
            case hint, Option() as option, str() as text:
                read = {"kind": option.kind or _kind_of(hint), "word": option.word or name}
                found[name] = replace(option, name=name, help=text, default=parameter.default, **read)
    return found


def _kind_of(hint: Any) -> Any:
    if os.PathLike[str] in (members := get_args(hint)):
        return Path
    return members[0] if NoneType in members else hint


def respelt(message: str, spellings: Mapping[str, str]) -> str:
    """The message with each option that it mentions in the spelling that `spellings` has for its name."""

    def spell(mention: re.Match[str]) -> str:
        name, value = mention.groups()
        if name not in spellings:
            return mention[0]
        return f"{spellings[name]} {value}" if value else spellings[name]

    return _MENTION.sub(spell, message)
