"""What a model takes from the training samples themselves, and not from gradients."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT, LABEL
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor
from eblcli.inference.answers import VALUES_AT_ONCE, Predictor, Results
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import Model
from eblcli.modules.base import Factor
from eblcli.modules.energies import Rbf
from eblcli.modules.factors import CrossEntropy

from ..objectives.feed import Feed
from ..objectives.observed import Observed

MAX_SAMPLES = 3000
ROUNDING = 1e-4
CANDIDATES = 30  # for each prototype


def place_prototypes(model: Model, factor: Factor, split: Split, threads: int) -> None:
    """Starts a latent variable's prototypes on distant samples, as k-means++ does. Random ones would never win."""
    structure = model.structure
    nodes = [name for name in factor.variables if name not in structure.latent]
    if not isinstance(factor, Rbf) or len(nodes) != 1 or structure.reads(nodes) != {INPUT}:
        return
    random, prototypes = model.store.random(factor.key), model.parameters[f"{factor.key}.prototypes"]
    rows = random.permutation(split.rows)[: max(MAX_SAMPLES, 10 * len(prototypes))]
    points = Predictor(model, threads, nodes[0], alone=True).all_of("output", split.inputs, rows).astype(np.float64)
    points = points.reshape(len(rows), prototypes.shape[1], -1).swapaxes(1, 2).reshape(-1, prototypes.shape[1])
    squares, nearest = np.square(points).sum(1), np.full(len(points), 1e60)
    for prototype in prototypes:
        tried = random.choice(len(points), CANDIDATES, p=nearest / nearest.sum())
        distances = np.minimum(nearest, squares[tried, None] + squares - 2 * points[tried] @ points.T).clip(1e-30)
        best = distances.sum(1).argmin()
        prototype[:], nearest = points[tried[best]], distances[best]


def require_probabilities(model: Model, split: Split, threads: int) -> None:
    """Refuses a cross-entropy's target outside 0 to 1, with which training would only make the logits grow."""
    structure = model.structure
    for factor in (factor for factor in structure.factors if isinstance(factor, CrossEntropy)):
        logits, target = factor.variables
        if logits in model.sites or target in model.sites:
            continue
        if logits in (INPUT, LABEL):
            raise factor.error(f"the logits come first, and then their target. Write: between: [{target}, {logits}].")
        builder = Observed(model, split.inputs.dtype).whole
        if structure.reads([target]) - builder.values.keys():
            continue
        for results in _values(model, split, split.rows, {"target": builder[target]}, threads):
            low, high = results["target"].min(), results["target"].max()
            if not -ROUNDING <= low <= high <= 1 + ROUNDING:
                raise factor.error(
                    f"its target '{target}' must lie from 0 to 1, and has values from {low:.3g} to {high:.3g}. "
                    "Scale the data, without input.normalize, or use euclidean."
                )


def start_weights(model: Model, split: Split, threads: int) -> None:
    """Lets each layer and factor check the training samples, and start its weights from them."""
    samples, structure = _Samples(model, split, threads), model.structure
    for node in structure.order:
        for index, layer in enumerate(structure.nodes[node].layers):
            if layer.is_fixed:
                if not structure.reads([node]) <= {INPUT, *model.fields.given}:
                    raise layer.error("this layer must follow from the data's inputs alone.")
                layer.start_from(samples, f"{node}.{index}", samples.graph.states(node)[index])
    for factor in model.structure.factors:
        factor.start_from(samples)


class _Samples:
    """The `TrainingSamples` of a split: its labelled rows if the model answers, and otherwise all."""

    def __init__(self, model: Model, split: Split, threads: int) -> None:
        self._model, self._split, self._threads = model, split, threads
        self.parameters = model.parameters

    @cached_property
    def graph(self) -> GraphBuilder:
        return Observed(self._model, self._split.inputs.dtype).whole

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._split.labelled_rows if self._model.answer else self._split.rows

    def __len__(self) -> int:
        return len(self._rows)

    def values(self, outputs: dict[str, Tensor], count: int | None = None) -> Iterator[Results]:
        rows = self._rows[:: -(-len(self) // count)] if count else self._rows
        return _values(self._model, self._split, rows, outputs, self._threads)


def _values(
    model: Model, split: Split, rows: np.ndarray, outputs: dict[str, Tensor], threads: int
) -> Iterator[Results]:
    """Yields the outputs for these rows, a bounded number of values at a time."""
    executor = Executor(model.layout, outputs, threads)
    at_once = 1 + VALUES_AT_ONCE // max(tensor.size for tensor in outputs.values())
    for _, results in Feed(model, split).outputs(executor, rows, at_once):
        yield results
