"""Verified rows of a large .npy file, which is neither copied nor kept in memory."""

import hashlib
import io
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats

_CHUNK_BYTES = 1 << 18


class StoredTable:
    """Checks the whole file once, and keeps the hash's state before each chunk.

    A chunk that is read later must lead from its state to the next, so a file that changes is never trusted.
    """

    def __init__(self, bundle: Bundle, name: str) -> None:
        self._bundle, self._name = bundle, name
        self._states = bundle.checked(name, self._hash_states)
        header = io.BytesIO(self._chunk(0))
        np.lib.format.read_magic(header)
        (_, width), _, self._dtype = np.lib.format.read_array_header_1_0(header)
        self._start, self._row_bytes = header.tell(), width * self._dtype.itemsize

    def rows(self, indices: ArrayLike) -> Floats:
        """As `table[indices]`, in float32."""
        distinct, places = np.unique(indices, return_inverse=True)
        chunk, rows = cache(self._chunk), []
        for start in (self._start + self._row_bytes * index for index in distinct.tolist()):
            first, offset = divmod(start, _CHUNK_BYTES)
            content = b"".join(map(chunk, range(first, (start + self._row_bytes - 1) // _CHUNK_BYTES + 1)))
            rows.append(np.frombuffer(content[offset : offset + self._row_bytes], self._dtype))
        return np.array(rows, np.float32)[places.reshape(np.shape(indices))]

    def _hash_states(self) -> list["hashlib._Hash"] | None:
        states = [hashlib.sha256()]
        with (self._bundle.folder / self._name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                states.append(states[-1].copy())
                states[-1].update(chunk)
        return states if states[-1].hexdigest() == self._bundle.manifest.files[self._name].sha256 else None

    def _chunk(self, number: int) -> bytes:
        return self._bundle.checked(self._name, partial(self._matching_chunk, number))

    def _matching_chunk(self, number: int) -> bytes | None:
        with (self._bundle.folder / self._name).open("rb") as file:
            file.seek(number * _CHUNK_BYTES)
            chunk = file.read(_CHUNK_BYTES)
        state = self._states[number].copy()
        state.update(chunk)
        return chunk if state.digest() == self._states[number + 1].digest() else None
