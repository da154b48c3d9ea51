"""The `zsl-edge` program: its commands, and how each kind of failure ends."""

import functools
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import Annotated, ParamSpec

import typer

from zsl_edge.cli import cache, classify, doctor, evaluate, export, search, serve, train, watch
from zsl_edge.cli.inputs import without_credentials
from zsl_edge.cli.options import with_flags
from zsl_edge.cli.parsing import Command, Group
from zsl_edge.cli.terminal import flags, say, show_progress
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.errors import ZslError, cause_of

Arguments = ParamSpec("Arguments")

_FAILED, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Example:\n\nzsl-edge classify ./images --label cat --label dog",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"zsl-edge {metadata.version('zsl-edge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Name some classes, point at photos or video, and get a label or an honest "unknown" for each."""


def _without_tracebacks(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    @functools.wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:
            status = _PIPE_CLOSED
        except KeyboardInterrupt:
            say("Interrupted.")
            status = _INTERRUPTED
        except ZslError as error:
            say(*respelt(f"Error: {error}", flags).split("\n"), style="red")
            status = _FAILED
        except OSError as error:
            say(f"Error: {error.filename or 'cannot continue'}: {cause_of(error)}.", style="red")
            status = _FAILED
        # Python flushes both again as it exits, and would complain if one of them is what failed.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        raise typer.Exit(status)

    return run


def _add(command: Callable[..., None], examples: str | None = None) -> None:
    app.command(cls=Command, epilog=examples)(_without_tracebacks(with_flags(command)))


_add(classify.classify, classify.EXAMPLES)
_add(search.search, search.EXAMPLES)
_add(watch.watch, watch.EXAMPLES)
_add(serve.serve, serve.EXAMPLES)
_add(evaluate.evaluate, evaluate.EXAMPLES)
_add(train.train, train.EXAMPLES)
_add(export.export, export.EXAMPLES)
_add(cache.cache, cache.EXAMPLES)
_add(doctor.doctor)


def main() -> None:
    gc.freeze()  # what the imports made stays, so the collector need not go through it again and again
    if sys.stdin is None or sys.stdout is None:  # closed by whatever started us
        nothing = open(os.devnull, "r+")  # noqa: SIM115
        sys.stdin, sys.stdout = sys.stdin or nothing, sys.stdout or nothing
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata; real faults become error rows
    show_progress()
    arguments, addresses = without_credentials(sys.argv[1:])
    app(arguments, prog_name="zsl-edge", obj=addresses)
