"""What `/classify` and `/embed` do: from a request to the JSON of its reply."""

import io
import math
from asyncio import Future
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
from fastapi import HTTPException, Request

from zsl_edge import pages
from zsl_edge.api.classifier import Classifier
from zsl_edge.serve import limits
from zsl_edge.serve.body import HOW_TO_UPLOAD, Upload, read_fields
from zsl_edge.serve.classifiers import Classifiers
from zsl_edge.serve.forms import ClassifyForm, EmbedForm, check_count, options_in, parse_form
from zsl_edge.serve.metrics import Metrics
from zsl_edge.serve.queue import Queue, Result, Ticket, Workers
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError, LabelError, ZslError
from zsl_runtime.media.decode import info_of
from zsl_runtime.media.memory import TooManyPixelsError
from zsl_runtime.media.region import parse_regions
from zsl_runtime.pipeline.options import Options, SourceOptions
from zsl_runtime.pipeline.writers import jsonl_writer

_PREVIEW_SIDE = 640
_LONG_REPLY = (
    f"The reply is over the limit of {limits.REPLY_BYTES // 10**6} MB. Ask for fewer rows or labels."
)


@dataclass(frozen=True)
class EmbedResult:
    vector: list[float] | None = None
    error: str | None = None


class Service:
    def __init__(self, classifiers: Classifiers, most_requests: int) -> None:
        self.classifiers, self.queue = classifiers, Queue(most_requests)
        self.metrics, self._workers = Metrics(self.queue), Workers(most_requests)
        self.fault: ZslError | None = None  # the first that only a new process can cure

    async def classify(self, request: Request) -> bytes:
        with self.queue.ticket() as ticket:
            form = parse_form(ClassifyForm, await read_fields(request, ticket))
            if not form.image:
                raise HTTPException(422, f"The request has no `image`. {HOW_TO_UPLOAD}")
            asked = replace(self.classifiers.defaults, **(given := options_in(form)))
            images = len(form.image) * max(1, len(given.get("region", ())))
            texts = self._count_texts(len(given.get("labels", ())), len(given.get("prompts", ())))
            check_count(images, limits.IMAGES, "images times regions")
            check_count(texts, limits.TEXTS, "labels times prompts" if "prompts" in given else "labels")
            parse_regions(asked.region)
            if (previews := bool(getattr(form, "preview", None))) and asked.adapt:
                raise HTTPException(422, "`preview` cannot go with `adapt`.")
            await self._admit(ticket, form.image, images, request)

            def start(build: Callable[[], Result]) -> Future[Result]:
                ticket.take_texts(texts)
                return self._workers.run(build)

            classifier = await self.classifiers.get(asked, start)
            return await self._rows(classifier, form.image, asked, previews, request)

    async def embed(self, request: Request) -> bytes:
        with self.queue.ticket() as ticket:
            form = parse_form(EmbedForm, fields := await read_fields(request, ticket))
            if not fields:
                raise HTTPException(422, f"The request has no `image` or `text`. {HOW_TO_UPLOAD}")
            check_count(len(form.text), limits.TEXTS, "texts")
            ticket.take_texts(len(form.text))
            await self._admit(ticket, form.image, len(form.image), request)
            texts = iter(await self._workers.run(partial(self._embed_texts, form.text)) if form.text else [])
            images = iter(await self._workers.map(self._embed_image, form.image, request))
            results = (next(texts if isinstance(value, str) else images) for _, value in fields)
            return b"[%b]\n" % b",\n".join(results)

    def _count_texts(self, labels: int, prompts: int) -> int:
        """A request's prompts make new texts of the server's labels too."""
        if labels or not (default := self.classifiers.default):
            return labels * max(1, prompts)
        return len(default.labels) * prompts

    async def _admit(self, ticket: Ticket, images: Sequence[Upload], count: int, request: Request) -> None:
        ticket.take("requests", 1)
        ticket.take("images", count)
        await self._workers.map(_check_pixels, [images] if images else [], request)

    async def _rows(
        self, classifier: Classifier, uploads: list[Upload], asked: Options, previews: bool, request: Request
    ) -> bytes:
        size = 0

        def lines_of(images: list[Upload]) -> str:
            nonlocal size
            write = jsonl_writer(lines := io.StringIO())
            preview = _preview(images[0]) if previews else None
            for row in classifier.classify(images, **asked.keywords(SourceOptions)):
                start = lines.tell()
                write(replace(row, snapshot=preview))
                self.metrics.rows.labels(row.status).inc()
                if (size := lines.tell() - start + size) > limits.REPLY_BYTES:
                    raise HTTPException(413, _LONG_REPLY)
            return lines.getvalue()

        runs = [uploads] if asked.adapt else [[image] for image in uploads]
        rows = "".join(await self._workers.map(lines_of, runs, request))
        return b"[%b]\n" % rows.rstrip("\n").replace("\n", ",\n").encode()

    def _embed_image(self, image: Upload) -> bytes:
        (embedding,) = self.classifiers.encoder.embed_images(image)
        vector = None if embedding.vector is None else embedding.vector.tolist()
        return msgspec.json.encode(EmbedResult(vector, embedding.error))

    def _embed_texts(self, texts: Sequence[str]) -> list[bytes]:
        """Halves the list until each text that cannot be encoded stands alone."""
        try:
            vectors = self.classifiers.encoder.embed_texts(texts)
        except LabelError as error:
            if not (half := len(texts) // 2):
                return [msgspec.json.encode(EmbedResult(error=str(error).removeprefix("text 1: ")))]
            return self._embed_texts(texts[:half]) + self._embed_texts(texts[half:])
        return [msgspec.json.encode(EmbedResult(vector.tolist())) for vector in vectors]


def _preview(image: Upload) -> str | None:
    """None if it cannot be read, as its row will say."""
    try:
        size = info_of(content := image.getvalue()).size
        width, height = (max(1, min(side, side * _PREVIEW_SIDE // max(size))) for side in size)
        return pages.thumbnail(content, ImageRecipe(width, height, "bicubic"))
    except ImageError:
        return None


def _check_pixels(images: Sequence[Upload]) -> None:
    """Refuses too many pixels by the images' headers, since a few kilobytes can take minutes to unpack."""
    pixels = 0
    for image in images:
        try:
            pixels += math.prod(info_of(image.getvalue()).size)
        except TooManyPixelsError as error:
            raise HTTPException(413, f"{image.name}: {error}.") from None
        except ImageError:
            continue  # it gets an error row
    if pixels > limits.REQUEST_PIXELS:
        raise HTTPException(
            413, f"The images are over the limit of {limits.REQUEST_PIXELS // 10**6} megapixels in a request."
        )
