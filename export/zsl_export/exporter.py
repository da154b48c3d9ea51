"""Assembles a bundle from a pretrained image-text model."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from zsl_export.everyday_nouns import nouns_and_recipe
from zsl_export.int8_ops import write_saturation_check
from zsl_export.model_files import ModelFiles
from zsl_export.options import ExportOptions, Precision
from zsl_export.siglip import Siglip
from zsl_export.siglip_graphs import write_fp32_image_graph, write_int8_image_graph, write_text_graph
from zsl_export.staging import check_replaceable, staged_folder
from zsl_export.synthetic import photo_like
from zsl_runtime import manifest as names
from zsl_runtime.arrays import unit_length
from zsl_runtime.backend import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle, record_of
from zsl_runtime.errors import BundleError, ZslError, cause_of
from zsl_runtime.image_encoder import ImageEncoder
from zsl_runtime.labels import check_encodable
from zsl_runtime.manifest import BakedLabel, FileRecord, Manifest
from zsl_runtime.progress import SILENT, Progress
from zsl_runtime.text_encoder import TextEncoder, text_files
from zsl_runtime.wheels import check_wheels
from zsl_runtime.wording import DEFAULT_PROMPTS, check_prompts

_PROBE_COUNT = 2


def export_untrained(target: Path, options: ExportOptions, progress: Progress = SILENT) -> Bundle:
    """DeViSE before any training: the encoder's own embedding, with the identity as its projection."""
    check_wheels()
    check_prompts(options.prompts)
    check_encodable(options.labels)
    try:
        check_replaceable(target)
        with staged_folder(target) as folder:
            manifest = _write_bundle(folder, options, progress)
    except OSError as error:
        raise BundleError(f"Cannot write the bundle {target}: {cause_of(error)}.") from error
    except ZslError:
        raise
    except Exception as error:  # configs, tokenizers and tensor shapes can disagree in countless ways
        raise ZslError(f"The encoder {options.encoder} cannot be converted: {error!r}") from error
    return Bundle(target, manifest)


def _write_bundle(folder: Path, options: ExportOptions, progress: Progress) -> Manifest:
    files = ModelFiles(options.encoder, progress)
    model = Siglip(files)
    text = model.text_recipe()
    nouns, fit = nouns_and_recipe()

    with progress.stage("Converting the text encoder", model.text.depth) as advance:
        shutil.copyfile(model.tokenizer_file, folder / text.tokenizer)
        table_type = np.float32 if options.precision is Precision.FP32 else np.float16
        model.write_token_table(folder / names.TOKEN_TABLE, table_type)
        write_text_graph(model, folder / names.TEXT_GRAPH, advance)
    manifest = Manifest(
        method="devise",
        training="untrained",
        target="cpu",
        precision=options.precision.value,
        encoder=files.origin,
        image=model.image_recipe(),
        text=text,
        prompts=list(options.prompts),
        head=model.identity_head(),
        labels=None,
        fit=fit,
        files=_records(folder),
    )

    encoder = TextEncoder(Bundle(folder, manifest), text, progress)
    if options.labels:
        np.save(folder / names.LABEL_VECTORS, encoder.encode(options.labels, options.prompts))
    np.save(folder / names.NOUN_VECTORS, encoder.encode(nouns, DEFAULT_PROMPTS, "everyday nouns"))
    if options.labels:
        for name in text_files(text):
            (folder / name).unlink()
        baked = [BakedLabel(label.name, label.description) for label in options.labels]
        manifest = replace(manifest, text=None, labels=baked)

    _write_image_encoder(folder, model, options.precision, progress)
    manifest = replace(manifest, files=_records(folder))
    ImageEncoder(
        Bundle(folder, manifest)
    )  # checks the probes, so that a bad conversion is never put in place
    (folder / names.MANIFEST).write_text(manifest.to_json(), "utf-8")
    return manifest


def _write_image_encoder(folder: Path, model: Siglip, precision: Precision, progress: Progress) -> None:
    """The fp32 graph always comes first, since it gives the probes their reference outputs."""
    graph = folder / names.IMAGE_GRAPH
    passes = 1 if precision is Precision.FP32 else 2
    with progress.stage("Converting the image encoder", passes * model.vision.depth) as advance:
        write_fp32_image_graph(model, graph, advance)
        pixels = photo_like(_PROBE_COUNT, model.image_recipe().width, seed=1)
        np.savez(folder / names.PROBES, pixels=pixels, vectors=unit_length(OnnxRuntimeCpu(graph).run(pixels)))
        if precision is Precision.INT8:
            write_int8_image_graph(model, graph, advance)
            write_saturation_check(folder / names.INT8_CHECK_GRAPH)


def _records(folder: Path) -> dict[str, FileRecord]:
    return {path.name: record_of(path) for path in sorted(folder.iterdir())}
