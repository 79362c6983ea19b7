"""A detector's findings, in plain numbers and names."""

from dataclasses import dataclass

from .boxes import Found


@dataclass(frozen=True)
class Detection:
    label: str
    score: float  # from 0 to 1
    box: tuple[float, float, float, float]  # x, y, width, height
    frame: int | None = None  # counted from 0, in a file that holds several pictures


def detections_of(found: Found, classes: list[str], frame: int | None = None) -> list[Detection]:
    columns = found.labels.tolist(), found.scores.tolist(), found.boxes.round(1).tolist()
    return [Detection(classes[label], score, tuple(box), frame) for label, score, box in zip(*columns, strict=True)]
