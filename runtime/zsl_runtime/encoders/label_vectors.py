"""A run's labels and their name vectors: through the bundle's text encoder, or among its baked labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import LABEL_VECTORS, NAMES, StoredLabel
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import LabelError
from zsl_runtime.encoders.text import TextEncoder
from zsl_runtime.labels.label import Label, refuse_same_class, with_missing
from zsl_runtime.labels.language import prompts_for
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

NO_LABELS = "No labels were given. Name them with `classes`, `labels` or `examples`."


def to_stored(labels: Iterable[Label]) -> list[StoredLabel]:
    return [StoredLabel(label.name, label.description, label.other_descriptions) for label in labels]


def stored_labels(bundle: Bundle) -> list[Label]:
    """The baked labels, or else those that were known in training."""
    head = bundle.manifest.head
    stored = bundle.manifest.labels or ([*head.seen, *head.unseen] if head else [])
    return _as_labels(bundle, stored)


def _as_labels(bundle: Bundle, stored: Iterable[StoredLabel]) -> list[Label]:
    return [Label(one.name, one.description, str(bundle.folder), one.other_descriptions) for one in stored]


def _known_labels(bundle: Bundle) -> list[Label]:
    """All labels that the bundle stores, in the order of the baked vectors if there are any."""
    return [*stored_labels(bundle), *_as_labels(bundle, bundle.manifest.implied_labels or [])]


def reads_any_name(bundle: Bundle) -> bool:
    head = bundle.manifest.head
    return bundle.manifest.text is not None and (head is None or list(head.inputs) == [NAMES])


def readable_by(bundle: Bundle, with_examples: Iterable[str]) -> Callable[[Label], bool]:
    """Tells whether the bundle can score a label. It can if the label's key is among `with_examples`."""
    known = {*with_examples, *(label.key for label in _known_labels(bundle))}
    return lambda label: label.key in known or reads_any_name(bundle)


def example_labels(bundle: Bundle) -> list[Label]:
    """The labels that have examples baked in."""
    return [Label(label.name, origin=str(bundle.folder)) for label in bundle.manifest.examples or []]


def default_labels(bundle: Bundle) -> list[Label]:
    return with_missing(stored_labels(bundle), example_labels(bundle))


def choose_labels(bundle: Bundle, wanted: Sequence[Label]) -> list[Label]:
    """`wanted`, with the bundle's description for each that has none."""
    known = {label.key: label for label in _known_labels(bundle)}
    if not wanted and not known:
        raise LabelError(NO_LABELS)
    if bundle.manifest.labels:
        refuse_same_class(wanted)
        for label in wanted:
            baked = known.get(label.key)
            if not baked or (label.description and label.words != baked.words):
                fault = "has another description in" if baked else "is not among the labels baked into"
                raise label.error(f"{fault} {bundle.folder}. Export it again, or use `bundle='pretrained'`.")
    return with_stored_descriptions(bundle, wanted) or stored_labels(bundle)


def with_stored_descriptions(bundle: Bundle, labels: Sequence[Label]) -> list[Label]:
    stored = {
        label.key: label for label in stored_labels(bundle) if label.description or label.other_descriptions
    }
    return [
        replace(stored[label.key], name=label.name, origin=label.origin)
        if stored and not (label.description or label.other_descriptions) and label.key in stored
        else label
        for label in labels
    ]


def default_prompts(bundle: Bundle, labels: Sequence[Label]) -> Sequence[str]:
    """They follow the labels' language, unless the bundle's were chosen, trained with or baked in."""
    manifest = bundle.manifest
    is_open = manifest.text and not manifest.head and tuple(manifest.prompts) == DEFAULT_PROMPTS
    return prompts_for(labels) if is_open else manifest.prompts


def name_vectors(bundle: Bundle, labels: Sequence[Label], prompts: Sequence[str] = ()) -> Floats:
    """(labels, dimensions), for labels from `choose_labels`. No `prompts` means the bundle's."""
    manifest = bundle.manifest
    if manifest.text:
        return TextEncoder(bundle, manifest.text).encode(labels, prompts or manifest.prompts)
    if prompts and list(prompts) != manifest.prompts:
        raise LabelError(
            f"The labels of {bundle.folder} were baked in with another prompt. Give it to "
            "`zsl-edge export`, or use `bundle='pretrained'`."
        )
    row_of = {label.key: row for row, label in enumerate(_known_labels(bundle))}
    baked: Floats = bundle.array(LABEL_VECTORS)
    return baked[[row_of[label.key] for label in labels]]
