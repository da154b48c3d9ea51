"""Autoencoder M-1: decoding with the right description must beat decoding from the code alone."""

from torch import Tensor, nn

from zsl_edge.training.gates._autoencoder import CODE, HIDDEN, AutoencoderGate, cosine, squared_error
from zsl_edge.training.methods import Model

# The source has one constant here, and does not say which of these two it is.
_MARGIN, _MARGIN_WEIGHT = 0.1, 1.0


class Method(AutoencoderGate):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.decode_plainly = nn.Sequential(
            nn.Linear(CODE, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, self.space.size)
        )

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        codes = self.encode(images)
        plain, described = self.decode_plainly(codes), self.decode(codes, self.descriptions[targets])
        shortfall = (_MARGIN + cosine(images, plain) - cosine(images, described)).relu()
        return squared_error(images, plain) + squared_error(images, described) + _MARGIN_WEIGHT * shortfall
