"""Sparse connection tables: arrays of (input map, output map) rows, each of which owns one kernel."""

import numpy as np

MAX_CONNECTIONS = 1 << 21


def lenet5() -> np.ndarray:
    """Returns table 1 of LeCun, Bottou, Bengio and Haffner, 1998: six maps to sixteen."""
    runs = [[(start + step) % 6 for step in range(length)] for length in (3, 4) for start in range(6)]
    sources = [*runs, [0, 1, 3, 4], [1, 2, 4, 5], [2, 3, 5, 0], list(range(6))]
    return np.array([(source, output) for output, group in enumerate(sources) for source in group])


def random(inputs: int, outputs: int, fan_in: int, generator: np.random.Generator, bundle: int = 1) -> np.ndarray:
    """Connects each bundle of outputs to the inputs that are least used so far, with ties drawn at random."""
    uses, rows = np.zeros(inputs), []
    for first in range(0, outputs, bundle):
        chosen = np.sort(np.argsort(uses + generator.random(inputs))[:fan_in])
        uses[chosen] += 1
        rows += [(source, output) for output in range(first, min(first + bundle, outputs)) for source in chosen]
    return np.array(rows)


def problem(table: np.ndarray, inputs: int) -> str | None:
    """Says what is wrong with a table that a user wrote or a file held. The kernels trust the tables that pass."""
    if table.ndim != 2 or table.shape[1] != 2 or table.dtype.kind not in "iu" or not len(table) or table.min() < 0:
        return "a table is a list of [from, to] pairs of map numbers, counted from 0."
    if table[:, 0].max() >= inputs:
        return f"the table reads map {table[:, 0].max()}, but the input has maps 0 to {inputs - 1}."
    pairs, counts = np.unique(table, axis=0, return_counts=True)
    if counts.max() > 1:
        return f"the pair {pairs[counts.argmax()].tolist()} is listed twice. Keep one."
    fed = np.unique(table[:, 1])
    if len(fed) <= fed[-1]:
        gap = np.argmax(fed != np.arange(len(fed)))
        return f"no pair feeds output map {gap}. Number the outputs from 0, with no gaps."
    return None
