"""The order of an epoch's samples, and the keys of their random draws. Both follow from the seed and the epoch."""

import numpy as np

from eblcli.data.dataset import Split


def epoch_order(split: Split, seed: int, epoch: int, balance: bool) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng([seed, epoch, 0])
    rows = random.permutation(split.rows)
    if balance:
        rows = _classes_in_turn(rows, split.targets[rows], random)
    return rows, random.integers(0, 1 << 32, len(rows), np.uint32)


def _classes_in_turn(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As many samples as there are rows. Each class's list starts again when it runs out."""
    by_class = np.argsort(labels, kind="stable")
    lists = np.split(rows[by_class], np.flatnonzero(np.diff(labels[by_class])) + 1)
    turns = -(-len(rows) // len(lists))
    return np.stack([np.resize(lists[i], turns) for i in random.permutation(len(lists))], 1).ravel()[: len(rows)]
