"""The student's side of distillation: the views that it is shown, and its distance from the teacher's energies.

The teacher sees each picture once. Its map of energies is then moved, flipped and pasted together exactly as the
student's picture is, so every view has a target of its own at no cost.
"""

from collections.abc import Callable

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.data.fields import INPUT, LABEL
from eblcli.data.pictures.framing import WHOLE
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, reshape
from eblcli.inference.answer_energies import cost_of_presence
from eblcli.inference.answers import Inference
from eblcli.inference.places import Centres, last_places
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model
from eblcli.modules.full import Full
from eblcli.modules.pointwise import Dropout
from eblcli.modules.pooling import GlobalAveragePool

from ..objectives.observed import Observed
from ..recipes.teaching import Distillation

TEACHER, PASTED = "teacher.energies", "pasted"  # the array of the teacher's energies, and the rows that are pasted in
GRID_SIDE = 12  # places along the picture's longer side at which those are kept
MIX_SIDE = 3  # a mixed picture has so many tiles each way


def grid_for(student: Model) -> tuple[int, int]:
    """Returns rows and columns that make nearly square cells, so that the grid turns as the picture does."""
    sides = student.net.input.sample_shape[1:]
    rows, columns = (max(2, round(GRID_SIDE * side / max(sides))) for side in sides)
    return rows, columns


class Lesson(Observed):
    """A training sample with the teacher's energies. If it mixes, some of its tiles are another's, as in CutMix."""

    def __init__(self, model: Model, dtype: np.dtype, distortions: Distortions, settings: Distillation) -> None:
        super().__init__(model, dtype, distortions)
        self._settings, self.energies = settings, _moved_energies(model, distortions, "rows")
        self._pasted: Observed | None = None
        if settings.mix:
            tiles, shape = (1, MIX_SIDE, MIX_SIDE), model.net.input.sample_shape
            self._mask = ops.above(ops.noise("mix", tiles), ops.repeat(ops.noise("mix share", (1, 1, 1)), tiles))
            self._pasted = Observed(model, dtype, distortions, PASTED)
            mixed = self._mixed(reshape(self.input, shape), reshape(self._pasted.input, shape))
            self.input = reshape(mixed, self.input.shape)
            self.energies = self._mixed(self.energies, _moved_energies(model, distortions, PASTED))

    def _mixed(self, own: Tensor, other: Tensor) -> Tensor:
        rows, columns = ((WHOLE.centres(side) * MIX_SIDE).astype(int) for side in own.shape[1:])
        mask = ops.repeat(ops.remap(self._mask, rows, columns), own.shape)
        return ops.add(own, ops.multiply(mask, ops.subtract(other, own)))

    def loss(
        self, builder: GraphBuilder, own_label: Tensor, of_label: Callable[[Observed], tuple[Tensor, ...]]
    ) -> Tensor:
        """Blends the teacher's loss with that of the label. `of_label` returns the latter first, for another sample."""
        taught, share = self._divergence(builder), self._settings.labels
        if not share:
            return taught
        if self._pasted:
            area = ops.mean_over(self._mask, 1, 2)
            own_label = ops.add(own_label, ops.multiply(area, ops.subtract(of_label(self._pasted)[0], own_label)))
        return ops.add(ops.affine(taught, 1 - share), own_label, share)

    def _divergence(self, builder: GraphBuilder) -> Tensor:
        """Returns T² times the Kullback-Leibler divergence at the temperature T, as a mean over the places."""
        if by_place := _energies_by_place(self.model, builder):
            student, teacher = by_place[0], _at(self.energies, by_place[1])
        else:
            student, teacher = Inference(builder).answers()["scores"], ops.mean_over(self.energies, 1, 2)
        temperature, places = self._settings.temperature, teacher.size // teacher.shape[0]
        mine = self._log_probabilities(ops.affine(reshape(student, teacher.shape), self.model.beta / temperature))
        theirs = self._log_probabilities(ops.affine(teacher, 1 / temperature))
        return ops.affine(ops.dot(ops.exp(theirs), ops.subtract(theirs, mine)), temperature**2 / places)

    def _log_probabilities(self, energies: Tensor) -> Tensor:
        if self.model.fields.has_class_set:  # each class is a choice between absent, at energy 0, and present
            absent = ops.fixed(np.zeros(energies.shape))
            energies = reshape(ops.concatenate([absent, energies]), (2, 1, energies.size))
        free_energy = reshape(ops.min_over(energies, 1), (1, *energies.shape[1:]))
        return ops.subtract(ops.repeat(free_energy, energies.shape), energies)


def _moved_energies(model: Model, distortions: Distortions, rows: str) -> Tensor:
    """Elastic bends are finer than the grid, and are left out."""
    grid = grid_for(model)
    energies = ops.samples(TEACHER, (len(model.fields.classes), *grid), FLOATS, rows)
    shift = distortions.shift * max(grid) / max(model.net.input.sample_shape[1:])
    moves = distortions.moves.model_copy(update={"shift": shift, "elastic": 0})
    return moves.apply(energies, None, rows.removeprefix("rows"))


def _energies_by_place(model: Model, builder: GraphBuilder) -> tuple[Tensor, Centres] | None:
    """Applies the last layer to each place, if the net ends in `global_average_pool` and `full`."""
    structure, (factor, *others) = model.structure, model.structure.factors
    nodes = [name for name in factor.variables if name in structure.nodes]
    if others or structure.latent or len(nodes) != 1 or LABEL not in factor.variables:
        return None
    top = [(i, layer) for i, layer in enumerate(structure.layers(nodes[0])) if not isinstance(layer, Dropout)][-2:]
    if [type(layer) for _, layer in top] != [GlobalAveragePool, Full]:
        return None
    maps, head = builder.states(nodes[0])[top[0][0]], f"{structure.owner(nodes[0])}.{top[1][0]}"
    places = last_places(builder[INPUT], maps)
    if not places or places.grid != maps.shape[1:]:
        return None
    weight, bias = model.store.parameters[f"{head}.weight"], model.store.parameters.get(f"{head}.bias")
    outputs = ops.convolve(maps, reshape(weight, (weight.size, 1, 1)), bias, Dense(maps.shape[0], weight.shape[0]))
    if model.fields.has_class_set:
        energies = cost_of_presence(factor.of_presence(builder.scope(factor), reshape(outputs, (outputs.size, 1, 1))))
    else:
        energies = factor.of_classes(builder.scope(factor), outputs, len(model.fields.classes))
    return ops.affine(energies, factor.weight), places.centres


def _at(energies: Tensor, centres: Centres) -> Tensor:
    """Returns for each of the student's places the mean of the grid's cells at the middles of its four quarters."""
    rows, columns = (
        ((middles[:, None] + np.array([-1, 1]) * (middles[1] - middles[0]) / 4) * side).astype(int).clip(0, side - 1)
        for middles, side in zip(centres, energies.shape[1:], strict=True)
    )
    return ops.sum_pool(ops.remap(energies, rows.ravel(), columns.ravel()), (2, 2), (2, 2), 1 / 4)
