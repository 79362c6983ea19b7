"""The arrays that a model measures of its training data before it trains, or takes over from an earlier model."""

import numpy as np

from eblcli.data.arrays.statistics import limits, statistics
from eblcli.data.dataset import Split
from eblcli.data.fields import LABEL, RowField, SoundField, ValuesField
from eblcli.data.names import spread
from eblcli.data.recordings.activity import audible_steps
from eblcli.model.model import LENGTHS, LIMITS, Model
from eblcli.modules.factors import CrossEntropy
from eblcli.modules.value import ranking_factor

MEASURED_SIGNALS = 500


def fixed_arrays(model: Model, train: Split, source: Model | None) -> dict[str, np.ndarray]:
    """Returns the fixed arrays for a stage's untrained `model`, which will take the weights of `source`."""
    arrays = model.store.fixed | _statistics(model, train) | (_inherited(model, source) if source else {})
    is_unscaled = reads_probabilities(model) or ranking_factor(model.structure.factors)  # a score has no units
    if is_unscaled and "output.statistics" in arrays:
        arrays["output.statistics"] = model.store.fixed["output.statistics"]
    if model.answer and model.net.input.normalize == "standard" and isinstance(model.fields.input, RowField):
        arrays[LIMITS] = _limits(model, train, source)
    if model.net.input.any_length:
        arrays[LENGTHS] = _log_lengths(train, model.net.input.rate)
    return arrays


def _log_lengths(train: Split, rate: int | None) -> np.ndarray:
    signals = (train.inputs[row, 0, 0] for row in spread(train.rows.tolist(), MEASURED_SIGNALS))
    unpadded = (signal[~np.isnan(signal)] for signal in signals)
    logs = np.log([min(len(x), audible_steps(x, rate)) if rate else len(x) for x in unpadded])
    return np.array([logs.mean(), logs.std()])


def _statistics(model: Model, train: Split) -> dict[str, np.ndarray]:
    """Returns the means and deviations of the fields that the model standardises."""
    sources = {
        "input": (train.inputs, train.rows),
        "output": (train.targets, train.labelled_rows),
    }
    sources |= {name: (train.arrays[name], train.rows) for name in model.fields.given if name in train.arrays}
    return {
        name: statistics(values, rows, model.store.fixed[name].shape[1])
        for part, (values, rows) in sources.items()
        if (name := f"{part}.statistics") in model.store.fixed and len(rows)
        if not isinstance(model.fields.get(part), SoundField)  # whose silence must stay 0
    }


def _inherited(model: Model, source: Model) -> dict[str, np.ndarray]:
    """Returns the source's tables and statistics, without which its weights would mean nothing."""
    layers, theirs = source.layers, source.store.fixed
    alike = tuple(f"{n}." for n, layer in model.layers.items() if n in layers and layer.plain() == layers[n].plain())
    names = [name for name in model.store.fixed if name.startswith(alike) and name.endswith((".table", ".dilations"))]
    if model.net.input.columns == source.net.input.columns:
        names.append("input.statistics")
    if source.answer == LABEL:
        names.append("output.statistics")
    names += [
        f"{name}.statistics" for name in source.structure.read_by(source.structure.factors) & model.fields.given.keys()
    ]
    mine = model.store.fixed
    taken = {
        name: theirs[name].copy()
        for name in names
        if name in mine and name in theirs and mine[name].shape == theirs[name].shape
    }
    if "output.statistics" in taken:
        label, earlier = (each.fields.require(LABEL, ValuesField) for each in (model, source))
        taken["output.statistics"][0] += label.shift_from(earlier)
    return taken


def _limits(model: Model, train: Split, source: Model | None) -> np.ndarray:
    """Returns the limits of the training rows, widened by those of an earlier model of the same columns."""
    current = limits(train)
    is_alike = source and source.net.input.columns == model.net.input.columns
    earlier = source.store.fixed.get(LIMITS, current) if source and is_alike else current
    if earlier.shape != current.shape:
        return current
    return np.stack([np.minimum(current[0], earlier[0]), np.maximum(current[1], earlier[1])])


def reads_probabilities(model: Model) -> bool:
    """Says whether the net takes its targets for probabilities, by a cross-entropy."""
    return any(isinstance(factor, CrossEntropy) and LABEL in factor.variables for factor in model.structure.factors)
