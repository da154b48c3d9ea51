"""Labelled photos under `sequences` or `motion`, where a photo's result depends on those around it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import multimode
from typing import Any

import numpy as np

from zsl_edge.data.photos import LabelledPhoto, is_unknown
from zsl_edge.evaluation.metrics import percent_of
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.sequences import WholeSequence
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.labels.label import NONE_LABEL, name_key
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.sources import Finder
from zsl_runtime.pipeline.decide import Batch, Decider
from zsl_runtime.pipeline.known_pictures import KnownPictures
from zsl_runtime.pipeline.options import SourceOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import embed_sources
from zsl_runtime.pipeline.sequences import decided_sequences

Place = tuple[str, float | None]  # a file, and the time of a frame in it
NOT_SAMPLED = ImageError("classify takes no picture of it at that time")


def place_of(item: LabelledPhoto | Origin | Row) -> Place:
    return os.path.abspath(item.path if isinstance(item, LabelledPhoto) else str(item.source)), item.time


def embed_card(
    embedder: Embedder,
    photos: Sequence[LabelledPhoto],
    head: Head,
    examples: Features | None,
    options: SourceOptions,
    check: DraftCheck | None,
) -> Iterator[Batch]:
    """What `classify` would embed, if the photos lay as their cameras left them."""
    if not photos:
        raise DataError("`sequences` and `motion` compare photos, and cannot go with ready-made features.")
    if photo := next((photo for photo in photos if photo.region), None):
        raise DataError(
            f"{photo.label.origin} labels a region, but `sequences` and `motion` are scored by photo."
        )
    known, cameras = KnownPictures(embedder.bundle, examples, head), _cameras_of_files(photos)
    run = SourceOptions.pick(vars(options)).opened(
        hide_banners=head.ignores_banners,
        windows=head.gives_tags,
        draft_check=check,
        needs_both_looks=bool(head.is_seen.any() or known),
        may_be_example=known.may_be,
        folder_of=cameras.__getitem__,
    )
    # Photos of one second stay in the order given, which must not be that of their labels.
    paths = sorted(cameras, key=lambda path: (cameras[path], os.path.basename(path), path))
    files = [Picture(Origin(path), path) for path in paths]
    batches = embed_sources(embedder, files, (), run, Stats())
    with stage("Embedding images", len(files)) as advance, closing(batches):
        for batch in batches:
            for _ in {item.origin.source for item in batch if not item.origin.time}:
                advance()
            yield batch


def _cameras_of_files(photos: Sequence[LabelledPhoto]) -> dict[str, str]:
    """For the photos, and the unlabelled files beside them: its folder, without the names of labels."""
    classes = {NONE_LABEL, *(name_key(photo.label.name) for photo in photos)}

    def sorts(name: str) -> bool:
        return name_key(name) in classes or is_unknown(name)

    def camera_of(path: str) -> str:
        return os.path.join("", *(name for name in Path(path).parent.parts if not sorts(name)))

    cameras = {path: camera_of(path) for path, _ in map(place_of, photos)}
    wanted, labelled = set(cameras.values()), len(cameras)
    folders = {Path(path).parent for path in cameras}
    # Beside the labels' folders lie those that --sort-into makes for the photos without one.
    above = {one.parent for folder in folders for one in (folder, *folder.parents) if sorts(one.name)}
    unsorted = [one for folder in above for one in folder.glob("(*") if is_unknown(one.name)]
    for item in Finder(videos=True).find([*folders, *unsorted]):
        if (camera := camera_of(path := str(item.origin.source))) in wanted:
            cameras[path] = camera
    if others := len(cameras) - labelled:
        log.info(f"As classify would, this also looks at {counted(others, 'file')} without a label.")
    return cameras


class Visits:
    """All that `embed_card` gives, kept so that it can be decided with another head or policy."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = list(batches)

    def parts_of(self, photos: Sequence[LabelledPhoto]) -> list[Part | ImageError]:
        found = {
            place_of(item.origin): item if isinstance(item, Part) else ImageError(item.cause)
            for batch in self._batches
            for item in batch
            if isinstance(item, Part | Failure)
        }
        return [found.get(place_of(photo), NOT_SAMPLED) for photo in photos]

    def scores_of(self, photos: Sequence[LabelledPhoto], decider: Decider) -> list[Scores]:
        """A row each, in the light of its sequence."""
        found: dict[Place, Scores] = {}
        for batch in self._batches:
            parts = [item for item in batch if isinstance(item, Part)]
            scored: Iterable[Scores] = (
                [some for sequence in decided_sequences(batch, decider) for some in sequence.scores]
                if isinstance(batch, WholeSequence)
                else decider.scores(parts)
            )
            rows = (_row_of(some, row) for some in scored for row in range(len(some.logits)))
            found.update(zip((place_of(part.origin) for part in parts), rows, strict=True))
        return [found[place_of(photo)] for photo in photos]

    def by_sequence(
        self, photos: Sequence[LabelledPhoto], truth: Iterable[str | None], decider: Decider
    ) -> dict[str, Any]:
        """Compares the label that `events` gives each sequence with the commonest true one of its photos."""
        labels = defaultdict(list)
        for photo, label in zip(photos, truth, strict=True):
            labels[place_of(photo)].append(label)
        outcomes = []
        wholes = (batch for batch in self._batches if isinstance(batch, WholeSequence))
        for sequence in (one for batch in wholes for one in decided_sequences(batch, decider)):
            if own := [label for item in sequence.batch for label in labels[place_of(item.origin)]]:
                true = multimode(filter(None, own))
                events = (row for row in sequence.as_events(sequence.rows()) if isinstance(row, Row))
                given = next((row.label for row in events if row.label), None)
                outcomes.append((bool(true), bool(given), given in true))
        shows, is_given, is_right = np.array(outcomes, bool).reshape(-1, 3).T
        return {
            "sequences": len(outcomes),
            "sequences_right": percent_of(is_right[shows]),
            "sequences_unknown": percent_of(~is_given[shows]),
            "sequences_rejected": percent_of(~is_given[~shows]),
        }


def _row_of(scores: Scores, row: int) -> Scores:
    one, novelty = np.s_[row : row + 1], scores.novelty_log_odds
    margins = {margin: log_odds[one] for margin, log_odds in scores.margins.items()}
    return Scores(scores.logits[one], margins, None if novelty is None else novelty[one])
