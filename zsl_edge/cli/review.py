"""`--report` and `--sort-into`, which follow a run's rows."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from zsl_edge.api.classifier import Classifier
from zsl_edge.cli.output_file import check_report, write_report
from zsl_edge.cli.terminal import say
from zsl_edge.review.digest import Digest
from zsl_edge.review.gallery import GivenExamples
from zsl_edge.review.report import render_report
from zsl_edge.review.sorting import Sorter
from zsl_runtime.core.display import counted
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Row


class Review:
    def __init__(
        self,
        report: Path | None,
        sort_into: Path | None,
        sources: Sequence[str],
        examples: Path | None,
        read: Sequence[os.stat_result],
        events: bool,
        crop: type[Region],
        regions: Sequence[Region],
    ) -> None:
        """Checks both places, before the model is loaded. `read` are the files that must not be replaced.

        `crop` makes of a row's box what the encoder was shown.
        """
        check_report(report, read)
        self._report, self._sort_into, self._examples, self._crop = report, sort_into, examples, crop
        self._digest = Digest(events) if report else None
        self._sorter = Sorter(sort_into, sources, examples, crop, regions) if sort_into else None
        self.on_vector = self._digest.add_vector if self._digest else None

    def start(self, tags: Sequence[str] | None) -> None:
        """Once the classifier has read the examples, which the user may change while it runs.

        `tags` are its labels, if a picture may have several.
        """
        self._given = GivenExamples(self._examples if self._report else None, tags)

    def add(self, row: Row) -> None:
        if self._digest:
            self._digest.add(row)
        if self._sorter:
            self._sorter.add(row)

    def finish(self, classifier: Classifier) -> bool:
        """Whether all went well."""
        if self._digest:
            shown = self._digest, classifier.description, classifier.labels, self._given, self._crop
            write_report(self._report, partial(render_report, *shown))
        if not (sorter := self._sorter):
            return True
        moved = f"; {sorter.moved:,} moved to another label" if sorter.moved else ""
        earlier = f"; {sorter.already_there:,} there already" if sorter.already_there else ""
        frames = f" and {counted(sorter.frames, 'frame')}" if sorter.frames else ""
        photos = counted(sorter.placed - sorter.frames, "photo")
        say(f"Sorted {photos}{frames} into {self._sort_into}{moved}{earlier}.")
        if sorter.further_copies:
            say(f"Also made {counted(sorter.further_copies, 'duplicate')}, in the folders of further tags.")
        if sorter.links_replaced:
            say(f"Replaced {counted(sorter.links_replaced, 'hard link')} by copies, which are safe to edit.")
        if sorter.failures:
            say(f"Could not sort {counted(sorter.failures, 'picture')}. {sorter.first_failure}.", style="red")
        return not sorter.failures
