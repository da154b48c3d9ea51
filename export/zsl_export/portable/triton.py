"""The configuration under which Triton Inference Server runs the portable graph."""

from zsl_export.portable.graph import FITS, LABEL, PIXELS, SCORES
from zsl_runtime.bundle.manifest import ImageRecipe

_LARGEST_BATCH = 32


def triton_config(recipe: ImageRecipe, label_count: int, labels_file: str) -> str:
    """It has no name, so that the model's folder can be renamed."""
    by_label = f'data_type: TYPE_FP32, dims: [{label_count}], label_filename: "{labels_file}"'
    return f"""\
backend: "onnxruntime"
max_batch_size: {_LARGEST_BATCH}
dynamic_batching {{}}
input [
  {{name: "{PIXELS}", data_type: TYPE_UINT8, dims: [{recipe.height}, {recipe.width}, 3]}}
]
output [
  {{name: "{SCORES}", {by_label}}},
  {{name: "{FITS}", {by_label}}},
  {{name: "{LABEL}", data_type: TYPE_INT64, dims: [1], reshape: {{shape: []}}}}
]
"""
