"""What cameras need of the process: arguments that are safe to print, and a clean way to stop."""

import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from zsl_runtime.media.video.addresses import given_name, is_camera, public_names

_OPTION = re.compile(r"--?[\w-]+=|")


def without_credentials(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments with a name in place of each camera's address, and the address of each name.

    A usage error quotes any argument that is out of place, so the parser never sees a password.
    """
    values = [_OPTION.sub("", argument, count=1) for argument in arguments]
    addresses = {
        f"{name}=***" if given_name(address) else name: address  # the name alone may be a folder's too
        for name, address in public_names(filter(is_camera, values)).items()
    }
    names = {address: name for name, address in addresses.items()}
    return [
        argument.removesuffix(value) + names.get(value, value)
        for argument, value in zip(arguments, values, strict=True)
    ], addresses


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one interrupts as usual."""
    stop = threading.Event()

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        stop.set()

    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()
