"""`--fast`: a quick draft of a vector stands only where the exact one would get the same answer."""

from dataclasses import dataclass
from typing import Protocol

from zsl_runtime.encoders.embedded import Embedded


class DraftCheck(Protocol):
    def for_image(self, image: Embedded) -> "DraftCheck":
        """It does not read the vector. It may have to embed examples, so the encoder's threads never ask."""

    def is_sure(self, draft: Embedded) -> bool:
        """Whether the answer is far from any other."""


@dataclass(frozen=True)
class Drafting:
    check: DraftCheck
    encoder_digest: str  # keeps drafts apart from exact vectors in the cache
