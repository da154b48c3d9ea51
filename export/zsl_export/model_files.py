"""An encoder's files, from a local folder or the Hugging Face hub. Only what export reads is downloaded."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_export.options import DEFAULT_ENCODER, DEFAULT_REVISION, unsupported
from zsl_runtime.bundle.manifest import BUNDLE, EncoderOrigin
from zsl_runtime.cache.file_content import change_time_ns
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.progress import log


class ModelFiles:
    def __init__(self, encoder: str, revision: str | None = None) -> None:
        self.name = encoder
        self._folder = Path(encoder) if Path(encoder).is_dir() else None
        if Path(encoder).is_file():
            raise unsupported(encoder, "is a single file")
        if not self._folder and encoder.startswith((".", "/", "~")):
            raise ZslError(f"There is no encoder folder {encoder}.")
        if self._folder and (self._folder / BUNDLE.record_name).exists() and not self._find("config.json"):
            raise ZslError(f"{encoder} is a bundle, not an encoder. To classify with it, use `bundle`.")
        self._revision = revision or (DEFAULT_REVISION if encoder == DEFAULT_ENCODER else None)
        config = self.require("config.json")
        if self._folder:
            # Only the folder's name, since bundles are passed on.
            self.origin = EncoderOrigin(self._folder.resolve().name, None)
        else:
            self._revision = config.parent.name  # every later file comes from the same commit
            self.origin = EncoderOrigin(encoder, self._revision)

    @property
    def family(self) -> str:
        if not (family := self.json("config.json").get("model_type")):
            raise self._in_another_format("model_type in its config.json")
        return str(family)

    def fingerprint(self) -> str:
        """Changes whenever the files do."""
        paths = sorted(filter(Path.is_file, self._folder.iterdir())) if self._folder else []
        return str(
            [self.origin, *((path.name, path.stat().st_size, change_time_ns(path.stat())) for path in paths)]
        )

    def require(self, *names: str) -> Path:
        """The first of `names` that can be had. Mirrors and offline caches cannot tell absent from failed."""
        failures = []
        for name in names:
            try:
                if path := self._find(name):
                    return path
            except Exception as error:  # the hub client, its HTTP library and the disk each have their own
                failures.append((name, error))
        if not failures:
            raise self._in_another_format(" or ".join(names))
        name, failure = failures[0]
        cause, advice = _explained(failure)
        raise ZslError(
            f"{self.name} is not a local folder, and its {name} could not be downloaded: {cause}\n"
            f"{advice}, or copy a bundle from another machine and use `bundle`."
        ) from failure

    def json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.require(name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ZslError(f"The encoder {self.name} has a damaged {name}: {error}.") from None

    def preprocessor_config(self) -> dict[str, Any]:
        """transformers 5 saves it inside the processor's config."""
        name = self.require("preprocessor_config.json", "processor_config.json").name
        config = self.json(name)
        return dict(config.get("image_processor", config))

    def pixel_normalisation(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The gain and offset, for each channel, that take values of 0 to 255 to the model's input."""
        processor = self.preprocessor_config()
        rescale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
        mean, deviation = processor.get("image_mean", 0.5), processor.get("image_std", 0.5)
        if not processor.get("do_normalize", True):
            mean, deviation = 0, 1
        deviations = np.broadcast_to(np.array(deviation, np.float64), 3)
        return rescale / deviations, -np.array(mean) / deviations

    def _in_another_format(self, missing: str) -> ZslError:
        if self._folder and any(self._folder.glob("open_clip*")):
            return unsupported(self.name, "is in open_clip's format")
        return unsupported(self.name, f"is a model that has no {missing}")

    def _find(self, name: str) -> Path | None:
        if self._folder:
            return self._folder / name if (self._folder / name).is_file() else None
        import huggingface_hub  # slow, and a folder does not need it
        from huggingface_hub.errors import RemoteEntryNotFoundError

        known = huggingface_hub.try_to_load_from_cache(self.name, name, revision=self._revision)
        if self._revision and known is not None:
            return Path(known) if isinstance(known, str) else None  # else: known not to exist
        if name == "model.safetensors":
            size = " (1.5 GB)" if self.name == DEFAULT_ENCODER else ""
            log.info(f"Downloading {self.name}{size}, once.")
        with suppress(RemoteEntryNotFoundError), _socks_as_socks5():
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=self._revision))
        return None


def _explained(failure: Exception) -> tuple[str, str]:
    """Why a download failed, and what to do. The client words a refusal only by its number."""
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError

    cause = (failure.__cause__ if isinstance(failure, LocalEntryNotFoundError) else None) or failure
    if not isinstance(cause, HfHubHTTPError):
        return cause_of(cause).strip().splitlines()[0], "Check the name and the network"
    status = cause.response.status_code
    answer = f"{cause.response.url.host} answered {status}"
    log_in = "log in with `hf auth login` or HF_TOKEN"
    if isinstance(cause, GatedRepoError):
        return f"{answer}, since the model is gated.", f"Ask for access on its page and {log_in}"
    if status in (401, 404):  # the hub does not tell a private model from one that does not exist
        return (
            f"{answer}: there is no such model, or it is private, or your token is not valid.",
            f"Check the name, {log_in}",
        )
    if status == 429 or status >= 500:
        return f"{answer}: it is busy or down, or has had too many requests from here.", "Try again later"
    return (
        f"{answer}: it refuses this download.",
        "Check that your token, proxy and HF_ENDPOINT allow the model",
    )


@contextmanager
def _socks_as_socks5() -> Iterator[None]:
    """GNOME's settings give `all_proxy=socks://`. The hub's client refuses to start with that."""
    proxies = {
        name: address
        for name, address in os.environ.items()
        if name.lower().endswith("_proxy") and address.startswith("socks://")
    }
    os.environ.update({name: address.replace("socks", "socks5h", 1) for name, address in proxies.items()})
    try:
        yield
    finally:
        os.environ.update(proxies)
