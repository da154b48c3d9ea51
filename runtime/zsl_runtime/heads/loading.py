"""Makes a run's labels ready to score, with a bundle's trained head or from names, and with any examples."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.label_vectors import (
    choose_labels,
    default_labels,
    default_prompts,
    name_vectors,
    reads_any_name,
    with_stored_descriptions,
)
from zsl_runtime.heads.close_looks import with_close_looks
from zsl_runtime.heads.episodic import episodic_head
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.examples.head import example_head
from zsl_runtime.heads.examples.none import with_none_examples
from zsl_runtime.heads.examples.taught_tags import taught_tags
from zsl_runtime.heads.head import Head
from zsl_runtime.heads.names import name_head
from zsl_runtime.heads.negation import negation_head, usable_negations
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.heads.tags import with_tags
from zsl_runtime.heads.trained import trained_head
from zsl_runtime.heads.wordings import wordings_head
from zsl_runtime.labels.label import (
    NONE_LABEL,
    Label,
    name_key,
    refuse_same_class,
    with_missing,
    with_wordings,
    without,
)


def load_head(
    bundle: Bundle, request: LabelRequest, gpu: Gpu | None = None, multi_label: bool = False
) -> Head:
    """Its graphs are small, and run on the CPU. Only searches among very many labels use the `gpu`."""
    episodic = bundle.manifest.episodic
    if episodic and (request.prompts or request.tables or request.favour_unseen):
        raise LabelError(
            f"{bundle.folder} reads only examples, so prompts, tables and `favour_unseen` do not apply."
        )
    if request.tables and not request.labels and bundle.manifest.head:
        log.info("A table only describes labels. To use its new classes, list them with `classes`.")
    labels = with_missing(
        with_stored_descriptions(bundle, request.labels) or default_labels(bundle),
        request.examples.classes if request.examples else [],
    )
    if request.examples or bundle.manifest.examples:
        labels = without(labels, [Label(NONE_LABEL)])
    request = replace(request, prompts=request.prompts or default_prompts(bundle, labels))
    if request.examples or bundle.manifest.examples or episodic:
        refuse_same_class(labels)
    examples, none = gather_examples(bundle, request.examples, labels, multi_label)
    trained = {name_key(label.name) for label in bundle.manifest.head.seen} if bundle.manifest.head else set()
    with_examples = {label.key for label in examples.classes} if examples else set()

    def load_without_examples(some: Sequence[Label]) -> Head:
        """Examples decide a negated label that has them, but its name must not argue the opposite."""
        negations = [
            found for found in usable_negations(bundle, some, trained) if found.label.key in with_examples
        ]
        return negation_head(
            some, negations, partial(_plain_head, bundle, replace(request, favour_unseen=0), gpu)
        )

    def load(some: Sequence[Label]) -> Head:
        if episodic:
            return episodic_head(bundle, episodic, some, examples)
        if examples:
            return example_head(bundle, some, examples, load_without_examples, request)
        return _plain_head(bundle, request, gpu, some)

    def load_tags(some: Sequence[Label]) -> Head:
        def add_tags(head: Head, unnamed: Collection[str] = ()) -> Head:
            return with_tags(bundle, head, request.prompts, unnamed)

        head = load(some)
        return taught_tags(head, add_tags, examples, request.examples) if examples else add_tags(head)

    def load_wordings(some: Sequence[Label]) -> Head:
        negations = usable_negations(bundle, some, trained | with_examples)
        # Looks are joined first, so that "no car" means that neither shows a car.
        return negation_head(
            some,
            negations,
            lambda plain: with_close_looks(bundle, (load_tags if multi_label else load)(plain)),
        )

    if not (reads_any_name(bundle) or bundle.manifest.implied_labels):  # it knows a label by other means
        labels = with_wordings(labels)[: len(labels)]
    # "No pet" denies every wording of "pet", so it is scored after they are joined.
    of_several = [
        found
        for found in usable_negations(bundle, labels, trained | with_examples)
        if found.thing.other_descriptions and not found.label.other_descriptions
    ]
    head = negation_head(labels, of_several, partial(wordings_head, load=load_wordings))
    if bundle.manifest.hides_banners:
        head = replace(head, ignores_banners=True)
    if none is None:
        return head
    return with_none_examples(head, none, examples.vectors if examples else None, request.examples)


def _plain_head(bundle: Bundle, request: LabelRequest, gpu: Gpu | None, wanted: Sequence[Label]) -> Head:
    labels = choose_labels(bundle, wanted)
    if recipe := bundle.manifest.head:
        return trained_head(bundle, recipe, labels, request, gpu)
    if request.tables:
        raise LabelError("Attributes and word vectors need a bundle that was trained with them.")
    return name_head(bundle, labels, name_vectors(bundle, labels, request.prompts), gpu, request.prompts)
