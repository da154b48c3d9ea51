import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from cards import view, write_photo
from helpers import run
from zsl_edge import Classifier
from zsl_edge.evaluation.evaluate import NO_LABEL, TestData, evaluate
from zsl_edge.evaluation.tags import evaluate_tags, find_tagged_photos
from zsl_export.cached_encoders import with_windows
from zsl_runtime.core.arrays import sigmoid
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.options import SourceOptions

NAMES = ["cat", "astronaut"]
REQUEST = LabelRequest(parse_labels(NAMES))
# An hour apart, and ten seconds between the photos of each.
VISITS = [[None] * 2, ["cat", "cat", "cat", None], ["astronaut", "astronaut", None]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The same photos as `card`, `sorted` by label, and in `truth.csv`, which leaves one out."""
    folder, lines = tmp_path_factory.mktemp("visits"), ["path,label"]
    for hour, visit in enumerate(VISITS):
        for place, subject in enumerate(visit):
            name = f"card/{hour}{place}.jpg"
            write_photo(folder / name, 3600 * hour + 10 * place, view(subject, 30 + 160 * place))
            is_left_out = (hour, place) == (1, 1)
            (own := folder / "sorted" / ("(unknown)" if is_left_out else subject or "(none)")).mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(folder / name, own)
            lines += [f"{name},{subject or 'empty'}"] * (not is_left_out)
    (folder / "truth.csv").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("data", ["sorted", "truth.csv"])
@pytest.mark.parametrize("options", [{"sequences": True}, {"sequences": True, "gap": 5}, {"motion": True}])
def test_each_photo_is_scored_as_classify_decides_it_on_the_card(tiny, folder, data, options):
    classifier = Classifier(NAMES, bundle=tiny.folder, threshold=0, min_confidence=0)
    rows = {Path(row.source).name: row for row in classifier.classify(folder / "card", **options)}
    result = evaluate(
        Embedder(tiny),
        TestData([folder / data]),
        REQUEST,
        Policy(threshold=0, min_confidence=0),
        None,
        SourceOptions(**options),
    )
    rows = [rows[Path(path).name] for path in result.data.paths]
    assert [NAMES[index] for index in result.given] == [row.label for row in rows]
    confidences = sorted({round(row.score * row.fit, 6) for row in rows}, reverse=True)
    assert result.tradeoff.curve.confidences == pytest.approx(confidences, abs=2e-6)
    assert np.sum(result.truth == NO_LABEL) == 4
    assert result.summary().get("sequences", 0) == len({row.sequence for row in rows} - {None})


def test_the_command_counts_photos_and_sequences(folder):
    Path("wrong.csv").write_text(
        (folder / "truth.csv").read_text().replace("astronaut", "cat").replace("card/", f"{folder}/card/")
    )
    result = run(
        "evaluate",
        "wrong.csv",
        "--label=cat",
        "--label=astronaut",
        "--sequences",
        "--json",
        "--report=a.html",
    )
    summary = json.loads(result.stdout)
    figures = "right", "rejected", "sequences", "sequences_right", "sequences_unknown", "sequences_rejected"
    assert [summary[key] for key in figures] == [50, 100, 3, 50, 0, 100]
    assert "Sequences right<b>50.0" in Path("a.html").read_text()


def test_tags_take_what_moved_and_regions_are_refused(tiny, folder):
    embedder, options = Embedder(with_windows(tiny)), SourceOptions(motion=True)
    photos = find_tagged_photos([folder / "sorted"], REQUEST.labels)
    result = evaluate_tags(embedder, photos, REQUEST, Policy(), None, options)
    rows = Classifier(NAMES, bundle=tiny.folder, multi_label=True).classify(folder / "card", motion=True)
    fits = {Path(row.source).name: row.fit for row in rows}
    expected = [fits[Path(photo.path).name] for photo in result.photos]
    assert sigmoid(result.log_odds.max(axis=1)) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(DataError, match="labels a region"):
        evaluate_tags(embedder, [photos[-1]._replace(region="door")], REQUEST, Policy(), None, options)
