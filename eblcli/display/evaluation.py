"""The result of `ebl eval`."""

from collections import Counter
from typing import Any

from eblcli.learning.measuring.evaluation import Measures

from .output import write_table

SHARES = ("error", "symbol_error", "sparsity")
METHODS = {"exact": "exact, in nats", "ais": "in nats, estimated by AIS, which tends to flatter"}
MEANINGS = {  # of an RBM's measures
    "loss": "mean-field reconstruction, in nats",
    "free_energy": "says nothing alone",
    "free_energy_gap": "above the training data's; it grows with overfitting",
    "reconstruction_error": "squared, for each unit; it is low also when chains mix badly",
    "pseudo_likelihood": "a proxy, from each unit given all others",
    "redundancy": "root mean square correlation of hidden units",
    "reverse_log_likelihood": "by reverse AIS, which tends to be too low",
    "last_frame_error": "of repeating the last frame",
}
MAX_MATRIX_CLASSES = 300  # beyond that, JSON gets only the cells that are not zero
WIDEST_MATRIX = 20  # classes; beyond that a terminal gets the commonest mistakes


def record_of(measures: Measures, classes: list[str], topics: list[str]) -> dict[str, Any]:
    record: dict[str, Any] = {"samples": measures.samples, **measures.means}
    if measures.error_by_topic:
        record["error_by_topic"] = {topics[number]: error for number, error in measures.error_by_topic.items()}
    if not measures.answers:
        return record
    counts, wrong = Counter[int](), Counter[int]()
    for (truth, answer), count in measures.answers.items():
        counts[truth] += count
        wrong[truth] += count if answer != truth else 0
    by_class = {name: wrong[k] / counts[k] if counts[k] else None for k, name in enumerate(classes)}
    record |= {"error_by_class": by_class, "classes": classes}
    if len(classes) <= MAX_MATRIX_CLASSES:
        return record | {"confusion": measures.confusion(len(classes)).tolist()}
    cells = sorted(measures.answers.items())
    return record | {"confusion_cells": [[truth, answer, count] for (truth, answer), count in cells]}


def _meaning(key: str, record: dict[str, Any]) -> str:
    return METHODS[record["method"]] if key == "log_likelihood" else MEANINGS.get(key, "") * ("free_energy" in record)


def show_tables(record: dict[str, Any]) -> None:
    means = [
        (key.replace("_", " "), f"{value:.2%}" if key in SHARES else f"{value:.6g}", _meaning(key, record))
        for key, value in record.items()
        if isinstance(value, float)
    ]
    means += [(f"error on {topic}", f"{error:.2%}", "") for topic, error in record.get("error_by_topic", {}).items()]
    write_table([record["model"], f"{record['samples']:,} {record['split']} samples", ""], means, names=3)
    if "error" not in record:
        return
    classes, cells, counts = record["classes"], _cells(record), Counter[int]()
    for truth, _, count in cells:
        counts[truth] += count
    errors = list(record["error_by_class"].values())
    shown = range(len(classes)) if len(classes) <= MAX_MATRIX_CLASSES else _worst_classes(errors)
    rows = ([classes[k], counts[k], "" if errors[k] is None else f"{errors[k]:.2%}"] for k in shown)
    write_table(["class", "samples", "error"], rows, None if len(shown) == len(classes) else "The worst classes")
    if len(classes) <= WIDEST_MATRIX:
        matrix = zip(classes, record["confusion"], strict=True)
        write_table(["truth \\ answer", *classes], ([name, *(n or "·" for n in row)] for name, row in matrix))
        return
    mistakes = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])[:WIDEST_MATRIX]
    write_table(["truth", "answer", "times"], ([classes[i], classes[j], n] for i, j, n in mistakes), names=2)


def _cells(record: dict[str, Any]) -> list[list[int]]:
    """The truth, the answer and the count of each cell of the confusion matrix that is not zero."""
    if "confusion_cells" in record:
        return record["confusion_cells"]
    return [[i, j, n] for i, row in enumerate(record["confusion"]) for j, n in enumerate(row) if n]


def _worst_classes(errors: list[float | None]) -> list[int]:
    return sorted(range(len(errors)), key=lambda k: -(errors[k] or 0))[:WIDEST_MATRIX]
