"""Seeded, stratified splits, in which identical pictures stay on one side."""

import zlib
from dataclasses import replace

import numpy as np

from .dataset import Split


def checksums(split: Split) -> np.ndarray:
    """64 bits for each sample, equal for identical ones."""
    samples = (split.inputs[row].data for row in split.rows)
    return np.fromiter((zlib.crc32(data) << 32 | zlib.adler32(data) for data in samples), np.uint64, len(split))


def hold_out(split: Split, count: int, stratify: bool, random: np.random.Generator) -> tuple[Split, Split]:
    """The samples that stay, and `count` that leave, or as near to that as twins and rare classes allow."""
    # Equal rows of a table are separate observations, but equal pictures are copies.
    is_picture = min(split.inputs.shape[2:]) > 1
    identity = checksums(split) if is_picture else np.arange(len(split))
    _, first, group_of, sizes = np.unique(identity, return_index=True, return_inverse=True, return_counts=True)
    labels = split.targets[split.rows[first]] if stratify else np.zeros(len(first), int)

    shuffled = np.argsort(first)[random.permutation(len(first))]
    shuffled = shuffled[np.argsort(labels[shuffled], kind="stable")]
    classes = np.split(shuffled, np.flatnonzero(np.diff(labels[shuffled])) + 1)
    leaves = np.zeros(len(first), bool)
    for groups, quota in zip(
        classes, _shares(np.array([sizes[groups].sum() for groups in classes]), count), strict=True
    ):
        for group in groups[:-1]:  # every class keeps something to train on
            if quota == 0:
                break
            if sizes[group] <= quota:
                leaves[group], quota = True, quota - sizes[group]
    return replace(split, rows=split.rows[~leaves[group_of]]), replace(split, rows=split.rows[leaves[group_of]])


def _shares(sizes: np.ndarray, count: int) -> np.ndarray:
    """`count` in proportion to `sizes`, by largest remainders."""
    shares, remainders = np.divmod(sizes * count, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return shares
