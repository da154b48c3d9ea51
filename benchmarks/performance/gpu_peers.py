"""PyTorch in fp16, from files to rows: as it is usually written, and tuned."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from zsl_runtime.core.parallel import allowed_cores, map_in_order

SIDE = 224
Batches = Callable[[], Iterable[torch.Tensor]]  # of (batch, 3, side, side), from 0 to 255, on the device


class Photos:
    """A data set for PyTorch's loader. With `reduces`, libjpeg decodes a large photo at a smaller size."""

    def __init__(self, paths: list[str], reduces: bool) -> None:
        self.paths, self.reduces = paths, reduces

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        image = Image.open(self.paths[index])
        if self.reduces:
            image.draft("RGB", (SIDE, SIDE))
        return np.array(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def from_loader(paths: list[str], size: int, device: str, reduces: bool = False) -> Batches:
    """With a decoding process for each core, kept between rounds, and pinned memory."""
    loader = torch.utils.data.DataLoader(
        Photos(paths, reduces),
        size,
        num_workers=allowed_cores(),
        pin_memory=device == "cuda",
        persistent_workers=True,
    )
    return lambda: (batch.to(device, non_blocking=True).permute(0, 3, 1, 2) for batch in loader)


def decoded_on_the_card(paths: list[str], size: int) -> Batches:
    from nvidia import nvimgcodec

    decoder = nvimgcodec.Decoder()

    def resized(image: object) -> torch.Tensor:
        pixels = torch.as_tensor(image, device="cuda").permute(2, 0, 1)[None].half()
        return torch.nn.functional.interpolate(pixels, (SIDE, SIDE), mode="bilinear", antialias=True)

    def batches() -> Iterator[torch.Tensor]:
        groups = (paths[start : start + size] for start in range(0, len(paths), size))
        for images in map_in_order(decoder.read, groups, threads=1):  # the next while this one is encoded
            yield torch.cat(list(map(resized, images)))
            torch.cuda.current_stream().synchronize()  # before the decoder's memory is freed

    return batches


class Tower:
    def __init__(self, encoder: Path, device: str, dtype: torch.dtype, compiled: bool = False) -> None:
        model = AutoModel.from_pretrained(encoder, dtype=dtype).vision_model.to(device).eval()
        self._width, self._device, self._dtype = model.config.hidden_size, device, dtype
        self._model = torch.compile(model, mode="max-autotune-no-cudagraphs") if compiled else model

    @torch.inference_mode()
    def vectors(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self._model(pixel_values=pixels.to(self._dtype) / 127.5 - 1)
        return torch.nn.functional.normalize(output.pooler_output.float())

    def to_rows(self, batches: Batches, paths: list[str], labels: list[str]) -> Callable[[], None]:
        names = torch.randn(len(labels), self._width, device=self._device)

        def run() -> None:
            best = [(self.vectors(batch) @ names.T).softmax(dim=1).max(dim=1) for batch in batches()]
            scores, places = (torch.cat(own).tolist() for own in zip(*best, strict=True))
            io.StringIO().writelines(
                json.dumps({"source": path, "label": labels[place], "score": score})
                for path, score, place in zip(paths, scores, places, strict=True)
            )

        return run
