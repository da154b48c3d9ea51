"""Makes a run's labels ready to score, with a bundle's trained head or from names, and with any examples."""

from collections.abc import Sequence
from dataclasses import replace

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.label_vectors import choose_labels, default_labels, name_vectors
from zsl_runtime.heads.episodic import episodic_head
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.examples.head import example_head
from zsl_runtime.heads.head import Head
from zsl_runtime.heads.names import name_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.heads.trained import trained_head
from zsl_runtime.labels.label import Label, refuse_same_class, with_missing


def load_head(bundle: Bundle, request: LabelRequest, gpu: Gpu | None = None) -> Head:
    """Its graphs are small, and run on the CPU. Only searches among very many labels use the `gpu`."""
    episodic = bundle.manifest.episodic
    if episodic and (request.prompts or request.tables or request.favour_unseen):
        raise LabelError(
            f"{bundle.folder} reads only examples, so prompts, tables and --favour-unseen do not apply."
        )
    if not (request.examples or bundle.manifest.examples or episodic):
        return _plain_head(bundle, request, gpu)
    labels = with_missing(
        request.labels or default_labels(bundle), request.examples.classes if request.examples else []
    )
    refuse_same_class(labels)
    examples = gather_examples(bundle, request.examples, labels)
    if episodic:
        return episodic_head(bundle, episodic, labels, examples)
    if examples is None:
        return _plain_head(bundle, request, gpu)

    def load_plain(some: Sequence[Label]) -> Head:
        return _plain_head(bundle, replace(request, labels=some, favour_unseen=0), gpu)

    return example_head(bundle, labels, examples, load_plain, request.favour_unseen)


def _plain_head(bundle: Bundle, request: LabelRequest, gpu: Gpu | None) -> Head:
    labels = choose_labels(bundle, request.labels)
    if recipe := bundle.manifest.head:
        if request.tables and not request.labels:
            log.info("A table only describes labels. To use its new classes, list them with --classes.")
        return trained_head(bundle, recipe, labels, request, gpu)
    if request.tables:
        raise LabelError("Attributes and word vectors need a bundle that was trained with them.")
    return name_head(bundle, labels, name_vectors(bundle, labels, request.prompts), gpu)
