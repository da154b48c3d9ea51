"""Rows that are made by hand, and the report of them."""

from pathlib import Path

import av
import numpy as np

from zsl_edge.review.digest import Digest
from zsl_edge.review.gallery import GivenExamples
from zsl_edge.review.report import render_report
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Row, Tag


def digest_of(rows):
    """The box of a row in a sequence is what moved, and not what was classified."""
    digest, random = Digest(events=False), np.random.default_rng(0)
    for row in rows:
        origin = Origin(row.source, row.time, region=row.region, box=None if row.sequence else row.box)
        digest.add_vector(origin, random.normal(size=8))
        digest.add(row)
    return digest


def write_report(rows, labels, examples=None, tags=None):
    page = render_report(digest_of(rows), "a bundle", labels, GivenExamples(examples, tags), Region)
    Path("report.html").write_text(page, "utf-8")


def write_clip(path, pictures):
    """A second of each."""
    with av.open(str(path), "w") as container:
        track = container.add_stream("mpeg4", rate=5, width=320, height=240, bit_rate=2_000_000)
        for picture in pictures:
            for _ in range(5):
                container.mux(track.encode(av.VideoFrame.from_image(picture.resize((320, 240)))))
        container.mux(track.encode())


def ok(source, label, score=0.9, **fields):
    return Row(source=str(source), status="ok", label=label, score=score, fit=0.9, **fields)


def tagged(source, *names, **fields):
    tags = tuple(Tag(name, 0.9, (0, 0, 0.5, 0.5)) for name in names)
    return (
        ok(source, names[0], tags=tags, **fields)
        if names
        else Row(source=str(source), status="unknown", tags=(), **fields)
    )


def unknown(source, reason, **fields):
    return Row(source=str(source), status="unknown", score=0.3, fit=0.01, reason=reason, **fields)
