"""The best pictures for a query, in one pass and in memory that does not grow with their number."""

import heapq
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import attrgetter

from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.queries import Query
from zsl_runtime.pipeline.rows import Row

DEFAULT_TOP, MAX_TOP, MAX_ERROR_ROWS = 20, 10_000, 1_000
NO_CAMERAS = "A search needs an end, so it cannot go with cameras. To watch for something, use classify."

_SPARE_CANDIDATES = 200
# A frame continues a run if it is this like the frame before, and matches the query much as the run's first
# did. Without the second test, a small thing that passes a fixed camera would be lost in one long run.
_ALIKE, _SAME_MATCH = 0.9, 0.02


@dataclass(frozen=True)
class Hit:
    row: Row
    best_time: float | None  # of the frame that its score and box are from


@dataclass
class SearchResult:
    hits: list[Hit] = field(default_factory=list)  # best first
    errors: list[Row] = field(default_factory=list)  # the first so many
    pictures: int = 0
    unreadable: int = 0
    has_more: bool = False  # whether a match was left out

    @property
    def rows(self) -> list[Row]:
        return [*(hit.row for hit in self.hits), *self.errors]

    def add_failure(self, failure: Failure) -> None:
        self.unreadable += 1
        if len(self.errors) < MAX_ERROR_ROWS:
            self.errors.append(Row(**vars(failure.origin), status="error", error=failure.cause))
        else:
            log.warning(f"{failure.origin.source}: {failure.cause}")


@dataclass
class _Candidate:
    """A photo, or a run of frames by its best."""

    cosine: float
    image: Part
    start: Origin
    end: float | None = None


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise ZslError(f"`top` must be between 1 and {MAX_TOP:,}, not {top}.")


def search(
    batches: Generator[Batch, None, None], query: Query, top: int, advance: Callable[[], None]
) -> SearchResult:
    """Of what `embed_sources` gives. Equal hits keep their order."""
    result = SearchResult()

    def readable() -> Iterator[Part | EndOfVideo]:
        for item in (item for batch in batches for item in batch):
            if isinstance(item, Failure):
                result.add_failure(item)
            elif isinstance(item, EndOfVideo):
                yield item
            else:
                result.pictures += 1
                yield replace(item, windows=None) if item.windows and not query.uses_windows else item
            advance()

    with closing(batches):
        candidates = heapq.nlargest(top + _SPARE_CANDIDATES, _folded(readable(), query), attrgetter("cosine"))
    scored = zip(query.rows([candidate.image for candidate in candidates]), candidates, strict=True)
    ranked = sorted(scored, key=lambda pair: -pair[0][0])
    result.has_more = any(row.status == "ok" for (_, row), _ in ranked[top:])
    for (_, row), candidate in ranked[:top]:
        start = candidate.start
        result.hits.append(Hit(replace(row, time=start.time, end=candidate.end, taken=start.taken), row.time))
    return result


def _folded(items: Iterable[Part | EndOfVideo], query: Query) -> Iterator[_Candidate]:
    """A run ends when the next begins, or with its video."""
    run: _Candidate | None = None
    previous, first_cosine = None, 0.0
    for item in items:
        if isinstance(item, EndOfVideo):
            if run and previous:  # a video that broke off does not know its end
                yield replace(run, end=max(item.origin.time or 0, previous.origin.time or 0))
            run = None
            continue
        cosine = query.cosine(item)
        if item.origin.time is None:
            yield _Candidate(cosine, item, item.origin)
            continue
        is_alike = previous and item.vector @ previous.vector >= _ALIKE
        if not (run and is_alike and abs(cosine - first_cosine) <= _SAME_MATCH):
            if run:
                yield replace(run, end=item.origin.time)
            run, first_cosine = _Candidate(cosine, item, item.origin), cosine
        elif cosine > run.cosine:
            run.cosine, run.image = cosine, item
        previous = item
