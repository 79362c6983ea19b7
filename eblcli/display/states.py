"""Pictures of every layer's state for one input, and of the energy of each answer."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.engine.executor import Executor
from eblcli.inference.answers import Inference, finished
from eblcli.model.model import Model
from eblcli.model.summary import parts_of
from eblcli.modules.base import show

from .drawing import as_image, one_line
from .panels import MAX_TILES, WIDTH, Panel, mosaic, signed

MAX_BARS = 20


def state_panels(model: Model, sample: np.ndarray, words: np.ndarray | None) -> Iterator[Panel]:
    """`sample` is an array of one. Variables that are inferred have their best values."""
    inference = Inference(model.build(model.input(sample.dtype)))
    factors = {"energy", *(f"factors.{number}" for number in range(len(model.structure.factors)))}
    kinds = {name: kind for name, kind, *_ in parts_of(model) if name not in factors}
    known = [name for name in kinds if model.structure.reads([name]) <= inference.best.values.keys()]
    outputs = {f"state {name}": inference.best[name] for name in known}
    arrays = {"weights": model.weights, "inputs": sample}
    arrays |= {} if words is None else {"questions": words.astype(np.float32)}
    results = Executor(model.layout, outputs | inference.answers(), 1).run(arrays, np.arange(1))
    if min(sample.shape[2:]) > 1:
        yield "the picture", mosaic(np.asarray(as_image(sample[0], model.net.input.color))[None], side=128)
    for name in known:
        state = results.pop(f"state {name}")[0].reshape((*outputs[f"state {name}"].shape, 1, 1)[:3])
        caption = f"{name} {kinds[name] * (kinds[name] != name)}  {show(state.shape)}"
        caption += f"  from {state.min():.3g} to {state.max():.3g}"
        if state.shape[1] == 1:  # a line of cells for each place
            yield caption, mosaic(signed(state[:, 0].T[None]), side=min(WIDTH, 16 * len(state)))
        else:
            yield caption, mosaic(signed(state[:MAX_TILES]))
    answers = finished(model, results)
    if "scores" in answers:
        yield "the energy of each answer: the least wins", _bars(model.task.classes, answers["scores"][0])
    else:
        yield "the energy", _bars(["energy"], answers["energy"][0])


def _bars(names: list[str], energies: np.ndarray) -> Image.Image:
    shown = np.sort(np.argsort(energies)[:MAX_BARS])
    image, font = Image.new("RGB", (640, 18 * len(shown)), "white"), ImageFont.load_default(13)
    pen, values = ImageDraw.Draw(image), np.nan_to_num(energies[shown].astype(np.float64))
    lengths = 4 + 400 * (values - values.min()) / max(np.ptp(values), 1e-30)
    for row, (number, length) in enumerate(zip(shown, lengths, strict=True)):
        pen.text((0, 18 * row), one_line(names[number], 18), "black", font)
        pen.rectangle((140, 18 * row + 2, 140 + length, 18 * row + 14), "#2e7d32" if length == 4 else "#90a4ae")
        pen.text((146 + length, 18 * row), f"{energies[number]:.4g}", "black", font)
    return image
