"""A second copy of the image encoder, which shares each image among all cores."""

import threading
from collections.abc import Callable
from contextlib import suppress

from zsl_runtime.core.forks import unload_before_fork
from zsl_runtime.encoders.image import ImageEncoder


class OnAllCores:
    def __init__(self, load: Callable[[], ImageEncoder]) -> None:
        self._load = load
        self._loading: threading.Thread | None = None
        self._encoder: ImageEncoder | None = None
        unload_before_fork(self)  # a child would hang as it freed it, waiting for its parent's threads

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
