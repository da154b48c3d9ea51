"""Every option of `classify`, declared once.

The commands' flags, the fields of an HTTP request, the keys of cameras.yaml and the settings of a Ray job
are all made from these declarations. docs/design/development.md says how to add one.
"""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

from zsl_runtime.backends.devices import AUTO
from zsl_runtime.core.declarations import SHARE, Limits, Option, declared
from zsl_runtime.core.errors import ZslError
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.descriptions import table_paths
from zsl_runtime.labels.gather import GivenLabels, gather_labels
from zsl_runtime.media.detections.file import MIN_BOX_CONFIDENCE, Detections
from zsl_runtime.media.region import GivenRegions, Region, parse_regions
from zsl_runtime.media.shots import folder_of
from zsl_runtime.pipeline.snapshot_folder import DEFAULT_KEEP, Snapshots

LABELS, LEARNING, DECISION = "Labels", "Learning from photos", "Choosing a label"
MODEL, OUTPUT, VIDEO, EVENTS = "Model and speed", "Output", "Videos and cameras", "Events"
PARTS, TABLES = "Several things in a picture", "Attributes and word vectors (with training)"
TRAPS = "Trail cameras and small subjects"

GivenPath = str | os.PathLike[str] | None
_Self = TypeVar("_Self", bound="_Record")


@dataclass(frozen=True)
class _Record:
    def __post_init__(self) -> None:
        for name, option in declared(type(self)).items():  # type: ignore[arg-type]
            option.check(getattr(self, name))

    @classmethod
    def pick(cls: type[_Self], values: Mapping[str, Any]) -> _Self:
        """From those values that it has a field for, such as a function's `locals()`."""
        return cls(**{own.name: values[own.name] for own in fields(cls) if own.name in values})

    def keywords(self, *groups: type) -> dict[str, Any]:
        """Its values of those groups' options, as keyword arguments."""
        return {name: getattr(self, name) for group in groups for name in declared(group)}


@dataclass(frozen=True)
class ModelOptions(_Record):
    """The keywords of `Encoder`."""

    bundle: Annotated[
        GivenPath,
        Option(MODEL, "FOLDER", kind=str),
        'What export wrote, or "pretrained". By default ./zsl-model if it exists, else pretrained.',
    ] = None
    encoder: Annotated[
        GivenPath,
        Option(MODEL, "ID|FOLDER", kind=str),
        "Another SigLIP, in place of `bundle`. google/siglip2-large-patch16-256 is more accurate.",
    ] = None
    device: Annotated[
        str, Option(MODEL, "NAME"), "cpu, cuda, tensorrt, or auto for the fastest. cuda:1 is a second GPU."
    ] = AUTO
    fast: Annotated[
        bool, Option(MODEL), "Label from a quicker draft, and run only the close calls exactly."
    ] = False
    cache: Annotated[bool, Option(MODEL), "Neither reuse nor keep what the model computes for each file."] = (
        True
    )


@dataclass(frozen=True)
class LabelOptions(_Record):
    """The keywords of `Classifier`. A camera may give each, and a request each that names no file."""

    classes: Annotated[
        GivenPath, Option(LABELS, "FILE"), "One label or label<TAB>description a line; or CSV, JSON or YAML."
    ] = None
    labels: Annotated[
        GivenLabels | None,
        Option(LABELS, "NAME", kind=list[str], word="label"),
        "A label, or label<TAB>description. Repeat it for each.",
    ] = None
    prompts: Annotated[
        str | Sequence[str],
        Option(LABELS, "TEMPLATE", kind=list[str], word="prompt"),
        'Text around each label, "a photo of a {}" by default. Repeat it to average several.',
    ] = ()
    top_k: Annotated[int, Option(OUTPUT, "N", Limits(1)), "How many of the best labels each row lists."] = 5
    multi_label: Annotated[
        bool, Option(PARTS), "Tag every label that is in a picture, and not only the best."
    ] = False
    threshold: Annotated[
        float | None,
        Option(DECISION, "0..1", SHARE),
        "How well a label must fit. Raise it to get more unknowns. By default the bundle's, else 0.5.",
    ] = None
    min_confidence: Annotated[
        float | None,
        Option(DECISION, "0..1", SHARE),
        "The least score x fit of a label, or fit of a tag. By default the bundle's, else 0.4.",
    ] = None
    closed_set: Annotated[bool, Option(DECISION), "Always pick a label, never unknown."] = False
    favour_unseen: Annotated[
        float,
        Option(DECISION, "X", Limits(-1e6, 1e6)),
        "Favour the labels that had no examples or training photos, by adding X to their log-odds.",
    ] = 0
    examples: Annotated[
        GivenPath,
        Option(LEARNING, "FOLDER"),
        "A few photos of some labels, in a folder named after each. (none) is for none of them.",
    ] = None
    attributes: Annotated[
        GivenPath, Option(TABLES, "CSV"), "A row for each class: its label, then its numbers."
    ] = None
    word_vectors: Annotated[GivenPath, Option(TABLES, "FILE"), "GloVe or word2vec vectors, as text."] = None

    @property
    def files(self) -> list[Path]:
        """The files and folders that these options name, which no output may replace."""
        named = (name for name, option in declared(LabelOptions).items() if option.kind is Path)
        return [Path(path) for name in named if (path := getattr(self, name))]

    def request(self) -> LabelRequest:
        """Reads the labels, and checks them and the prompts."""
        prompts = [self.prompts] if isinstance(self.prompts, str) else list(self.prompts)
        tables = table_paths(*(Path(path) if path else None for path in (self.attributes, self.word_vectors)))
        return LabelRequest(gather_labels(self.labels, self.classes), prompts, tables, self.favour_unseen)


@dataclass(frozen=True)
class SourceOptions(_Record):
    """The keywords of `Classifier.classify`: what to look at in the sources, and how to report it."""

    fps: Annotated[
        float,
        Option(VIDEO, "RATE", Limits(0, 1000), in_views=True),
        "Frames to classify a second; 0 is every frame.",
    ] = 1.0
    reuse: Annotated[
        bool, Option(VIDEO, in_views=True), "Encode every sampled frame, even one that has not changed."
    ] = True
    events: Annotated[
        bool, Option(EVENTS), "One row for each stretch of the same label, not for each frame."
    ] = False
    snapshots: Annotated[
        GivenPath | Snapshots,
        Option(EVENTS, "FOLDER", not_on_ray="are saved on one machine"),
        "Save each event's clearest frame in a folder for its label.",
    ] = None
    keep_snapshots: Annotated[
        str | None,
        Option(EVENTS, "SIZE"),
        f"Delete the oldest snapshots past this. By default the size last given, else {DEFAULT_KEEP}.",
    ] = None
    duration: Annotated[
        float | None,
        Option(VIDEO, "SECONDS", Limits(0, exclusive=True), not_on_ray="is for cameras"),
        "Stop watching cameras after this long.",
    ] = None
    insecure: Annotated[
        bool, Option(VIDEO), "Do not check cameras' certificates. An impostor gets the password."
    ] = False
    region: Annotated[
        GivenRegions | None,
        Option(PARTS, "[NAME=]X,Y,W,H", kind=list[str], in_requests=True),
        "Look only at this part, in pixels or as fractions. Repeat it, with names, for a row for each.",
    ] = None
    boxes: Annotated[
        GivenPath | Detections,
        Option(PARTS, "FILE"),
        "A row for each box in MegaDetector's or COCO's JSON, or a CSV.",
    ] = None
    min_box_confidence: Annotated[
        float | None,
        Option(PARTS, "0..1", SHARE),
        f"Leave out less sure boxes. By default what the file recommends, or {MIN_BOX_CONFIDENCE}.",
    ] = None
    sequences: Annotated[
        bool,
        Option(TRAPS, not_on_ray="needs each camera's photos in one place"),
        "Decide the photos of one visit together, and look closely at what moved in them.",
    ] = False
    gap: Annotated[
        float,
        Option(TRAPS, "SECONDS", Limits(0, 86_400)),
        "The longest pause between two photos of one sequence.",
    ] = 60.0
    motion: Annotated[
        bool,
        Option(TRAPS, in_views=True, not_on_ray="needs each camera's photos in one place"),
        "Also look closely at what differs from the camera's background.",
    ] = False
    adapt: Annotated[
        bool,
        Option(LEARNING, in_requests=True, not_on_ray="needs every image's vector in one place"),
        "Also learn from the images being classified. Results come at the end.",
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region is not None and self.boxes:
            raise ZslError("`region` and `boxes` both say which parts to classify. Give one of them.")
        if self.snapshots and not self.events:
            raise ZslError("`snapshots` saves a picture for each event, so it needs `events`.")
        if self.sequences and self.adapt:
            raise ZslError("`adapt` learns from single pictures, so it cannot go with `sequences`.")
        if self.gap != SourceOptions.gap and not (self.sequences or self.motion):
            raise ZslError("`gap` is the longest pause within a sequence, so it needs `sequences`.")

    def opened(self, **hooks: Any) -> "RunOptions":
        """With the regions parsed, the detector's file read and the snapshots' folder checked."""
        boxes, snapshots = self.boxes, self.snapshots
        if boxes is not None and not isinstance(boxes, Detections):
            boxes = Detections(boxes, self.min_box_confidence)
        elif self.min_box_confidence is not None:
            raise ZslError("`min_box_confidence` needs a file for `boxes`.")
        if snapshots is not None and not isinstance(snapshots, Snapshots):
            snapshots = Snapshots(snapshots, self.keep_snapshots)
        elif self.keep_snapshots is not None:
            raise ZslError("`keep_snapshots` is the size of the folder that `snapshots` names. Give both.")
        opened = {"regions": parse_regions(self.region), "boxes": boxes, "snapshots": snapshots}
        spent = {"min_box_confidence": None, "keep_snapshots": None}  # `boxes` and `snapshots` hold them now
        return RunOptions.pick(vars(self) | opened | spent | hooks)

    def check_for_cameras(self) -> None:
        if self.adapt:
            raise ZslError(
                "`adapt` needs all of its images before the first row, so it cannot watch cameras."
            )
        if self.boxes:
            raise ZslError("`boxes` names the photos that its boxes are in, so it cannot go with cameras.")
        if self.sequences:
            raise ZslError(
                "`sequences` groups the files of a folder. For cameras, use `events` and `motion`."
            )

    def check_for_tags(self) -> None:
        for name in ("adapt", "sequences"):
            if getattr(self, name):
                raise ZslError(
                    f"`{name}` takes each image to have one label, so it cannot go with `multi_label`."
                )


@dataclass(frozen=True)
class Options(ModelOptions, SourceOptions, LabelOptions):
    """All that a command, a request, a camera or a Ray job was given."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multi_label:
            self.check_for_tags()


@dataclass(frozen=True)
class RunOptions(SourceOptions):
    """What the stages of one run read: its options, opened, and what the caller and the labels add."""

    regions: tuple[Region, ...] = ()
    boxes: Detections | None = None
    snapshots: Snapshots | None = None
    stop: threading.Event | None = None
    # Progress, while `adapt` or `sequences` holds the rows back.
    on_embedded: Callable[[], None] = lambda: None
    folder_of: Callable[[str], str] = folder_of  # the photos of one such place may form a sequence
    hide_banners: bool = False
    windows: bool = False
    draft_check: DraftCheck | None = None  # without it, every vector is exact
    needs_both_looks: bool = False  # whether the labels need a whole picture beside its close look
    may_be_example: Callable[[str], bool] = lambda path: False
    # Set when a camera's run has news: a frame, a result or a saved picture.
    wake: threading.Event = field(default_factory=threading.Event)

    @property
    def is_stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()
