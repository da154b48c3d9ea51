"""What every command asks of the argument parser, beyond what Typer does."""

import glob
import os
from collections.abc import Iterable, Iterator
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from zsl_runtime.media.video.addresses import is_camera


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        params = _without_types_of_flags(super().get_params(ctx))
        without_panel = [param for param in params if not getattr(param, "rich_help_panel", None)]
        if len(without_panel) < len(params):
            for param in without_panel:  # which would come first
                param.rich_help_panel = "Other options"
        return params

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep the last value of an option that takes one, and drop the others in silence."""
        first_values: dict[str, str] = {}
        for name, value in self._single_values(iter(args)):
            if (first := first_values.setdefault(name, value)) != value:
                ctx.fail(f"{name} takes one value, but was given {first!r} and {value!r}.")
        return super().parse_args(ctx, args)

    def _single_values(self, arguments: Iterator[str]) -> Iterator[tuple[str, str]]:
        options = [param for param in self.params if isinstance(param, TyperOption) and not param.is_flag]
        by_name = {name: option for option in options for name in option.opts}
        for argument in arguments:
            if argument == "--":
                return
            name, equals, attached = argument.partition("=")
            if option := by_name.get(name):
                value = attached if equals else next(arguments, None)
                if value is not None and not option.multiple:
                    yield option.opts[0], value


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_flags(super().get_params(ctx))


def _without_types_of_flags(params: list[Any]) -> list[Any]:
    """Help would show <bool> beside them, as if they took a value."""
    for param in params:
        if isinstance(param, TyperOption) and param.is_flag:
            param.metavar = ""
    return params


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Windows leaves that to the program, and Typer does it only for arguments that it reads itself.

    As in a shell, a pattern that matches nothing stays. Brackets are common in names, so they are literal.
    """
    expanded = []
    for path in paths:
        is_literal = os.path.lexists(path) or is_camera(path)
        pattern = os.path.expanduser(path).replace("[", "[[]")
        expanded += [path] if is_literal else sorted(glob.glob(pattern, recursive=True)) or [path]
    return expanded
