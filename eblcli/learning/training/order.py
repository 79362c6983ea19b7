"""The order of an epoch's samples, and the keys of their random draws. Both follow from the seed and the epoch."""

import numpy as np

from eblcli.data.dataset import Split


def epoch_order(
    split: Split, seed: int, epoch: int, balance: bool, labelled_share: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns an epoch's rows and keys. Scarce labelled rows recur evenly, in place of some of the others."""
    random = np.random.default_rng([seed, epoch, 0])
    rows = random.permutation(split.rows)
    has_label = split.is_labelled(rows)
    if 0 < has_label.mean() < labelled_share:
        labelled, others = rows[has_label], rows[~has_label]
        has_label = np.diff(np.ceil(np.arange(len(rows) + 1) * labelled_share)) > 0
        rounds = [random.permutation(labelled) for _ in range(-(-has_label.sum() // len(labelled)))]
        rows[has_label], rows[~has_label] = np.concatenate(rounds)[: has_label.sum()], others[: (~has_label).sum()]
    if balance and has_label.any():
        rows[has_label] = _classes_in_turn(rows[has_label], split.targets[rows[has_label]], random)
    return rows, random.integers(0, 1 << 32, len(rows), np.uint32)


def _classes_in_turn(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns as many rows as it gets, taking the classes in turn. A class starts again when it runs out."""
    by_class = np.argsort(labels, kind="stable")
    lists = np.split(rows[by_class], np.flatnonzero(np.diff(labels[by_class])) + 1)
    turns = -(-len(rows) // len(lists))
    return np.stack([np.resize(lists[i], turns) for i in random.permutation(len(lists))], 1).ravel()[: len(rows)]
