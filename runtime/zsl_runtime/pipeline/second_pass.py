"""Holds a run's images back until all are embedded, and then labels them with the adapted head."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.files import write_all
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.decide import Batch, Decider, DeciderByImage
from zsl_runtime.pipeline.rows import Row

_ON_DISK = np.zeros(0, np.float32)
_AT_ONCE = 256


def adapted_rows(
    batches: Iterable[Batch], decider: Decider, advance: Callable[[], None]
) -> Iterator[tuple[Batch, Iterator[Row | EndOfVideo]]]:
    """Batches with their rows. `advance` is called for each picture. Vectors wait in a temporary file."""
    waiting: list[Part | Failure | EndOfVideo] = []
    with _reporting_disk_faults():
        spill = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    with spill:
        size = 0
        for item in (item for batch in batches for item in batch):
            if isinstance(item, Part):
                size = item.vector.nbytes
                with _reporting_disk_faults():
                    write_all(spill, b"".join(look.vector.tobytes() for look in item.looks))
                item = _without_vectors(item)
            origin, last = item.origin, waiting[-1].origin if waiting else None
            if not (origin.box and last and (last.source, last.time) == (origin.source, origin.time)):
                advance()
            waiting.append(item)

        def with_vectors(part: Part) -> Part:
            vector = np.frombuffer(spill.read(size), np.float32)
            return replace(part, vector=vector, closer=part.closer and with_vectors(part.closer))

        def read_back() -> Iterator[Part]:
            spill.seek(0)
            return map(with_vectors, images)

        def adapted(one: Decider) -> Decider:
            own = (
                part.vector for part in read_back() if not part.is_blank and decider.for_image(part) is one
            )
            return replace(one, head=adapt(one.head, own, one.policy.threshold))

        images = [item for item in waiting if isinstance(item, Part)]
        distinct = {id(one): one for one in map(decider.for_image, images)}
        by_id = {key: adapted(one) for key, one in distinct.items()}
        second = DeciderByImage(
            decider.head, decider.policy, lambda image: by_id[id(decider.for_image(image))]
        )
        parts = read_back()
        for start in range(0, len(waiting), _AT_ONCE):
            batch = [
                next(parts) if isinstance(one, Part) else one for one in waiting[start : start + _AT_ONCE]
            ]
            yield batch, second.rows(batch)


def _without_vectors(part: Part) -> Part:
    closer = part.closer and _without_vectors(part.closer)
    return Part(part.origin, _ON_DISK, is_blank=part.is_blank, info=part.info, closer=closer)


@contextmanager
def _reporting_disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ZslError(
            f"`adapt` cannot keep its vectors in a temporary file: {cause_of(error)}. Point TMPDIR elsewhere."
        ) from error
