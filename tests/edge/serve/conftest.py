import pytest

from helpers import LABELS
from servers import serving
from zsl_edge import Encoder


@pytest.fixture(scope="package")
def real_encoder(pretrained):
    with Encoder("pretrained", windows=True) as encoder:
        encoder.warm_up()
        yield encoder


@pytest.fixture(scope="package")
def small_encoder(tiny):
    with Encoder(tiny.folder, windows=True) as encoder:
        encoder.warm_up()
        yield encoder


@pytest.fixture(scope="module")
def real(real_encoder):
    """A client of a server that has the pretrained model and no labels."""
    with serving(real_encoder) as client:
        yield client


@pytest.fixture(scope="module")
def small(small_encoder):
    """A client of a server that has the tiny model and labels."""
    with serving(small_encoder, labels=tuple(LABELS)) as client:
        yield client


@pytest.fixture
def cat(photos):
    return photos / "cat.jpg"
