"""The files of a bundle, and the record that describes it. docs/reference/bundles.md explains each field."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from zsl_runtime.bundle.checksummed import FileRecord, FolderKind

IMAGE_GRAPH = "image.onnx"
FP32_IMAGE_GRAPH = "image_fp32.onnx"  # beside an fp16 graph, whose weights it shares
# From format 3, `--fast` adds a draft, which merges tokens. In int8 it and the image graph have a stem in
# common, so the draft starts where that ends, and so does a graph that resumes exactly.
DRAFT_GRAPH, FP32_DRAFT_GRAPH = "draft.onnx", "draft_fp32.onnx"
STEM_GRAPH, RESUME_GRAPH = "stem.onnx", "resume.onnx"
# From format 3, each image graph of a SigLIP has a twin that also gives windows, with the same weights.
WINDOW_GRAPHS = {
    IMAGE_GRAPH: "windows.onnx",
    FP32_IMAGE_GRAPH: "windows_fp32.onnx",
    DRAFT_GRAPH: "draft_windows.onnx",
    FP32_DRAFT_GRAPH: "draft_windows_fp32.onnx",
    RESUME_GRAPH: "resume_windows.onnx",
}
INT8_CHECK_GRAPH = "int8_check.onnx"
TEXT_GRAPH = "text.onnx"
TOKEN_TABLE = "token_table.npy"
PROBES = "probes.npz"
NOUN_VECTORS = "noun_vectors.npy"
EMPTY_VECTORS = "empty_vectors.npy"  # from format 3
LABEL_VECTORS = "label_vectors.npy"
IMAGE_HEAD_GRAPH = "image_head.onnx"
CLASS_HEAD_GRAPH = "class_head.onnx"
PAIR_GRAPH = "pair.onnx"
SEEN_CLASSES = "seen_classes.safetensors"
GATE_GRAPH = "gate.onnx"
GATE_ARRAYS = "gate.safetensors"
EXAMPLES = "examples.safetensors"
NONE_EXAMPLES = "none_examples.safetensors"  # from format 3

MATCH, GAUSSIAN, PAIR = "match", "gaussian", "pair"  # scorers
LOOP, GRAPH = "loop", "graph"  # with GAUSSIAN, what turns the output of a gate's graph into a score
FEATURES, HEAD = "features", "head"  # the vectors that a gate may read
# A gate cannot know a class with fewer images, so it never makes an image of one unknown.
FEWEST_IMAGES_FOR_A_GATE = 5

# What may describe a class to a trained head. Each table is kept as a file.
NAMES, ATTRIBUTES, WORD_VECTORS = "names", "attributes", "word_vectors"
TABLE_FILES = {ATTRIBUTES: "attributes.safetensors", WORD_VECTORS: "word_vectors.safetensors"}


def weights_of(graph: str) -> str:
    """The file that holds a large graph's tensors. An int8 draft's are mostly in the image graph's."""
    if graph in (FP32_DRAFT_GRAPH, WINDOW_GRAPHS[DRAFT_GRAPH], WINDOW_GRAPHS[FP32_DRAFT_GRAPH]):
        graph = DRAFT_GRAPH
    elif graph in (FP32_IMAGE_GRAPH, STEM_GRAPH, RESUME_GRAPH, *WINDOW_GRAPHS.values()):
        graph = IMAGE_GRAPH
    return f"{graph}.data"


_ENCODER_GRAPHS = (IMAGE_GRAPH, DRAFT_GRAPH, INT8_CHECK_GRAPH, TEXT_GRAPH)
BUNDLE = FolderKind(
    noun="bundle",
    command="export",
    record_name="manifest.json",
    format_version=4,
    telltale_files=frozenset(
        {weights_of(IMAGE_GRAPH), PROBES, NOUN_VECTORS, IMAGE_HEAD_GRAPH, CLASS_HEAD_GRAPH}
    ),
    other_files=frozenset(
        {*_ENCODER_GRAPHS, *map(weights_of, _ENCODER_GRAPHS), *TABLE_FILES.values(), *WINDOW_GRAPHS.values()}
        | {TOKEN_TABLE, LABEL_VECTORS, SEEN_CLASSES, "tokenizer.model", "tokenizer.json"}
        | {FP32_DRAFT_GRAPH, STEM_GRAPH, RESUME_GRAPH}
        | {FP32_IMAGE_GRAPH, PAIR_GRAPH, GATE_GRAPH, GATE_ARRAYS, EXAMPLES, NONE_EXAMPLES, EMPTY_VECTORS}
    ),
)


@dataclass(frozen=True)
class EncoderOrigin:
    name: str
    revision: str | None


@dataclass(frozen=True)
class ImageRecipe:
    """Photos are squashed to this size, or else scaled to `shortest_edge` and cropped at the centre."""

    width: int
    height: int
    resample: str  # a Pillow filter
    shortest_edge: int | None = None


@dataclass(frozen=True)
class TextRecipe:
    """Text ends with `end_token` and is padded to `length`. The model reads the last position."""

    tokenizer: str
    length: int
    end_token: str
    pad_token: str


@dataclass(frozen=True)
class FitRecipe:
    """The weights of the bar in `fit.py`, and the rows of the noun vectors that each broad kind covers."""

    best_weight: float
    leaders_weight: float
    mean_weight: float
    offset: float
    leaders: int
    kinds: dict[str, list[int]]


@dataclass(frozen=True)
class NameRecipe:
    """For an image-text encoder, in which a name's logit is `logit_scale` x cosine + `logit_bias`."""

    logit_scale: float
    logit_bias: float
    fit: FitRecipe


@dataclass(frozen=True)
class StoredLabel:
    name: str
    description: str | None
    other_descriptions: tuple[str, ...] = ()  # from format 4


@dataclass(frozen=True)
class GateRecipe:
    """The log-odds of novelty are `slope` x (the detector's score - `threshold`)."""

    name: str
    reads: str
    detector: str
    slope: float
    threshold: float
    unknown_threshold: float  # takes its place where every label is seen, and a novel image is unknown
    routing: str
    weight: float  # of those log-odds in routing


@dataclass(frozen=True)
class HeadRecipe:
    """A trained head. A label's logit is `scale` x its scorer's output, less `seen_penalty` if it is seen."""

    setting: str  # CIII, or CTII if unseen classes were known in training
    seen: list[StoredLabel]
    unseen: list[StoredLabel]
    names_tell: bool  # whether most seen classes' names described their images
    feature_size: int
    inputs: dict[str, int]  # the parts of a class description, in order, and their sizes
    seen_scorer: str
    unseen_scorer: str
    scale: float
    seen_penalty: float
    gate: GateRecipe | None = None


@dataclass(frozen=True)
class ScoreCalibration:
    """A label's logit is `scale` x its score + `shift`. Its fit is 0.5 where that logit is `bar`."""

    scale: float
    shift: float
    bar: float


@dataclass(frozen=True)
class EpisodicRecipe:
    """A head that was trained on episodes. It knows a label only by its examples."""

    classes: int  # that it was trained on
    ways: int
    shots: int
    pools_examples: bool  # whether it compares with their mean, or else with each
    one: ScoreCalibration  # for a label with k examples, `one` has the weight 1/k and `many` the rest
    many: ScoreCalibration
    class_names: tuple[str, ...] = ()  # in its training data. Version 0.2 kept none


_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Manifest:
    method: str
    training: str
    projection: str
    target: str
    precision: str
    encoder: EncoderOrigin
    image: ImageRecipe | None
    text: TextRecipe | None
    prompts: list[str]
    head: HeadRecipe | None
    labels: list[StoredLabel] | None
    names: NameRecipe | None
    files: dict[str, FileRecord]
    episodic: EpisodicRecipe | None = None
    threshold: _Share | None = None  # these two are the defaults of a run, if export was given them
    min_confidence: _Share | None = None
    examples: list[StoredLabel] | None = None  # the classes of the baked examples
    fast: bool = False  # whether the image graph itself merges tokens, as `--fast` did in format 2
    implied_labels: list[StoredLabel] | None = None  # baked after `labels`: "helmet", for "no helmet"
    hides_banners: bool = False  # in spite of its examples, since it did so before it was given any

    def records(self, *names: str) -> list[FileRecord | None]:
        """The sizes and checksums of these files, which stand for them in the keys of caches."""
        return [self.files.get(name) for name in names]

    @property
    def has_draft(self) -> bool:
        return DRAFT_GRAPH in self.files

    @property
    def was_exported_fast(self) -> bool:
        return self.fast or self.has_draft
