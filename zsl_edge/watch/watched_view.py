"""Builds what decides a view's frames, from its settings, labels and examples."""

import os
from dataclasses import replace
from typing import NamedTuple

from zsl_edge.api.deciders import Deciders
from zsl_edge.api.encoder import Encoder, embedder_of
from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.watch.examples import all_examples
from zsl_edge.watch.site import CameraSettings, Site, ViewSettings
from zsl_edge.watch.states import Absences, absences_of
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline.decide import Decider
from zsl_runtime.pipeline.options import LabelOptions, Options, RunOptions
from zsl_runtime.pipeline.views import View

_STAND_IN = ("thing",)  # the labels of a view that has none yet


class WatchedView(NamedTuple):
    settings: ViewSettings
    labels: tuple[str, ...]  # with none, only the observers get its frames
    absences: Absences
    decider: Decider
    view: View
    inputs: object  # all that the decider was built from


def watched_view(
    encoder: Encoder,
    site: Site,
    camera: CameraSettings,
    view: ViewSettings,
    old: WatchedView | None,
    latest: Part | None,
) -> WatchedView:
    """It keeps the `old` decider if that would be built from the same options and files.

    The `latest` frame tells the size of the camera's pictures, to which examples are cropped.
    """
    with site.file.place(*view.keys).locating_errors():
        options, photos = view.options, all_examples(view)
        if is_unlabelled := view.name in site.unlabelled:
            options = replace(options, labels=_STAND_IN)
        inputs = _inputs_of(options, photos), camera.regions, is_unlabelled
        if old and old.inputs == inputs:
            labels, decider = old.labels, old.decider
        else:
            embedder = embedder_of(encoder, options.multi_label)
            deciders = Deciders(embedder, options, options.request(), photos)
            decider = deciders.for_run(RunOptions(regions=camera.regions))
            labels = () if is_unlabelled else tuple(label.name for label in decider.head.labels)
            if latest:  # so that no frame waits while examples are cropped
                decider.for_image(latest)
    hides_banners = decider.head.ignores_banners
    live = View(
        camera.feed,
        view.region,
        options.fps,
        options.reuse,
        hides_banners,
        decider,
        motion=options.motion,
    )
    return WatchedView(view, labels, absences_of(decider.head), decider, live, inputs)


def _inputs_of(options: Options, examples: ExamplePhotos) -> object:
    """Its options, and enough of each file that they name to tell when that has changed."""
    photos = examples.photos
    files = {path: os.stat(path) for path in (*map(str, options.files), *(photo.path for photo in photos))}
    stamps = {path: (file.st_size, file.st_ctime_ns) for path, file in files.items()}
    return options.keywords(LabelOptions), stamps
