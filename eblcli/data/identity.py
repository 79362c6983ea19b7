"""Numbers by which a sample is known again, wherever it stands in the data."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .pictures import Picture


def digest(content: bytes) -> int:
    """64 bits of a hash."""
    return int.from_bytes(hashlib.sha1(content, usedforsecurity=False).digest()[:8], "little")


def file_digest(path: str) -> int:
    try:
        return digest(Path(path).read_bytes())
    except OSError:  # whoever decodes the file reports this
        return digest(Path(path).name.encode(errors="replace"))


def origins_of(pictures: Sequence[Picture], digests: Sequence[int]) -> np.ndarray:
    """`Split.origins` for samples made from these pictures, whose files have these digests."""
    return np.array(digests, np.uint64)
