"""The report's charts, as inline SVG."""

import numpy as np

from zsl_edge.evaluation.evaluate import Evaluation
from zsl_edge.evaluation.metrics import Curve, Metrics
from zsl_edge.evaluation.tsne import map_images_and_classes
from zsl_edge.pages import escape

_CURVE_POINTS = 400
_MAPPED_CLASSES, _MAPPED_IMAGES = 200, 1000
_NAMED_CLASSES = 30


def curve_chart(curve: Curve, metrics: Metrics) -> str:
    def at(unseen: float, seen: float) -> tuple[float, float]:
        return round(50 + 3.6 * unseen, 1), round(370 - 3.6 * seen, 1)

    shown = np.unique(np.linspace(0, len(curve.seen) - 1, _CURVE_POINTS).astype(int))
    line = " ".join(
        "{},{}".format(*at(*point)) for point in zip(curve.unseen[shown], curve.seen[shown], strict=True)
    )
    grid = "".join(
        f'<path class="grid" d="M{x},10V370M50,{y}H410"/>'
        f'<text x="{x}" y="386" text-anchor="middle">{tick}</text>'
        f'<text x="44" y="{y + 4}" text-anchor="end">{tick}</text>'
        for tick in range(0, 101, 20)
        for x, y in [at(tick, tick)]
    )
    x, y = at(metrics.unseen or 0, metrics.seen or 0)
    return (
        f'<svg viewBox="0 0 425 410" width="425" role="img" aria-label="Seen against unseen accuracy">{grid}'
        f'<polygon class="area" points="50,370 {line}"/><polyline class="line" points="{line}"/>'
        f'<circle class="here" cx="{x}" cy="{y}" r="5"/>'
        '<text x="230" y="404" text-anchor="middle">unseen accuracy, %</text>'
        '<text transform="translate(14,190) rotate(-90)" text-anchor="middle">seen accuracy, %</text></svg>'
    )


def map_chart(evaluation: Evaluation) -> str:
    """A seeded sample, the same number from each class, so that the page's size is bounded."""
    head, truth, random = evaluation.head, evaluation.outcomes.truth, np.random.default_rng(0)
    classes = np.sort(random.permutation(np.unique(truth))[:_MAPPED_CLASSES])
    each = _MAPPED_IMAGES // len(classes)
    sample = np.concatenate([random.permutation(np.flatnonzero(truth == index))[:each] for index in classes])
    vectors = evaluation.data.vectors[sample]
    logits = head.score(vectors).logits
    log_shares = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    points = (map_images_and_classes(vectors, log_shares[:, classes].T) * [820, 560] + [70, 25]).round(1)

    # Steps of the golden angle keep neighbouring classes apart in colour.
    colour = {index: f"hsl({rank * 137.5 % 360:.0f} 65% 45%)" for rank, index in enumerate(classes)}
    marks = [
        f'<circle cx="{x}" cy="{y}" r="3" fill="{colour[index]}" opacity=".65">'
        f"<title>{escape(head.labels[index].name)}</title></circle>"
        for index, (x, y) in zip(truth[sample], points, strict=False)
    ]
    for index, (x, y) in zip(classes, points[len(sample) :], strict=True):
        name, fill = head.labels[index].name, colour[index] if head.is_seen[index] else "white"
        marks.append(
            f'<path d="M{x},{y}m0,-7l7,7l-7,7l-7,-7z" fill="{fill}" stroke="#222">'
            f"<title>{escape(name)}</title></path>"
        )
        if len(classes) <= _NAMED_CLASSES:
            marks.append(
                f'<text class="name" x="{x}" y="{y - 11}" text-anchor="middle">{escape(name[:24])}</text>'
            )
    return (
        f'<svg viewBox="0 0 960 600" role="img" aria-label="Map of images and classes">{"".join(marks)}</svg>'
    )
