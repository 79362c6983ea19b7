"""The result of `ebl eval`."""

from typing import Any

from eblcli.learning.evaluation import Measures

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
WIDEST_MATRIX = 20  # classes; beyond that a terminal gets the commonest mistakes


def record_of(measures: Measures, classes: list[str], topics: list[str]) -> dict[str, Any]:
    record: dict[str, Any] = {"samples": measures.samples, **measures.means}
    if measures.error_by_topic:
        record["error_by_topic"] = {topics[number]: error for number, error in measures.error_by_topic.items()}
    if not measures.answers:
        return record
    confusion = measures.confusion(len(classes))
    counts, right = confusion.sum(1).tolist(), confusion.diagonal().tolist()
    by_class = {name: (n - good) / n if n else None for name, n, good in zip(classes, counts, right, strict=True)}
    return record | {"error_by_class": by_class, "classes": classes, "confusion": confusion.tolist()}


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
    classes, confusion = record["classes"], record["confusion"]
    errors = ["" if error is None else f"{error:.2%}" for error in record["error_by_class"].values()]
    write_table(["class", "samples", "error"], zip(classes, map(sum, confusion), errors, strict=True))
    if len(classes) <= WIDEST_MATRIX:
        rows = ([name, *(count or "·" for count in counts)] for name, counts in zip(classes, confusion, strict=True))
        write_table(["truth \\ answer", *classes], rows)
        return
    mistakes = [
        (n, classes[i], classes[j]) for i, row in enumerate(confusion) for j, n in enumerate(row) if i != j and n
    ]
    commonest = sorted(mistakes, reverse=True)[:WIDEST_MATRIX]
    write_table(["truth", "answer", "times"], ([truth, answer, n] for n, truth, answer in commonest), names=2)
