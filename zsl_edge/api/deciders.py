"""A classifier with examples learns them anew for each way in which a run crops its images."""

import threading
from collections.abc import Sequence
from functools import cache

from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.data.photos import LabelledPhoto
from zsl_edge.data.region_examples import RegionExamples
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.pipeline.decide import Decider, DeciderByImage, Policy
from zsl_runtime.pipeline.known_pictures import KnownPictures
from zsl_runtime.pipeline.options import LabelOptions, RunOptions


class Deciders:
    def __init__(
        self, embedder: Embedder, options: LabelOptions, request: LabelRequest, photos: ExamplePhotos
    ) -> None:
        bundle = embedder.bundle
        policy = Policy.of(bundle.manifest, options)

        def build(cropped: Sequence[LabelledPhoto]) -> Decider:
            asked = photos.add_to(request, embedder, cropped)
            head = load_head(bundle, asked, embedder.gpu, options.multi_label)
            return Decider(head, policy, known=KnownPictures(bundle, asked.examples, head, photos.empty))

        self._examples = RegionExamples(photos.photos, lambda one: embedder.for_run().preparer.info_of(one))
        self.uncropped = build(photos.photos)
        self._build, self._has_baked = build, bool(bundle.manifest.examples)
        self._latest: tuple[object, Decider] = None, self.uncropped

    def for_run(self, options: RunOptions) -> Decider:
        """Runs in a row with the same regions or boxes share what was learnt."""
        if not (cropping := options.regions or options.boxes):
            return self.uncropped
        if (latest := self._latest)[0] != cropping:
            if self._has_baked:
                log.info("Baked examples cannot be cropped, so they are taken to be crops already.")
            decider = self._by_image(options) if self._examples.photos else self.uncropped
            latest = self._latest = cropping, decider
        return latest[1]

    def _by_image(self, options: RunOptions) -> Decider:
        """Crops the examples for each size of image, since only that size tells which are whole frames."""
        examples, regions = self._examples, {region.name: region for region in options.regions}
        learnt = {tuple(examples.photos): self.uncropped}
        by_crop: dict[tuple[str | None, Size | None], Decider] = {}
        learning = threading.Lock()

        @cache
        def note(count: int) -> None:
            rest = ". The others are taken to be crops already" if count < len(examples.photos) else ""
            log.info(f"Cropping {count:,} of {len(examples.photos):,} examples like the images{rest}.")

        def of_crop(name: str | None, size: Size | None) -> Decider:
            if options.boxes:
                photos = tuple(examples.for_boxes(options.boxes))
            else:
                assert size
                photos = tuple(examples.for_region(regions[name], options.regions, size))
            note(sum(new.box != old.box for new, old in zip(photos, examples.photos, strict=True)))
            if photos not in learnt:
                learnt[photos] = self._build(photos)
            return learnt[photos]

        def choose(image: Part) -> Decider:
            if not (image.origin.box and image.info):
                return self.uncropped
            crop = (None, None) if options.boxes else (image.origin.region, image.info.size)
            if crop not in by_crop:  # one that is known does not wait while another is learnt
                with learning:
                    by_crop[crop] = by_crop.get(crop) or of_crop(*crop)
            return by_crop[crop]

        return DeciderByImage(self.uncropped.head, self.uncropped.policy, choose)
