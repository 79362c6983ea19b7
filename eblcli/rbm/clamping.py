"""What a user gives a sampler: a label, a question, a sound, or a picture of which some part is to stay."""

import numpy as np

from eblcli.data.fields import INPUT, LABEL, QUESTION, ClassField
from eblcli.data.questions import QuestionReader
from eblcli.errors import InputError, suggest
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model

from .sampling import Known


def known_label(model: Model, label: str, count: int) -> Known:
    classes = model.fields.classes
    if not classes:
        raise InputError("The model has no classes.")
    places = model.shapes[LABEL][2]
    names = (label.split() if " " in label else list(label)) if places > 1 else [label]
    if len(names) != places:
        raise InputError(f"The model's labels have {places} places.")
    if unknown := [name for name in names if name not in classes]:
        raise InputError(f"The model has no class '{unknown[0]}'. {suggest(unknown[0], classes)}")
    states = np.arange(len(classes))[:, None, None] == [classes.index(name) for name in names]
    return Known(np.tile(states, (count, 1, 1, 1)))


def known_input(model: Model, samples: np.ndarray, keep: str, count: int) -> Known:
    """Repeats the samples to `count`, and clamps the part `keep`: a half, `all`, or X,Y,WIDTH,HEIGHT."""
    mask = np.zeros(model.net.input.sample_shape, np.float32)
    _, rows, columns = mask.shape
    boxes = {"all": (0, 0, columns, rows), "top": (0, 0, columns, rows // 2), "left": (0, 0, columns // 2, rows)}
    boxes |= {"bottom": (0, rows // 2, columns, rows), "right": (columns // 2, 0, columns, rows)}
    numbers = [int(part) for part in keep.split(",") if part.strip().isdecimal()]
    box = numbers if len(numbers) == 4 == keep.count(",") + 1 else boxes.get(keep.lower(), (0, 0, 0, 0))
    mask[:, box[1] : box[1] + box[3], box[0] : box[0] + box[2]] = 1
    if not mask.any():
        raise InputError(f"--keep takes {', '.join(boxes)}, or X,Y,WIDTH,HEIGHT within {columns}×{rows} pixels.")
    shape = model.shapes[INPUT]
    return Known(samples[np.arange(count) % len(samples)].reshape(count, *shape), mask.reshape(shape))


def known_field(model: Model, name: str, value: np.ndarray, count: int, threads: int) -> dict[str, Known]:
    """Also clamps the class that the field alone suggests. A chain would stay with whichever class it met first."""
    known = {name: Known(value.repeat(count, 0))}
    if model.answer == LABEL and isinstance(model.fields.label, ClassField):
        energies = Predictor(model, threads).all_of("scores", model.blank(INPUT, 1), given={name: value})
        known[LABEL] = known_label(model, model.fields.classes[energies.argmin()], count)
    return known


def known_question(model: Model, text: str, count: int) -> Known:
    words = QuestionReader(model.fields.question).read(text, 1).arrays[QUESTION]
    return Known(np.tile(np.arange(model.shapes[QUESTION][0])[:, None, None] == words, (count, 1, 1, 1)))
