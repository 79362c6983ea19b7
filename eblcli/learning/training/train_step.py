"""Takes optimiser steps on the engine."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine import kernels, ops
from eblcli.engine.executor import Executor, has_bfloat16, lanes
from eblcli.engine.gradients import Update
from eblcli.engine.graph import Tensor, ancestors
from eblcli.engine.memory import Layout, aligned_zeros
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.engine.steps import Address, Step
from eblcli.errors import InputError
from eblcli.model.model import Model

from ..distillation.loss import TEACHER
from ..frozen.cut import Cut
from ..frozen.features import Features
from ..frozen.weights import frozen_weights, pretrained_weights, views_of
from ..objectives.feed import PLACES, Feed
from ..objectives.objective import Objective
from ..recipes.optimizers import LevenbergMarquardt
from ..recipes.recipe import Recipe, Train

# From so many threads, in all and for each tile, drawing the next samples is worth a core of its own.
THREADS_TO_SPARE_ONE, THREADS_OF_A_TILE = 8, 4


class TrainStep:
    """Takes optimiser steps. The result depends on the epoch's order, and not on how calls divide its batches."""

    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        split: Split,
        state: dict[str, np.ndarray],
        threads: int,
        ranks: Ranks = ALONE,
        may_cache: bool = True,
    ) -> None:
        """Compiles one stage's step. The arrays that its loss keeps are added to `state`, if that lacks them."""
        self._train = train = recipe.train
        self.batch = min(train.batch, len(split))
        self.batches = -(-len(split) // self.batch)
        self._state, self._ranks, frozen = state, ranks, frozen_weights(model, train)

        lacks_labels = len(split.labelled_rows) < len(split)
        objective = Objective(
            model,
            recipe.loss,
            train.distortions,
            split.inputs.dtype,
            lacks_labels,
            frozen=frozen,
            distillation=train.distillation if TEACHER in split.arrays else None,
            adversarial=train.adversarial,
        )
        self._loss_state = {name: new for term in objective.terms for name, new in term.next_state.items()}
        outputs = {"loss": objective.loss}
        for name, new in self._loss_state.items():
            kept = state.setdefault(name, np.zeros((self.batch, new.size), np.float32))
            if kept.shape != (self.batch, new.size) or kept.dtype != np.float32:
                what = recipe.loss.state[name.partition(".")[0]]
                raise InputError(f"The run's {what} are damaged. Start from its weights with --from.")
            outputs[name] = ops.store(new, name, PLACES)
        gradients = objective.derivatives(1)
        curvatures = objective.derivatives(2) if isinstance(train.optimizer, LevenbergMarquardt) else {}

        layout, self._span, features, self._views = model.layout, slice(None), None, views_of(model, train)
        results = [*outputs.values(), *gradients.values(), *curvatures.values()]
        if frozen and self._views and may_cache and not split.draw and not train.adversarial:
            cut = Cut.under(results, frozen, objective.observed.input)
            if cut.pays or (cut.features and train.views):
                outputs, gradients, curvatures = cut.above(outputs, gradients, curvatures)
                layout, self._span = _part_read(layout, [*outputs.values(), *gradients.values(), *curvatures.values()])
                features = Features(model, cut, split.inputs, threads)
                features.prepare(split.rows, min(self._views, train.epochs))
        self._feed, self._weights = Feed(model, split, features), model.weights

        step = partial(
            train.optimizer.step, l1=train.l1, l2=train.l2 + train.prior / len(split), momentum=train.momentum
        )
        update = Update(step, train.optimizer.state[0], pretrained_weights(model) if train.pretrained_rate else ())
        norms = [_unit_norm(model, layout, name) for name in model.store.atoms if name in gradients]
        may_draw_ahead = bool(split.draw) and ranks.size == 1  # an exchange among ranks would wait for Python
        spared = may_draw_ahead and threads >= max(THREADS_TO_SPARE_ONE, THREADS_OF_A_TILE * -(-self.batch // lanes()))
        self.executor = Executor(
            layout,
            outputs,
            threads - spared,
            gradients,
            self.batch,
            update,
            constraints=norms,
            ranks=ranks,
            allows_bfloat16=train.precision == "bfloat16" and has_bfloat16(),
        )
        self._draws_ahead = may_draw_ahead and self.executor.threads < threads
        self._precomputations = [term.precomputation(threads) for term in objective.terms if term.precomputation]
        if isinstance(train.optimizer, LevenbergMarquardt):
            samples = min(train.optimizer.samples, len(split))
            self._curvature = Executor(layout, {}, threads, curvatures, samples)

    @staticmethod
    def fresh_state(model: Model, train: Train) -> dict[str, np.ndarray]:
        """The places of frozen weights are never touched, so the system gives them no memory."""
        return {name: aligned_zeros(model.layout.size) for name in train.optimizer.state}

    def advance(self, epoch: int, first: int, max_batches: int, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Trains on up to `max_batches` from batch `first` of a stage's epoch. Returns each sample's loss."""
        train, start = self._train, first * self.batch
        last = min(first + (1 if self._precomputations else max_batches), self.batches)
        if self._feed.at_once:
            last = min(last, first + max(1, self._feed.at_once // self.batch))
        view = epoch % (self._views or 1)
        arrays = self._state | {name: self._state[name][self._span] for name in train.optimizer.state}
        arrays["weights"] = self._weights[self._span]
        if isinstance(train.optimizer, LevenbergMarquardt):
            period = max(1, train.optimizer.period // self.batch)
            last = min(last, (first // period + 1) * period)
            if first % period == 0:
                coming = (start + np.arange(min(train.optimizer.samples, len(rows)))) % len(rows)
                self._feed.run(self._curvature, rows[coming], keys[coming], arrays, view=view)
                arrays["scales"][:] = 1 / (self._curvature.total + np.float32(train.optimizer.mu))

        steps = epoch * self.batches + np.arange(first, last)
        rates = train.learning_rate * train.schedule.at(steps / self.batches, train.epochs)
        if train.warmup:
            rates *= np.minimum(1, (steps + 1) / (train.warmup * self.batches))
        both = [
            train.optimizer.step_sizes(x * rates, steps + 1, train.momentum) for x in (1, train.pretrained_rate or 1)
        ]
        step_sizes = np.hstack(both).astype(np.float32)
        taken = slice(start, last * self.batch)
        for precomputation in self._precomputations:
            arrays |= precomputation.arrays()
        before = {name: arrays[name].copy() for name in self._loss_state if self._ranks.size > 1}
        following = slice(taken.stop, 2 * taken.stop - start)
        ahead = (rows[following], keys[following]) if self._draws_ahead else None
        results = self._feed.run(
            self.executor, rows[taken], keys[taken], arrays, {"step_sizes": step_sizes}, view, ahead
        )
        for name, earlier in before.items():  # each rank has changed only the rows of its samples
            self._ranks.add_up(moves := arrays[name] - earlier)
            arrays[name][...] = earlier + moves
        return results["loss"].ravel()


def _part_read(layout: Layout, results: Iterable[Tensor]) -> tuple[Layout, slice]:
    """Returns the least run of the weights that has all those that the results read, and where it lies."""
    names, read = list(layout.shapes), {tensor.parameter for tensor in ancestors(results)}
    places = [place for place, name in enumerate(names) if name in read]
    names = names[places[0] : places[-1] + 1]
    part, start = Layout({name: layout.shapes[name] for name in names}), layout.offsets[names[0]]
    return part, slice(start, start + part.size)


def _unit_norm(model: Model, layout: Layout, name: str) -> Step:
    atoms = model.store.atoms[name].ravel()
    members, starts = np.argsort(atoms, kind="stable"), np.r_[0, np.cumsum(np.bincount(atoms))]
    places = Address("schedule"), Address("weights", layout.offsets[name])
    return Step(kernels.update.unit_norm, len(starts) - 1, *places, members.astype(np.int32), starts.astype(np.int32))
