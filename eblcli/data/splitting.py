"""Seeded, stratified splits, in which identical pictures stay on one side."""

from dataclasses import replace

import numpy as np

from .dataset import Split, pieces


def checksums(samples: np.ndarray) -> np.ndarray:
    """64 bits for each sample, equal for identical ones: the sum of its words times random multipliers."""
    words = samples.reshape(len(samples), -1).view(np.uint8 if samples[0].nbytes % 4 else np.uint32)
    multipliers = np.random.default_rng(0).integers(0, 1 << 64, words.shape[1], np.uint64)
    return np.concatenate([words[piece] @ multipliers for piece in pieces(words, multipliers.nbytes)])


def hold_out(split: Split, count: int, stratify: bool, random: np.random.Generator) -> tuple[Split, Split]:
    """The samples that stay, and `count` that leave, or as near to that as twins and rare classes allow."""
    # Equal rows of a table are separate observations, but equal pictures are copies.
    is_picture = min(split.inputs.shape[2:]) > 1
    identity = checksums(split.inputs)[split.rows] if is_picture else np.arange(len(split))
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
