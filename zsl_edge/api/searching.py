"""A search's options, checked before any model is loaded, and its run."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing

from zsl_export.cached_encoders import with_windows
from zsl_runtime.core.errors import DataError, ZslError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.labels.label import Label, checked_labels
from zsl_runtime.media.formats import holds_video
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.sources import Finder, Source
from zsl_runtime.media.video.addresses import is_camera
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.options import Options, RunOptions
from zsl_runtime.pipeline.queries import PhotoQuery, Query, TextQuery
from zsl_runtime.pipeline.run import embed_sources
from zsl_runtime.pipeline.search import NO_CAMERAS, SearchResult, check_top, search


class SearchRequest:
    name: str  # the `label` of a hit that matches

    def __init__(
        self,
        text: str | None,
        like: Source | None,
        top: int,
        threshold: float | None,
        fps: float,
        whole_picture: bool,
    ) -> None:
        check_top(top)
        self._top, self._options = top, Options(threshold=threshold, min_confidence=0, fps=fps)
        self._whole_picture = whole_picture
        self._wanted: Label | Picture | Failure
        if like is not None and text is None:
            self._wanted = _one_photo(like)
            self.name = f"like {os.path.basename(self._wanted.origin.source or 'the photo')}"
        elif isinstance(text, str) and like is None:
            self._wanted = Label(" ".join(text.split()), origin="`text`")
            if not (checked_labels([self._wanted]) and self._wanted.words):
                raise self._wanted.error("has no words to search for.")
            self.name = self._wanted.name
        else:
            raise ZslError("Say what to find with one of `text`, for some words, and `like`, for a photo.")

    def run(
        self,
        embedder: Embedder,
        sources: Iterable[Source],
        finder: Finder,
        stats: Stats,
        advance: Callable[[], None] = lambda: None,
    ) -> SearchResult:
        policy = Policy.of(embedder.bundle.manifest, self._options)
        query: Query
        if isinstance(self._wanted, Label):
            query = TextQuery(with_windows(embedder.bundle), self._wanted, policy, not self._whole_picture)
        else:
            run = embedder.for_run(PhotoQuery.hides_banners, windows=False)
            with closing(run.embed([self._wanted])) as batches:
                (photo,) = next(batches)
            if not isinstance(photo, Part):
                raise DataError(f"`like` {photo.origin.source or 'photo'}: {photo.cause}.")
            query = PhotoQuery(self.name, photo.vector, policy)
        # New pictures get their windows in any case, so that a later search by text need not encode them.
        windows = isinstance(self._wanted, Label) and not self._whole_picture
        options = RunOptions(self._options.fps, hide_banners=query.hides_banners, windows=windows)
        found = finder.find(map(_unless_camera, sources))
        return search(embed_sources(embedder, found, (), options, stats), query, self._top, advance)


def _unless_camera(source: Source) -> Source:
    if isinstance(source, str | os.PathLike) and is_camera(os.fsdecode(source)):
        raise ZslError(NO_CAMERAS)
    return source


def _one_photo(source: Source) -> Picture | Failure:
    if isinstance(source, str | os.PathLike) and (os.path.isdir(source) or holds_video(os.fsdecode(source))):
        raise DataError(f"`like` takes one photo, which {os.fsdecode(source)} is not.")
    return next(Finder().find([_unless_camera(source)]))
