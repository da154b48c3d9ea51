"""The default bundle against an fp32 one, on the ImageNet photos with their 1,000 labels."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import common
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Precision


def main() -> None:
    data = common.arguments(__doc__).parse_args().data
    photos, labels = common.imagenet(data), common.imagenet_labels(data)
    with tempfile.TemporaryDirectory() as scratch:
        exact = export_untrained(Path(scratch, "fp32"), ExportOptions(precision=Precision.FP32))
        images = [common.image_vectors(bundle, photos.paths) for bundle in (common.pretrained(), exact)]
        texts = [common.text_vectors(bundle, labels) for bundle in (common.pretrained(), exact)]
    best = [
        np.array(labels)[(image @ text.T).argmax(axis=1)] for image, text in zip(images, texts, strict=True)
    ]
    cosines = {"image": np.sum(images[0] * images[1], axis=1), "text": np.sum(texts[0] * texts[1], axis=1)}
    common.print_table(
        ["Default against fp32", "Measured"],
        [
            *(
                [f"{name} cosine, mean (least)", f"{own.mean():.4f} ({own.min():.4f})"]
                for name, own in cosines.items()
            ),
            ["same top label", f"{np.mean(best[0] == best[1]):.1%}"],
            ["top-1, default / fp32", " / ".join(f"{np.mean(own == photos.truth):.1%}" for own in best)],
        ],
    )


if __name__ == "__main__":
    main()
