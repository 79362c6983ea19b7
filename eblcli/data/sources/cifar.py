"""CIFAR's binary batches: records of a label and three planes of 32×32. CIFAR-100 has a coarse label first."""

import re
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..dataset import Dataset
from ..formats.text import names_in
from ..storage import Pile, pieces
from .targets import labelled

BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin")
PIXELS = 3 * 32 * 32


def read_cifar(files: list[Path]) -> Dataset:
    is_hundred = "batch" not in files[0].name
    record = PIXELS + 1 + is_hundred
    piles, labels = dict[str, Pile](), dict[str, list[np.ndarray]]()
    for file in files:
        size = file.stat().st_size
        if not size or size % record:
            raise InputError(f"{file} is damaged or cut short: its {size:,} bytes are not whole records of {record}.")
        records, split = np.memmap(file, np.uint8, "r").reshape(-1, record), "test" if "test" in file.name else "train"
        if split not in piles:
            piles[split], labels[split] = Pile(), []
        for piece in pieces(records):
            piles[split].add(records[piece, -PIXELS:].reshape(-1, 3, 32, 32))
        labels[split].append(np.array(records[:, -PIXELS - 1]))
    meta = files[0].with_name("fine_label_names.txt" if is_hundred else "batches.meta.txt")
    inputs = {split: pile.finish() for split, pile in piles.items()}
    targets = {split: np.concatenate(parts) for split, parts in labels.items()}
    return labelled(inputs, targets, str(files[0].parent), "classification", names_in(meta) if meta.exists() else None)
