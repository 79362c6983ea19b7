"""Draws from an RBM or a belief net: Gibbs steps at the top, and one pass down from there."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from eblcli.data.fields import INPUT, LABEL, QUESTION, array_name
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor, ancestors, reshape
from eblcli.errors import InputError
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model

from .boltzmann import Boltzmann
from .factors import FreeEnergy, free_energies
from .layers import rbm_behind
from .partition import base_rates
from .units import Pooled

MAX_FRAMES = 50
WARMING = 0.3  # the share of the steps in which the temperature falls to 1, so that chains spread over the modes


class Known(NamedTuple):
    """Holds the values at which a variable is clamped."""

    values: np.ndarray  # [sample, ...] in the variable's shape
    mask: np.ndarray | None = None  # 1 where the values hold, if not everywhere


def top_factor(model: Model) -> FreeEnergy:
    """Returns the RBM with the most layers below it."""
    factors = free_energies(model.structure.all_factors)
    if not factors:
        raise InputError("This model has no RBM with a `free_energy` factor, so there is nothing to draw from.")
    return max(factors, key=lambda factor: model.graph[factor.variables[0]].serial)


class Sampler:
    """Draws `count` samples from a model's top RBM, with the `known` variables clamped."""

    def __init__(self, model: Model, known: Mapping[str, Known], count: int, seed: int) -> None:
        self._model, self._known, self._factor, self._count = model, known, top_factor(model), count
        self._random = np.random.default_rng(seed)
        names = [name for name in (INPUT, LABEL, QUESTION) if name in model.shapes]
        values = {name: ops.samples(name, model.shapes[name], FLOATS) for name in names}
        further = {name: x for name, x in model.given().items() if name in model.further_fields}
        self._builder = GraphBuilder(model, values | further | {INPUT: model.normalized(values[INPUT])})
        self._top = self._factor.rbm(self._builder)
        self._arrays = {name: np.ascontiguousarray(given.values, np.float32) for name, given in known.items()}
        assert all(array.shape == (count, *model.shapes[name]) for name, array in self._arrays.items())
        for name, kind in model.further_fields.items():
            self._arrays[array_name(name)] = self._arrays.pop(name, kind.blank(count).astype(np.float32))

    def chain(self, steps: int, threads: int) -> Iterator[dict[str, np.ndarray]]:
        """Yields the means of the variables, at even intervals up to the last step."""
        top, base, iterations = self._top, base_rates(self._model, self._top), -(-steps // MAX_FRAMES)
        reached = [set(self._leaves(part, part, None)) | self._further_fields(part) for part in top.parts]
        if unknown := self._known.keys() - set().union(*reached):
            raise InputError(f"The model's RBM does not read the {min(unknown)}, so that cannot be given.")
        beta = ops.samples("beta", (1, 1, 1), FLOATS)

        def advance(iteration: Tensor, v: Tensor, _: Tensor) -> list[Tensor]:
            sums = top.gibbs_sums(v, iteration, beta, base)
            drawn = [value for _, value in top.visible.split(top.visible.draw(sums, "chain", iteration))]
            leaves = {
                n: x
                for part, piece in zip(top.parts, drawn, strict=True)
                for n, x in self._leaves(part, piece, iteration).items()
            }
            clamped = top.visible.split(self._factor.rbm(self._builder.given(self._clamped(leaves))).data)
            parts = zip(drawn, clamped, reached, strict=True)
            return [
                top.visible.joined([held if names & self._known.keys() else free for free, (_, held), names in parts]),
                sums,
            ]

        state, sums = ops.loop([ops.samples("state", top.visible.shape, FLOATS), base], advance, iterations)
        means = self._clamped(self._below(top, sums, None))
        means |= {INPUT: self._model.standardized(means[INPUT], INPUT, undo=True)} if INPUT in means else {}
        executor = Executor(self._model.layout, {"state": state, **means}, threads)
        results = {"state": np.zeros((self._count, top.visible.size), np.float32)}
        for done in range(iterations, steps + iterations, iterations):
            warmth = np.full(self._count, min(1, done / steps / WARMING), np.float32)
            yield (results := self._run(executor, beta=warmth, state=results["state"]))

    def sequence(self, frames: int, steps: int, threads: int) -> np.ndarray:
        """Returns [sample, map, row, column]: the given frames, and then new ones, each drawn given those before it."""
        top, known = self._top, self._arrays[INPUT]
        if self._model.net.input.normalize != "none" or top.data.size + getattr(top.past, "size", 0) != known[0].size:
            raise InputError("Only a temporal RBM that reads the input as it is can continue a sequence.")

        def advance(iteration: Tensor, v: Tensor) -> list[Tensor]:
            return [top.visible.mean(top.gibbs_sums(v, iteration))]

        executor = Executor(self._model.layout, {"frame": ops.loop([top.last_frame()], advance, steps)[0]}, threads)
        new = top.visible.shape[0]
        history = known.shape[1] - new
        made = known[:, :history]
        for _ in range(frames):
            window = np.concatenate([made[:, -history:], made[:, -new:]], 1)
            made = np.concatenate([made, self._run(executor, **{INPUT: window})["frame"]], 1)
        return made

    def _run(self, executor: Executor, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        keys = self._random.integers(0, 1 << 32, self._count)
        return executor.run({"weights": self._model.weights, **self._arrays, **arrays}, np.arange(self._count), keys)

    def _clamped(self, leaves: dict[str, Tensor]) -> dict[str, Tensor]:
        for name in (name for name in self._known if name not in self._model.further_fields):
            given, mask = self._builder[name], self._known[name].mask
            change = ops.subtract(leaves[name], given)
            leaves[name] = given if mask is None else ops.add(given, ops.multiply(change, ops.fixed(1 - mask)))
        return leaves

    def _below(self, rbm: Boltzmann, sums: Tensor, iteration: Tensor | None) -> dict[str, Tensor]:
        """Units between RBMs are drawn, and those of variables take their means."""
        leaves: dict[str, Tensor] = {}
        for part, (units, piece) in zip(rbm.parts, rbm.visible.split(sums), strict=True):
            is_between = rbm_behind(self._model.store, part) is not None
            leaves |= self._leaves(
                part, units.draw(piece, f"{rbm.name} down", iteration) if is_between else units.mean(piece), iteration
            )
        return leaves

    def _further_fields(self, part: Tensor) -> set[str]:
        """Returns those from which a part follows, if it follows from nothing else. They are given, but not drawn."""
        sources = {x.attrs.source for x in ancestors([part]) if x.kind == "samples"}
        names = {name for name in self._model.further_fields if array_name(name) in sources}
        return names if len(names) == len(sources) else set()

    def _leaves(self, part: Tensor, value: Tensor, iteration: Tensor | None) -> dict[str, Tensor]:
        """Returns the variables from which a part follows, for a value of it."""
        if self._further_fields(part):
            return {}
        if rbm := rbm_behind(self._model.store, part):
            h = rbm.hidden.unpooled(value) if isinstance(rbm.hidden, Pooled) else value
            generative = self._model.parameters.get(f"{rbm.name}.generative_weight")
            return self._below(
                rbm, rbm.untied(h) if generative is not None and generative.any() else rbm.down(h), iteration
            )
        for name, variable in self._builder.values.items():
            if variable is part:
                return {name: reshape(value, part.shape)}
        raise InputError("To draw samples, only RBM layers may lie between the input and the top RBM.")
