"""Makes a command's flags from declared options: its own, and those that it takes from `Options`."""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated, Any, get_args

import typer

from zsl_edge.cli.terminal import flags
from zsl_export.options import Precision
from zsl_runtime.core.declarations import Option, declared, respelt
from zsl_runtime.pipeline.options import MODEL, OUTPUT, Options

EPISODES = "Few-shot episodes"

EncoderPrecision = Annotated[
    Precision | None,
    Option(MODEL, "NAME"),
    "int8, fp16 or fp32. By default fp16 for GPUs; for CPUs, int8 with SigLIP and fp32 with others.",
]
AsJson = Annotated[bool, Option(OUTPUT, word="json"), "Print JSON instead of text."]


def paths(metavar: str) -> Any:
    """The command's description says what they are, since Typer would list them with a Python type."""
    return typer.Argument(metavar=metavar, hidden=True)


def taking(*wanted: str | type, without: Collection[str] = ()) -> list[Option]:
    """For `options: Annotated[Options, taking(...)]`: the options that get a flag, by name or by group."""
    names = {name for one in wanted for name in ([one] if isinstance(one, str) else declared(one))}
    return [option for name, option in declared(Options).items() if name in names and name not in without]


def reworded(name: str, panel: str) -> Option:
    """One of `Options`, for a command whose help words it otherwise."""
    return replace(declared(Options)[name], panel=panel)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with a parameter for each flag. Limits are checked before it runs."""
    given, own = inspect.signature(command).parameters, declared(command)
    shared: list[Option] = get_args(given["options"].annotation)[1] if "options" in given else []
    known = {**declared(Options), **own}
    spellings = {name: option.flag for name, option in known.items()}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        flags.clear()
        flags.update(spellings)
        for option in (*own.values(), *shared):
            values[option.name] = _value_of(option, values[option.name])
        if shared:
            values["options"] = Options(**{option.name: values.pop(option.name) for option in shared})
        command(**values)

    parameters = []
    for name, parameter in given.items():
        options = shared if name == "options" else [own[name]] if name in own else []
        parameters += [_parameter_for(option, spellings) for option in options] or [parameter]
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run


def _parameter_for(option: Option, spellings: dict[str, str]) -> inspect.Parameter:
    flag = typer.Option(
        option.flag,
        metavar=option.metavar,
        rich_help_panel=option.panel or None,
        help=respelt(option.help, spellings),
    )
    default = False if option.kind is bool else None if option.default == () else option.default
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[option.kind, flag]
    )


def _value_of(option: Option, parsed: Any) -> Any:
    option.check(parsed)
    if option.kind is bool:
        return parsed != option.default  # a flag turns its default round
    return option.default if parsed is None else parsed
