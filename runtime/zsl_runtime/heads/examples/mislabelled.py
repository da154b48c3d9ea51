"""Points out the examples that look like another label."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from zsl_runtime.core.arrays import Reals
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features
from zsl_runtime.labels.label import Label

_LEAST_LEAD = 4.0  # of the other label, in logits
_MOST_SHOWN = 10


def point_out_mislabelled(held_out_logits: Reals, examples: Features, labels: Sequence[Label]) -> None:
    """The most doubtful first. The classes of `examples` are the first of the `labels`."""
    assert examples.paths
    leads = held_out_logits.max(axis=1) - held_out_logits[np.arange(len(examples.targets)), examples.targets]
    tags = Counter(map(bytes, examples.vectors))
    leads[[tags[bytes(vector)] > 1 for vector in examples.vectors]] = (
        0  # it should look like its other tags too
    )
    # Baked examples have no path to act on, and were checked when they were exported.
    rows = [
        row for row in np.argsort(-leads, kind="stable") if leads[row] > _LEAST_LEAD and examples.paths[row]
    ]
    for row in rows[:_MOST_SHOWN]:
        log.warning(
            f'Check {examples.paths[row]}: it is an example of "{labels[examples.targets[row]].name}", '
            f'but looks like "{labels[held_out_logits[row].argmax()].name}".'
        )
    if len(rows) > _MOST_SHOWN:
        log.info(f"{len(rows) - _MOST_SHOWN:,} more examples are less clearly in doubt.")
