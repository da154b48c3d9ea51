"""A view learns from its `examples:`, and from what it has been taught in a folder of its own."""

import os
from pathlib import Path

from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.data.photos import LabelledPhoto, is_unknown
from zsl_edge.watch.site import Site, ViewSettings
from zsl_runtime.core.errors import ZslError
from zsl_runtime.labels.label import Label
from zsl_runtime.media.formats import is_clutter, is_image_file
from zsl_runtime.media.sources import Finder


def given_examples(view: ViewSettings) -> ExamplePhotos:
    """Those of `examples:`, which may be a folder that still waits for its first."""
    source = view.options.examples
    is_empty = source and os.path.isdir(source) and not any(Finder().find([source]))
    return ExamplePhotos(
        None if is_empty else source, view.options.request().labels, view.options.multi_label
    )


def all_examples(view: ViewSettings) -> ExamplePhotos:
    """What was taught for a label that the file no longer has is left out, so that the label goes too."""
    examples, labels = given_examples(view), view.options.request().labels
    keys, known = {label.key for label in (*labels, *examples.classes)}, {one.path for one in examples.photos}
    taught = []
    for path in sorted(view.taught.glob("*/*")):
        label = Label(path.parent.name, origin=str(path.parent))
        is_wanted = label.key in keys or label.is_none or not (keys or is_unknown(label.name))
        is_picture = path.is_file() and not is_clutter(path.name) and is_image_file(str(path))
        if is_wanted and is_picture and str(path) not in known:
            taught.append(LabelledPhoto(str(path), label))
    return ExamplePhotos(
        examples.paths[0] if examples.paths else None, labels, view.options.multi_label, taught
    )


def folder_to_teach(site: Site, view: ViewSettings) -> Path:
    """Its `examples:`, if that is a folder of label folders which no other view reads. Else its `taught`."""
    read = {one.name: Path(one.options.examples).resolve() for one in site.views if one.options.examples}
    if (own := read.pop(view.name, None)) and own.is_dir():
        is_shared = any(own.is_relative_to(other) or other.is_relative_to(own) for other in read.values())
        parents = {Path(photo.label.origin).parent for photo in given_examples(view).photos}
        if not is_shared and parents <= {Path(str(view.options.examples))}:
            return own
    if any(view.taught.resolve().is_relative_to(folder) for folder in (own, *read.values()) if folder):
        raise ZslError(f"{view.taught} is inside other examples. Give `taught:` a folder beside them.")
    return view.taught
