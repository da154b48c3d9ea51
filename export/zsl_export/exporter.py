"""Assembles an untrained bundle from a pretrained encoder."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from zsl_export.everyday_nouns import nouns_and_recipe
from zsl_export.graphs.fp16 import convert_to_fp16
from zsl_export.graphs.stem import split_off_stem
from zsl_export.model_files import ModelFiles
from zsl_export.options import BACKBONES, ExportOptions, Precision, choose_precision, refuse_image_only
from zsl_export.siglip.encoders import write_fp32_image_graph, write_int8_image_graph
from zsl_export.siglip.int8_ops import write_saturation_check
from zsl_export.siglip.salience import plan_merges
from zsl_export.siglip.text_tower import with_less_precision, write_fp32_text_graph, write_int8_text_graph
from zsl_export.siglip.weights import Siglip
from zsl_export.siglip.windows import write_window_graphs
from zsl_export.staging import staged_folder
from zsl_export.synthetic import probe_pixels
from zsl_runtime.backends.choice import check_graphs
from zsl_runtime.backends.cpu import OnnxRuntimeCpu, int8_saturates
from zsl_runtime.backends.wheels import check_wheels, require_extra
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle import manifest as layout
from zsl_runtime.bundle.checksummed import FileRecord, record_of, records_of
from zsl_runtime.bundle.manifest import BUNDLE, EncoderOrigin, ImageRecipe, Manifest
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.label_vectors import reads_any_name, to_stored
from zsl_runtime.encoders.text import TextEncoder, text_files
from zsl_runtime.heads.background import empty_scenes
from zsl_runtime.labels.label import (
    Label,
    check_encodable,
    name_key,
    refuse_same_class,
    with_missing,
    with_wordings,
)
from zsl_runtime.labels.language import prompts_for
from zsl_runtime.labels.negation import find_negations
from zsl_runtime.labels.wording import DEFAULT_PROMPTS, check_prompts


def export_untrained(target: Path, options: ExportOptions, *, for_training: bool = False) -> Bundle:
    """DeViSE before any training: the encoder's embedding, with the identity as its projection.

    Only `for_training` may the encoder be an image-only backbone, which cannot classify by itself.
    """
    check_wheels()
    check_prompts(options.prompts)
    check_encodable(options.labels)
    refuse_same_class(options.labels)
    with staged_folder(target, BUNDLE) as folder:
        files = ModelFiles(options.encoder, options.revision)
        precision = choose_precision(files.family, options)
        if not for_training:
            refuse_image_only(files.family, files.name)
        try:
            if files.family in BACKBONES:
                require_extra(
                    "train", "torch", "transformers", "onnxscript", purpose=f"Converting {files.name}"
                )
                from zsl_export.backbone import write_backbone

                manifest = bare_manifest(files.origin, write_backbone(files, folder))
            else:
                manifest = _write_siglip(folder, files, precision, options)
        except (ZslError, OSError):
            raise
        except Exception as error:  # configs, tokenizers and tensor shapes can disagree in countless ways
            raise ZslError(f"The encoder {options.encoder} cannot be converted: {error!r}") from error
        manifest = replace(manifest, target=options.target.value, precision=precision.value)
        manifest = replace(manifest, threshold=options.threshold, min_confidence=options.min_confidence)
        manifest = finish_encoder(folder, manifest)
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)


def finish_encoder(folder: Path, manifest: Manifest) -> Manifest:
    """Makes the fp16 graph if one is wanted, and runs the probes: a bad conversion is never put in place."""
    has_draft = (folder / layout.DRAFT_GRAPH).exists()
    if manifest.precision == Precision.FP16:
        convert_to_fp16(folder / layout.IMAGE_GRAPH, folder / layout.FP32_IMAGE_GRAPH)
        if has_draft:
            convert_to_fp16(folder / layout.DRAFT_GRAPH, folder / layout.FP32_DRAFT_GRAPH)
    if manifest.names:  # a SigLIP
        write_window_graphs(folder)
    if has_draft and manifest.precision == Precision.INT8:
        split_off_stem(folder)
    text = text_files(manifest.text) if manifest.text else []  # hashed as they were written
    manifest = replace(
        manifest, files=records_of(folder, known={name: manifest.files[name] for name in text})
    )
    check_graphs(Bundle(folder, manifest))
    return manifest


def bare_manifest(origin: EncoderOrigin, image: ImageRecipe | None) -> Manifest:
    """For an encoder with no text side."""
    return Manifest(
        method="devise",
        training="untrained",
        projection="identity",
        target="cpu",
        precision="fp32",
        encoder=origin,
        image=image,
        text=None,
        prompts=[],
        head=None,
        labels=None,
        names=None,
        files={},
    )


def bake_labels(bundle: Bundle, labels: Sequence[Label], source: Bundle | None = None) -> Manifest:
    """In a staged folder, put the labels' name vectors in the text encoder's place. Seen ones need none.

    `source` holds the text encoder, if that was not staged.
    """
    manifest, listed, source = bundle.manifest, to_stored(labels), source or bundle
    if reads_any_name(bundle):
        labels = with_wordings(labels)
        parts = {part.key: part for found in find_negations(labels) for part in found.parts}
        labels = with_missing(labels, parts.values())
    if manifest.text:
        seen = {name_key(label.name) for label in manifest.head.seen} if manifest.head else set()
        rows = [row for row, label in enumerate(labels) if label.key not in seen]
        vectors = np.zeros((len(labels), np.load(bundle.folder / layout.NOUN_VECTORS).shape[1]), np.float32)
        if rows:
            encoder = TextEncoder(source, manifest.text)
            vectors[rows] = encoder.encode([labels[row] for row in rows], manifest.prompts)
        np.save(bundle.folder / layout.LABEL_VECTORS, vectors)
        for name in text_files(manifest.text):
            (bundle.folder / name).unlink(missing_ok=True)
    return replace(
        manifest, text=None, labels=listed, implied_labels=to_stored(labels[len(listed) :]) or None
    )


def _write_siglip(folder: Path, files: ModelFiles, precision: Precision, options: ExportOptions) -> Manifest:
    model, is_exact = Siglip(files), precision is Precision.FP32  # text runs on the CPU, so fp16 means int8
    text, graph = model.text_recipe(), folder / layout.TEXT_GRAPH
    nouns, fit = nouns_and_recipe()
    shutil.copyfile(model.tokenizer_file, folder / text.tokenizer)
    with ThreadPoolExecutor(1) as background:  # two graphs at once would fight for BLAS's threads
        table = background.submit(_write_token_table, folder / layout.TOKEN_TABLE, model, is_exact)
        _write_image_encoder(folder, model, precision, options.fast)
        with stage("Converting the text encoder", model.text.depth) as advance:
            (write_fp32_text_graph if is_exact else write_int8_text_graph)(model, graph, advance)
    records = {name: record_of(folder / name) for name in text_files(text) if name != layout.TOKEN_TABLE}
    manifest = replace(
        bare_manifest(files.origin, model.image_recipe()),
        text=text,
        prompts=list(options.prompts or prompts_for(options.labels)),
        names=model.name_recipe(fit),
        files=records | {layout.TOKEN_TABLE: table.result()},
    )
    # These vectors only go into `fit`, mostly as means of many, in which their errors cancel.
    with nullcontext() if is_exact else with_less_precision(graph):
        staged = Bundle(folder, replace(manifest, files=manifest.files | {graph.name: record_of(graph)}))
        vectors = TextEncoder(staged, text).encode(
            [*nouns, *empty_scenes()], DEFAULT_PROMPTS, "everyday nouns"
        )
    np.save(folder / layout.NOUN_VECTORS, vectors[: len(nouns)])
    np.save(folder / layout.EMPTY_VECTORS, vectors[len(nouns) :])
    return bake_labels(Bundle(folder, manifest), options.labels) if options.labels else manifest


def _write_token_table(path: Path, model: Siglip, is_exact: bool) -> FileRecord:
    model.write_token_table(path, np.float32 if is_exact else np.float16)
    return record_of(path)


def _write_image_encoder(folder: Path, model: Siglip, precision: Precision, fast: bool) -> None:
    """The plain fp32 graph always comes first, since it gives the probes their reference outputs."""
    graph, in_int8 = folder / layout.IMAGE_GRAPH, precision is Precision.INT8
    passes = 1 + in_int8 + 2 * fast
    with stage("Converting the image encoder", passes * model.vision.depth) as advance:
        write_fp32_image_graph(model, graph, {}, advance)
        pixels = probe_pixels(model.image_recipe().width)
        np.savez(
            folder / layout.PROBES, pixels=pixels, vectors=unit_length(OnnxRuntimeCpu(graph).run(pixels))
        )
        draft, merges = folder / layout.DRAFT_GRAPH, plan_merges(model, advance) if fast else {}
        if in_int8:
            write_saturation_check(check := folder / layout.INT8_CHECK_GRAPH)
            write_saturation_check(check, limit_pairs := int8_saturates(check))
            write_int8_image_graph(model, graph, {}, advance, limit_pairs)
            if fast:
                write_int8_image_graph(model, draft, merges, advance, limit_pairs, beside=graph)
        elif fast:
            write_fp32_image_graph(model, draft, merges, advance)
