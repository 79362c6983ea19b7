"""The real variable over which a model's `value` factor gives an energy, and what the model has measured of it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from typing import TypeVar

import numpy as np

from eblcli.data.arrays.column import Column, input_slices
from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT, LABEL, RowField, ValuesField
from eblcli.data.storage import as_floats
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.modules.value import value_factor

from .fitting import alike_in_blanks, fitted_mixture
from .mixture import Mixture
from .proposal import Proposal
from .space import Space

MAX_DIMENSIONS = 200
MAX_CONTEXT = 32  # values of an input on which the proposal of an answer depends. It ignores a larger one
MAX_MEASURED = 200_000  # rows
VALUES_AT_ONCE = 1 << 18  # which stay in the cache
Part = TypeVar("Part", Space, Mixture)


def real_variable(model: Model) -> str | None:
    """Names the variable, if there is one: a real label, or else the row of a net that has no answer."""
    structure = model.structure
    read = structure.read_by(filter(None, [value_factor(structure.factors)]))
    if LABEL in read and isinstance(model.fields.label, ValuesField):
        return LABEL
    is_density = INPUT in read and not model.answer and not structure.latent and not model.fields.given
    return INPUT if is_density and isinstance(model.fields.input, RowField) else None


class Variable:
    """Turns samples into points and back. The points of a table's rows have one dimension for each column."""

    def __init__(self, model: Model) -> None:
        name, factor = real_variable(model), value_factor(model.structure.factors)
        assert name and factor
        self.model, self.name, self.factor, self.size = model, name, factor, math.prod(model.shapes[name])
        self.columns: list[Column] | None = model.net.input.columns if name == INPUT else None
        self.dimensions = len(self.columns or ()) or self.size
        self._has_context = name == LABEL and model.input().size <= MAX_CONTEXT

    def points(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        values = as_floats(arrays[self.name][rows]).reshape(len(rows), -1).astype(np.float64)
        if not self.columns:
            return values
        pairs = zip(self.columns, input_slices(self.columns), strict=True)
        return np.stack([column.values(values[:, place]) for column, place in pairs], 1)

    def samples(self, points: np.ndarray) -> np.ndarray:
        """Returns [..., value] as the net takes them, for points without blanks."""
        flat = points.reshape(-1, self.dimensions)
        if self.columns:
            flat = np.hstack([column.inputs(values) for column, values in zip(self.columns, flat.T, strict=True)])
        return flat.astype(np.float32, order="C").reshape(*points.shape[:-1], self.size)

    def with_context(self, arrays: Arrays, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns the points of the mixture, which has the input's values before those of an answer."""
        return (
            np.hstack([as_floats(arrays[INPUT][rows]).reshape(len(rows), -1), points]) if self._has_context else points
        )

    def measured(self, train: Split) -> dict[str, np.ndarray]:
        """Returns the model's fixed arrays: its space, its mixture, and the single Gaussian that is its baseline."""
        rows = train.labelled_rows if self.name == LABEL else train.rows
        rows = rows[:: len(rows) // MAX_MEASURED + 1]
        points = self.points(train.arrays, rows)
        are_categories = np.array([bool(column.categories) for column in self.columns or ()] or [False] * self.size)
        joint = self.with_context(train.arrays, rows, points)
        space = Space.of(joint, are_categories if self.name == INPUT else None)
        own = space[np.arange(-self.dimensions, 0)]
        parts = {"space": space, "mixture": fitted_mixture(space, joint), "baseline": fitted_mixture(own, points, (1,))}
        return {
            f"value.{name}.{key}": np.ascontiguousarray(array)
            for name, part in parts.items()
            for key, array in vars(part).items()
        }

    @cached_property
    def joint_space(self) -> Space:
        return _stored(Space, self.model.store.fixed, "space")

    @cached_property
    def space(self) -> Space:
        return self.joint_space[np.arange(-self.dimensions, 0)]

    @cached_property
    def mixture(self) -> Mixture:
        return _stored(Mixture, self.model.store.fixed, "mixture")

    def baseline(self, points: np.ndarray) -> np.ndarray:
        """Returns the log-likelihood of each point under one Gaussian, whatever the input."""
        gaussian, values = _stored(Mixture, self.model.store.fixed, "baseline"), np.zeros(len(points))
        for rows in alike_in_blanks(points):
            values[rows] = gaussian.given(self.space, points[rows]).log_marginal
        return values

    def proposals(
        self, arrays: Arrays, rows: np.ndarray, points: np.ndarray, each: int
    ) -> Iterator[tuple[np.ndarray, Proposal]]:
        """Yields some places in `rows`, and their proposal for the blanks of their points.

        They are so few that `each` points for every one of them take little memory.
        """
        at_once = max(1, VALUES_AT_ONCE // (each * max(self.size, len(self.mixture.weights) * self.dimensions)))
        for alike in alike_in_blanks(points):
            for places in np.split(alike, range(at_once, len(alike), at_once)):
                joint = self.with_context(arrays, rows[places], points[places])
                if self._has_context:  # an input far from all that were seen says nothing of the answer
                    joint = self.joint_space.clipped(joint)[0]
                yield places, Proposal(self.mixture.given(self.joint_space, joint))

    def base_energies(self, proposal: Proposal, free: np.ndarray) -> np.ndarray | float:
        """Returns in nats what `base: mixture` adds to the energy of [row, point] values of the free dimensions."""
        if self.factor.base == "none":
            return 0.0
        of_known = proposal.mixture.log_marginal[:, None] if self.name == INPUT else 0
        return -of_known - proposal.mixture.log_density(free)

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, self.dimensions), np.nan)


def _stored(kind: type[Part], arrays: Mapping[str, np.ndarray], name: str) -> Part:
    try:
        return kind(*(arrays[f"value.{name}.{field.name}"] for field in fields(kind)))
    except KeyError as error:
        raise InputError(f"The model is damaged: it lacks {error}.") from None
