"""Infers the answer and the latent variables from the input alone."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.fields import INPUT, LABEL, ValuesField
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import NO_ARRAYS, Executor
from eblcli.engine.graph import Tensor, reshape
from eblcli.errors import InputError
from eblcli.model.builder import EnergyTable, GraphBuilder
from eblcli.model.model import Model
from eblcli.model.net import PARTNER
from eblcli.model.structure import without
from eblcli.modules.base import Factor
from eblcli.modules.energies import Euclidean, Likelihood
from eblcli.modules.factors import L1, CrossEntropy
from eblcli.modules.value import Ranking

from . import neighbours
from .answer_energies import cost_of_presence, presence_energies
from .elimination import eliminated, joined, total
from .energy_function import EnergyFunction, minimum_energy, stacked
from .real.landscape import Landscape
from .real.queries import lowest
from .real.variable import real_variable

VALUES_AT_ONCE = 1 << 22
COMPARISONS, SCORERS = (Euclidean, L1, CrossEntropy), (Likelihood, Ranking)  # only the latter add to an answer's energy
Results = dict[str, np.ndarray]


class Inference:
    """The tensors of a model's answers. Factors that read the partner are left to `neighbours`."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._model, structure = builder, builder.model, builder.model.structure
        self._factors = [factor for factor in structure.factors if PARTNER not in structure.read_by([factor])]
        self._of_set = structure.tied_to(LABEL, self._factors) if self._model.fields.has_class_set else []
        self._regression = [] if self._of_set else self._plain_regression()
        self._energy = EnergyFunction(builder, without(self._factors, self._regression + self._of_set))
        self._label = self._energy.sites.get(LABEL, [])

    def _plain_regression(self) -> list[Factor]:
        """Returns the one factor that reads a real label, if it compares that with a node, which then answers."""
        structure = self._model.structure
        readers = [factor for factor in self._factors if LABEL in structure.read_by([factor])]
        if LABEL in self._model.sites or len(readers) != 1 or not isinstance(readers[0], COMPARISONS + SCORERS):
            return []
        others = [name for name in readers[0].variables if name != LABEL]
        rest = structure.read_by(without(self._factors, readers))
        is_plain = len(others) == 1 and structure.reads(others) <= {*self._builder.values, *rest}
        return readers if is_plain and len(readers[0].variables) == 2 else []

    @cached_property
    def _presence(self) -> Tensor:
        return presence_energies(self._builder, self._of_set)

    @cached_property
    def _over_label(self) -> list[EnergyTable]:
        return self._energy.without_latent(self._energy.tables)

    @cached_property
    def best(self) -> GraphBuilder:
        """Returns the graph with each variable at its best value. A marginalised discrete one holds probabilities."""
        probes = {site: ops.fixed(np.zeros(site.states)) for chain in self._energy.sites.values() for site in chain}
        tables = [*self._energy.tables, *(EnergyTable((site,), probe) for site, probe in probes.items())]
        energy = total(eliminated(self._energy.without_latent(tables), self._label))
        shares = derivatives(energy, ops.fixed(1), probes.values())
        values = {name: stacked([shares[probes[s]] for s in chain]) for name, chain in self._energy.sites.items()}
        builder = self._energy.minimized(self._builder.given(values))
        for factor in self._regression:
            (node,) = set(factor.variables) - {LABEL}
            answer = factor.rebuilt(builder.scope(factor), builder[node])
            assert answer
            builder = builder.given({LABEL: reshape(answer, self._model.shapes[LABEL])})
        if self._of_set:
            costs = cost_of_presence(self._presence)
            builder = builder.given({LABEL: ops.above(ops.fixed(np.zeros(costs.shape)), costs)})
        return builder

    def answers(self) -> dict[str, Tensor]:
        """Returns `energy`, and also the classes' `scores`, or a `string` with its `free_energy`, or an `output`.

        In a set of classes, a score is the energy of the class being present, less that of its being absent.
        """
        model, results = self._model, {"energy": total(eliminated(self._over_label, self._label))}
        if self._of_set:
            energy = ops.add(results["energy"], ops.total(ops.min_over(self._presence)))
            return {"energy": energy, "scores": cost_of_presence(self._presence)}
        if len(self._label) == 1:
            return results | {"scores": joined(self._over_label, self._label).energies}
        if self._label:
            free_energy = total(eliminated(self._over_label, self._label, model.beta))
            return results | {"string": self.best[LABEL], "free_energy": free_energy}
        if scorers := [factor for factor in self._regression if isinstance(factor, SCORERS)]:
            results["energy"] = ops.add(results["energy"], minimum_energy(self.best, scorers))
        if model.answer == PARTNER:
            results["embedding"] = self.value(neighbours.comparison(model)[1])
        return results | {"output": self.value(default_output(model))}

    def value(self, name: str) -> Tensor:
        structure = self._model.structure
        structure.require_typed(name)
        if missing := structure.reads([name]) - self.best.values.keys():
            raise InputError(f"'{name}' needs '{min(missing)}', which the model's factors do not infer from an input.")
        is_target = name == LABEL and isinstance(self._model.fields.label, ValuesField)
        return self._model.standardized(self.best[name], "output", undo=True) if is_target else self.best[name]

    def rebuilt(self) -> Tensor | None:
        """Returns the input's reconstruction by the first factor that implies one, if any does."""
        for factor in (factor for factor in self._factors if INPUT in factor.variables):
            for name in set(factor.variables) - {INPUT, LABEL}:
                rebuilt = factor.rebuilt(self._builder.scope(factor), self.best[name])
                if rebuilt and rebuilt.size == self.best[INPUT].size:
                    return rebuilt
        return None


def default_output(model: Model) -> str:
    structure = model.structure
    if model.answer == LABEL:
        return LABEL
    read = structure.read_by(structure.factors)
    embedding = [neighbours.comparison(model)[1]] if model.answer == PARTNER else []
    nodes = [name for name in structure.nodes if structure.reads([name]) <= read]
    return model.net.output or next(iter([*embedding, *(n for n in structure.latent if n in read), *nodes]), INPUT)


def finished(model: Model, results: Results, node: str | None = None) -> Results:
    """Turns the raw results of `Inference.answers` into a flat row for each sample, with states as their numbers."""
    name = node or default_output(model)
    latent, results = model.structure.latent.get(name), dict(results)
    is_choice = name in model.sites and not (latent and latent.marginalize)
    for key, values in results.items():
        is_states = key == "string" or (key == "output" and is_choice)
        results[key] = (values.argmax(1) if is_states else values).reshape(len(values), -1)
    if "embedding" in results:
        results["scores"] = neighbours.class_energies(model, results.pop("embedding")) + results["energy"]
        results["energy"] = results["scores"].min(1, keepdims=True)
    return results


class Predictor:
    """Runs `Inference.answers`. A `node` becomes the output; wanted `alone`, only what it needs is computed."""

    def __init__(self, model: Model, threads: int, node: str | None = None, alone: bool = False) -> None:
        self.model, self._threads, self.node, self._alone = model, threads, node, alone
        self._executors: dict[tuple[np.dtype, int], Executor] = {}
        model.structure.require_typed(node or INPUT)
        self._is_searched = real_variable(model) == LABEL and (not node or LABEL in model.structure.reads([node]))
        if self._is_searched and node not in (None, LABEL):
            raise InputError(f"'{node}' depends on the answer. Name a node that follows from the input alone.")
        self._widest = max(tensor.size for tensor in (model.input(), *self._outputs(model, model.input()).values()))

    def _outputs(self, model: Model, x: Tensor) -> dict[str, Tensor]:
        inference = Inference(model.build(x))
        outputs = {} if self._alone else inference.answers()
        return outputs | ({"output": inference.value(self.node)} if self.node else {})

    def predict(self, inputs: np.ndarray, rows: np.ndarray, given: Arrays = NO_ARRAYS) -> Results:
        """Answers some rows of inputs that are fitted to the model. `given` has the arrays of its other fields."""
        model = self.model
        assert inputs[0].size == model.input().size or model.net.input.any_length
        assert 0 <= rows.min() <= rows.max() < len(inputs)
        fields = {INPUT: inputs} | {name: given[name] for name in model.fields.given if name in given}
        if model.fields.given:  # feeding converts their arrays, so only the wanted rows are fed
            fields, rows = {name: array[rows] for name, array in fields.items()}, np.arange(len(rows))
        results = self._searched(fields, rows) if self._is_searched else self._computed(fields, rows)
        label, is_label = model.fields.label, (self.node or default_output(model)) == LABEL
        if isinstance(label, ValuesField) and is_label and "output" in results:
            results["output"] = label.restored(results["output"])
        return results

    def _computed(self, fields: Arrays, rows: np.ndarray) -> Results:
        model, dtype = self.model, fields[INPUT].dtype
        key = dtype, fields[INPUT].shape[-1] if model.net.input.any_length else 0
        if key not in self._executors:
            fitting = model.lengthened(key[1])
            self._executors[key] = Executor(model.layout, self._outputs(fitting, fitting.input(dtype)), self._threads)
        arrays = {"weights": model.weights, **model.fed(fields)}
        return finished(model, self._executors[key].run(arrays, rows), self.node)

    @cached_property
    def landscape(self) -> Landscape:
        """The energy over the model's real variable, if it has one."""
        return Landscape(self.model, self._threads)

    def _searched(self, fields: Arrays, rows: np.ndarray) -> Results:
        """Descent from one start, as in the graph, would end in whichever minimum is nearest."""
        points, energies = lowest(self.landscape, fields, rows, self.landscape.variable.blank(len(rows)))
        return {"energy": energies / self.model.beta, "output": points[:, 0]}

    @property
    def at_once(self) -> int:
        """Samples that are few enough to bound the memory and the wait for Ctrl-C."""
        return max(64 * self._threads, min(4096, VALUES_AT_ONCE // self._widest // 16 * 16))

    def all(self, inputs: np.ndarray, rows: np.ndarray | None = None, given: Arrays = NO_ARRAYS) -> Results:
        pieces = list(self._pieces(inputs, rows, given))
        return {key: np.concatenate([results[key] for results in pieces]) for key in pieces[0]}

    def all_of(
        self, key: str, inputs: np.ndarray, rows: np.ndarray | None = None, given: Arrays = NO_ARRAYS
    ) -> np.ndarray:
        return np.concatenate([results[key] for results in self._pieces(inputs, rows, given)])

    def _pieces(self, inputs: np.ndarray, rows: np.ndarray | None, given: Arrays) -> Iterator[Results]:
        rows, size = np.arange(len(inputs)) if rows is None else rows, self.at_once
        return (self.predict(inputs, rows[start : start + size], given) for start in range(0, len(rows), size))


def probabilities(energies: np.ndarray, beta: float) -> np.ndarray:
    """Returns exp(−βE), normalised over the last axis."""
    weights = np.exp(-beta * (energies - energies.min(-1, keepdims=True)).astype(np.float64))
    return weights / weights.sum(-1, keepdims=True)
