"""The model, apart from any labels."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from zsl_edge.api.bundles import choose_bundle, describe_bundle, open_embedder
from zsl_edge.api.searching import SearchRequest
from zsl_export.cached_encoders import with_windows
from zsl_runtime.backends.devices import AUTO, CPU, Device
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import BundleError, ZslError
from zsl_runtime.core.forks import in_one_process
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.encoders.text import TextEncoder, TextModel, shared_model
from zsl_runtime.media.items import Failure
from zsl_runtime.media.region import GivenRegions
from zsl_runtime.media.sources import Finder, Source, each_source
from zsl_runtime.media.video.addresses import is_camera
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.options import Options, RunOptions, SourceOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import embed_sources
from zsl_runtime.pipeline.search import DEFAULT_TOP


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedding:
    """One photo or frame: a float32 `vector` of unit length, or else an `error`."""

    source: str | None
    time: float | None
    captured: str | None
    vector: Floats | None = None
    error: str | None = None
    taken: str | None = None
    region: str | None = None
    box: UnitBox | None = None


class Encoder:
    """Turns pictures and text into vectors. Any number of classifiers and threads can share one.

    Args:
        bundle: a folder that `zsl-edge export` wrote, or "pretrained". By default ./zsl-model if it
            exists, else the pretrained model, which is downloaded (1.5 GB) and converted on first use.
        encoder: another pretrained SigLIP, as a Hugging Face id or a folder, in place of `bundle`.
        device: "auto", "cpu", "cuda" or "tensorrt"; for a second GPU, as in "cuda:1".
        fast: classifiers label from a quicker draft, and run only the close calls exactly. A bundle that
            was exported with it is always fast. `embed_images` and `search` stay exact.
        cache: keep the vectors of photos and video files on disk, by content, and reuse them.
        preload: if false, a CPU's image encoder is not loaded or checked until the cache lacks an image.
        windows: also encode each part of a picture, as tags and searches need. Without it they still work,
            but load the image encoder a second time.

    Raises:
        ZslError: the bundle, the device or the installation cannot be used.
    """

    description: str  # one line: bundle, device, precision and training
    device: str  # the one in use, such as "cpu" or "tensorrt:0"

    def __init__(
        self,
        bundle: str | os.PathLike[str] | None = None,
        *,
        encoder: str | os.PathLike[str] | None = None,
        device: str = AUTO,
        fast: bool = False,
        cache: bool = True,
        preload: bool = True,
        windows: bool = False,
    ) -> None:
        choice = choose_bundle(bundle, encoder)
        self._open = partial(open_embedder, choice, Device.parse(device), fast, cache)
        embedder = self._open(windows)
        image_recipe(embedder.bundle)
        if preload:
            embedder.batcher.encoder()
        checked = embedder.batcher.loaded.checked if embedder.batcher.loaded else None
        self.description = describe_bundle(choice, embedder.bundle, checked)
        self.device = str(checked.device) if checked else CPU
        self._embedders = {False: embedder} | ({True: embedder} if windows else {})  # by need for windows
        self._text_model: TextModel | None = None

    def embed_images(
        self,
        sources: Source | Iterable[Source],
        *,
        fps: float = Options.fps,
        reuse: bool = True,
        region: GivenRegions | None = None,
        duration: float | None = None,
        insecure: bool = False,
        stop: threading.Event | None = None,
    ) -> Generator[Embedding, None, None]:
        """Yield one `Embedding` for each photo or frame, lazily and in order.

        The sources and options are those of `Classifier.classify`. A bad image is not an exception.
        """
        options = SourceOptions.pick(locals()).opened(stop=stop)
        return _embeddings(embed_given(self, sources, Finder(videos=True), options, Stats()))

    def embed_texts(self, texts: str | Iterable[str]) -> Floats:
        """(texts, dimensions), float32 and of unit length, in the pictures' space. No prompt is added."""
        bundle = embedder_of(self).bundle
        if bundle.manifest.text is None:
            raise BundleError(
                f"The bundle {bundle.folder} has no text encoder: its labels are baked in, or its encoder "
                'reads only pictures. Use bundle="pretrained", or export it without labels.'
            )
        return TextEncoder(bundle, bundle.manifest.text).encode_texts(
            [texts] if isinstance(texts, str) else texts
        )

    def warm_up(self) -> None:
        """For a server: load now, and keep, the text model and the image encoder's copy for single images."""
        embedder_of(self).batcher.load_for_single_images()
        bundle = embedder_of(self).bundle
        if bundle.manifest.text:
            self._text_model = shared_model(bundle, bundle.manifest.text)

    def search(
        self,
        sources: Source | Iterable[Source],
        *,
        text: str | None = None,
        like: Source | None = None,
        top: int = DEFAULT_TOP,
        threshold: float | None = None,
        fps: float = Options.fps,
        whole_picture: bool = False,
    ) -> list[Row]:
        """The `top` hits for a `text`, or for a photo that they are `like`, best first. Error rows follow.

        The sources are those of `Classifier.classify`, without cameras. A run of near-identical frames is one
        hit, from `time` to `end`.

        Args:
            threshold: a hit whose `fit` is below this is unknown. By default the bundle's, else 0.5.
            fps: frames to look at for each second of a video; 0 is every frame.
            whole_picture: do not look for small things, so that what `classify` has cached is enough.
        """
        request = SearchRequest(text, like, top, threshold, fps, whole_picture)
        return request.run(
            embedder_of(self, not whole_picture), each_source(sources), Finder(videos=True), Stats()
        ).rows

    def close(self) -> None:
        """Free the model, once the runs that are under way have ended."""
        self._embedders, self._text_model = {}, None

    def __enter__(self) -> "Encoder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def embedder_of(encoder: Encoder, windows: bool = False) -> Embedder:
    """The runtime's `Embedder` behind an encoder. With `windows`, one that also embeds windows."""
    embedders, open_again = encoder._embedders, encoder._open  # noqa: SLF001
    if not embedders:
        raise ZslError("This encoder is closed.")
    if windows not in embedders:
        has_windows = with_windows(embedders[False].bundle).gives_windows
        embedders.setdefault(True, open_again(True) if has_windows else embedders[False])
    return embedders[windows]


def embed_given(
    encoder: Encoder, sources: Source | Iterable[Source], finder: Finder, options: RunOptions, stats: Stats
) -> Generator[Batch, None, None]:
    """Tells cameras from the other sources. Checks its arguments at once, and does the rest lazily."""
    embedder = embedder_of(encoder, options.windows)
    listed = each_source(sources)
    cameras: list[str] = []

    def files(listed: Iterable[Source]) -> Iterator[Source]:
        for source in listed:
            if not (isinstance(source, str | os.PathLike) and is_camera(os.fsdecode(source))):
                yield source
            else:
                options.check_for_cameras()
                cameras.append(os.fsdecode(source))

    found = list(files(listed)) if options.adapt and isinstance(listed, Sequence) else files(iter(listed))
    return in_one_process(embed_sources(embedder, finder.find(found), cameras, options, stats))


def _embeddings(batches: Generator[Batch, None, None]) -> Generator[Embedding, None, None]:
    with closing(batches):
        for item in (item for batch in batches for item in batch):
            if isinstance(item, Part):
                yield Embedding(**vars(item.origin), vector=item.vector.copy())
            elif isinstance(item, Failure):
                yield Embedding(**vars(item.origin), error=item.cause)
