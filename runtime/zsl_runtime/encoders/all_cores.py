"""A second copy of the image encoder, which shares each image among all cores."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from zsl_runtime.encoders.image import ImageEncoder


class OnAllCores:
    def __init__(self, load: Callable[[], ImageEncoder]) -> None:
        self._load = load
        self._loading: threading.Thread | None = None
        self._encoder: ImageEncoder | None = None
        _living.add(self)

    def get(self) -> ImageEncoder | None:
        """The first call starts to load it, and no call waits for that."""
        if not self._loading:
            self._loading = threading.Thread(target=self._finish_loading, name="zsl-edge-load")
            self._loading.start()
        return self._encoder

    def unload(self) -> None:
        if (loading := self._loading) and loading.is_alive():
            loading.join()
        self._loading = self._encoder = None

    def _finish_loading(self) -> None:
        with suppress(Exception):  # the bundle has been replaced, or Python is exiting: one core will do
            self._encoder = self._load()


_living: weakref.WeakSet[OnAllCores] = weakref.WeakSet()


def _unload_all() -> None:
    """A forked child would hang when it freed one, waiting for threads that only its parent has."""
    for encoder in list(_living):
        encoder.unload()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_unload_all)
