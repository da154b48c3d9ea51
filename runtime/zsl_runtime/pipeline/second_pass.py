"""Holds a run's images back until all are embedded, and then labels them with the adapted head."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.media.video.frames import EndOfVideo
from zsl_runtime.pipeline.decide import Decider
from zsl_runtime.pipeline.rows import Embedded, Row

NOT_LIVE = "--adapt needs all of its images before the first row, so it cannot watch cameras."
_ON_DISK = np.zeros(0, np.float32)


def adapted_rows(
    items: Iterable[Embedded | Row | EndOfVideo], decider: Decider, advance: Callable[[], None]
) -> Generator[Row | EndOfVideo, None, None]:
    """`advance` is called for each item that comes in. The vectors wait in a temporary file."""
    waiting: list[Embedded | Row | EndOfVideo] = []
    with tempfile.TemporaryFile(buffering=0) as spool:
        size = 0
        for item in items:
            if isinstance(item, Embedded):
                size = item.vector.nbytes
                try:
                    item.vector.tofile(spool)
                except OSError as error:
                    raise ZslError(
                        f"--adapt cannot keep its vectors in {tempfile.gettempdir()}: {cause_of(error)}. "
                        "Point TMPDIR elsewhere."
                    ) from error
                item = replace(item, vector=_ON_DISK)
            waiting.append(item)
            advance()

        def read_back() -> Iterator[Floats]:
            spool.seek(0)
            while content := spool.read(size):
                yield np.frombuffer(content, np.float32)

        decider = replace(decider, head=adapt(decider.head, read_back(), decider.policy.threshold))
        vectors = read_back()
        for item in waiting:
            yield decider.decide(replace(item, vector=next(vectors))) if isinstance(item, Embedded) else item
