"""Pictures of every layer's state for one input, and of the energy of each answer."""

from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.fields import INPUT, PictureField
from eblcli.engine.executor import Executor
from eblcli.inference.answers import Inference, finished
from eblcli.model.model import Model
from eblcli.model.summary import parts_of
from eblcli.modules.base import show

from . import charts
from .content import BarChart
from .drawing import as_image
from .panels import MAX_TILES, WIDTH, Panel, mosaic, signed

MAX_BARS = 20


def state_panels(model: Model, fields: Arrays) -> Iterator[Panel]:
    """Yields a panel for each state, given a batch of one sample. Inferred variables have their best values."""
    sample = fields[INPUT]
    inference = Inference(model.build(model.input(sample.dtype)))
    factors = {"energy", *(f"factors.{number}" for number in range(len(model.structure.factors)))}
    kinds, levels = dict[str, str](), {name: layer.levels for name, layer in model.layers.items()}
    for name, kind, *_ in (part for part in parts_of(model) if part[0] not in factors):
        kinds |= {f"{name}.{level}": kind for level in levels.get(name, ())} or {name: kind}
    known = [name for name in kinds if model.structure.reads([name]) <= inference.best.values.keys()]
    outputs = {f"state {name}": inference.best[name] for name in known}
    arrays = {"weights": model.weights, **model.fed(fields)}
    results = Executor(model.layout, outputs | inference.answers(), 1).run(arrays, np.arange(1))
    if isinstance(model.fields.input, PictureField):
        yield "the picture", mosaic(np.asarray(as_image(sample[0], model.net.input.color))[None], side=128)
    for name in known:
        state = results.pop(f"state {name}")[0].reshape((*outputs[f"state {name}"].shape, 1, 1)[:3])
        title = name if kinds[name] == name else f"{name} {kinds[name]}"
        caption = f"{title}  {show(state.shape)}  from {state.min():.3g} to {state.max():.3g}"
        if state.shape[1] == 1:  # a line of cells for each place
            yield caption, mosaic(signed(state[:, 0].T[None]), side=min(WIDTH, 16 * len(state)))
        else:
            yield caption, mosaic(signed(state[:MAX_TILES]))
    answers = finished(model, results)
    if "scores" in answers:
        yield "the energy of each answer", charts.to_image(_energy_bars(model.fields.classes, answers["scores"][0]))
    else:
        yield "the energy", charts.to_image(BarChart("", ["energy"], answers["energy"][0].tolist()))


def _energy_bars(classes: list[str], energies: np.ndarray) -> BarChart:
    """Returns the answers of lowest energy, the best first. Only differences matter, so bars start just below it."""
    shown = np.argsort(energies, kind="stable")[:MAX_BARS]
    values = energies[shown]
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    base = float(finite.min() - 0.03 * (np.ptp(finite) or 1))
    return BarChart("The lowest wins", [classes[index] for index in shown], values.tolist(), base, highlighted=0)
