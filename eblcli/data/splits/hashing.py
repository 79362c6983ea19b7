"""64-bit hashes of files, texts and samples. Models and built datasets store them, so they must never change."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..storage import pieces


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha1(content, usedforsecurity=False).digest()[:8], "little")


def text_digests(texts: Iterable[str]) -> np.ndarray:
    return np.array([digest(text.encode(errors="replace")) for text in texts], np.uint64)


def file_digest(path: str) -> int:
    try:
        return digest(Path(path).read_bytes())
    except OSError:  # whoever decodes the file reports this
        return digest(Path(path).name.encode(errors="replace"))


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, under which close numbers give unrelated ones."""
    x = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hash of each pair."""
    return scrambled(scrambled(first) + second.astype(np.uint64))


def checksums(samples: np.ndarray) -> np.ndarray:
    """A hash of each sample's bytes: the sum of its words times pseudo-random multipliers."""
    flat = np.ascontiguousarray(samples).reshape(len(samples), -1)
    words = flat.view(np.uint8 if flat[0].nbytes % 4 else np.uint32)
    multipliers = scrambled(np.arange(words.shape[1])) | np.uint64(1)
    return np.concatenate([words[piece] @ multipliers for piece in pieces(words, multipliers.nbytes)])
