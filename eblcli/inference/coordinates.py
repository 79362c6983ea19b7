"""Recognises an energy that is quadratic in a code, so that coordinate descent can use its Gram matrix."""

from collections.abc import Sequence
from typing import NamedTuple

from eblcli.engine.graph import Tensor
from eblcli.model.builder import GraphBuilder
from eblcli.modules.base import Factor


class Curvature(NamedTuple):
    """The Hessian scale·AᵀA + ridge·I, for the matrix A of `atoms`."""

    atoms: Tensor
    scale: float
    ridge: float


def curvature_of(builder: GraphBuilder, factors: Sequence[Factor], code: str) -> Curvature | None:
    """Returns it if all factors are squared distances: one of a `full` layer on the code, and the rest of the code."""
    model, dictionaries, ridge = builder.model, [], 0.0
    for factor in (factor for factor in factors if factor.weight):
        moving = [_unshaped(builder[name]) for name in factor.variables if code in model.structure.reads([name])]
        is_distance = factor.name == "euclidean" and factor.weight > 0 and not model.sites.keys() & factor.variables
        if not is_distance or len(moving) != 1:
            return None
        (x,), z = moving, _unshaped(builder[code])
        if x is z:
            ridge += factor.weight
        elif x.kind == "dense" and _unshaped(x.inputs[0]) is z:
            dictionaries.append((x.inputs[1], factor.weight))
        else:
            return None
    return Curvature(*dictionaries[0], ridge) if len(dictionaries) == 1 else None


def _unshaped(x: Tensor) -> Tensor:
    while x.kind == "reshape":
        x = x.inputs[0]
    return x
