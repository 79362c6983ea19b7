"""`.amat`: text with a sample on each line, inputs first."""

import math
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..arrays.samples import as_samples
from ..dataset import Dataset
from ..formats.text import lines_of
from ..selection import Selection
from ..storage import Pile
from .targets import are_integers, labelled

BABY_AI_WIDTH, BABY_AI_CLASSES = 1031, ["rectangle", "ellipse", "triangle"]
SMALLEST_PICTURE = 8


def read_amat(files: dict[str, Path], choice: Selection) -> Dataset:
    """`#sizes:` gives the widths of inputs and targets. Without it, a square of inputs is followed by a label."""
    inputs, targets, names = {}, {}, None
    for split, file in files.items():
        rows, sizes = _rows(file)
        width = rows.shape[1]
        if not sizes and width == BABY_AI_WIDTH:
            sizes, names = [1024, 1], BABY_AI_CLASSES
        count, answers, *_ = [*sizes, 0] if sizes else (width, 0) if _side(width) else (width - 1, 1)
        if count < 1 or count + answers > width:
            raise InputError(f"{file}: its rows have {width} values, too few for {count} inputs and {answers} targets.")
        shape = (_side(count),) * 2 if _side(count) else (count,)
        inputs[split] = as_samples(rows[:, :count].reshape(-1, *shape), str(file))
        targets[split] = rows[:, count : count + answers]
    if all(map(are_integers, targets.values())) and choice.task != "regression":
        targets = {split: values.astype(np.int64) for split, values in targets.items()}
    return labelled(inputs, targets, str(file), choice.task, names, choice.is_format_1)


def _side(count: int) -> int:
    side = math.isqrt(count)
    return side if side * side == count and side >= SMALLEST_PICTURE else 0


@np.errstate(over="ignore")  # what overflows is refused later, as an infinity
def _rows(file: Path) -> tuple[np.ndarray, list[int]]:
    pile, sizes, promised, width, previous = Pile(), list[int](), None, 0, list[float]()
    for number, line in enumerate(lines_of(file), 1):
        try:
            if line.startswith(("#size:", "#sizes:")):
                values = [int(field) for field in line.partition(":")[2].split()]
                sizes, promised = (values, promised) if line.startswith("#sizes") else (sizes, values[0])
            elif line.strip() and not line.startswith("#"):
                row = np.array(line.split(), np.float32)
                if len(pile) == 1 and width == 2 and previous[1] == len(row) != 2:
                    pile, promised = Pile(), int(previous[0])  # that was a bare header of rows and columns
                if len(pile) and len(row) != width:
                    raise InputError(f"{file}, line {number}: {len(row)} values, but the lines above have {width}.")
                pile.add(row[None])
                width, previous = len(row), row[:2].tolist()
        except (ValueError, IndexError):
            raise InputError(f"{file}, line {number}: expected numbers, separated by spaces.") from None
    if not len(pile) or promised not in (None, len(pile)):
        raise InputError(f"{file} is empty or cut short: it has {len(pile)} rows of {promised or 'some'}.")
    return pile.finish(), sizes
