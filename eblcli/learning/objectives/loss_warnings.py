"""Graphs and losses that have a useless optimum, and the loss that is safe for a graph."""

from collections.abc import Iterator

from eblcli.data.fields import INPUT, LABEL, QUESTION
from eblcli.model.net import PARTNER
from eblcli.model.structure import Structure, without
from eblcli.modules.base import Factor
from eblcli.modules.factors import L1
from eblcli.modules.value import value_factor

from .losses import EnergyLoss, Hinge, Loss, NegativeLogLikelihood, Perceptron, SquareExponential, SquareSquare
from .registry import default_loss_of

FREE_ON_ALL_SIDES = "no side of it is fixed by the data, so it can be flat for every sample"


def safe_loss(structure: Structure) -> Loss:
    """Returns the loss of a net that names none.

    Unless a factor calls for another, that is `energy` if wrong answers rise by themselves, and otherwise `nll`.
    """
    if loss := default_loss_of(structure.factors):
        return loss
    return NegativeLogLikelihood() if any(_unopposed(structure, structure.factors)) else EnergyLoss()


def warnings_for(structure: Structure, loss: Loss) -> Iterator[str]:
    factors = _contrasted_or_plain(structure, loss)
    answering = _answering(structure, factors, loss)
    if isinstance(loss, EnergyLoss):
        for factor, risk in _unopposed(structure, factors):
            yield f"{_pair(loss, factor)} pushes no wrong answer up: {risk}. Use nll or hinge."
    for factor in answering:
        pair = _pair(loss, factor)
        if isinstance(loss, Perceptron) or (isinstance(loss, Hinge) and not loss.margin):
            yield f"{pair} has no margin, so it can collapse to a flat energy at no loss. nll and hinge cannot."
        elif isinstance(loss, SquareSquare | SquareExponential) and factor.is_unbounded:
            yield f"{pair} pulls a negative energy of the right answer up to zero. Use nll or hinge, or a distance."

    for factor in without(factors, answering):
        if factor.is_unbounded:
            yield f"No wrong answer is pushed up against the factor '{factor.name}', so {factor.collapse_risk}."
        if isinstance(factor, L1) and (name := factor.variables[0]) in structure.latent and len(factor.variables) == 1:
            layers = [x for node in structure.nodes if name in structure.reads([node]) for x in structure.layers(node)]
            if layers and not any(getattr(layer, "unit_norm", False) or layer.borrows for layer in layers):
                yield f"The weights that read '{name}' can grow while it shrinks, defeating `l1`. Add unit_norm: true."
    is_safe = _is_anchored(factors) or all(factor.resists_collapse for factor in factors)
    if len(factors) == len(structure.factors) and not answering and not is_safe:
        yield f"Nothing pushes the energy up, and {FREE_ON_ALL_SIDES}. Compare a node with `input`."


def has_no_floor(structure: Structure, loss: Loss) -> bool:
    """Says whether the loss pushes down, unopposed, a term that can fall without bound."""
    factors = _contrasted_or_plain(structure, loss)
    unopposed = factors if isinstance(loss, EnergyLoss) else without(factors, _answering(structure, factors, loss))
    return any(factor.is_unbounded for factor in unopposed)


def _pair(loss: Loss, factor: Factor) -> str:
    return f"The loss '{loss.name}' with the energy '{factor.name}'"


def _contrasted_or_plain(structure: Structure, loss: Loss) -> list[Factor]:
    """Returns the factors, except those for which the loss has a special term."""
    return [factor for factor in structure.factors if not (loss.has_term_for(factor) or factor.is_fitted)]


def _answering(structure: Structure, factors: list[Factor], loss: Loss) -> list[Factor]:
    """Returns the factors on which wrong answers are tried. In a density, those are other inputs."""
    answering = structure.tied_to(LABEL, factors) + structure.tied_to(PARTNER, factors)
    is_density = not answering and value_factor(factors) and not isinstance(loss, EnergyLoss)
    return structure.tied_to(INPUT, factors) if is_density else answering


def _is_anchored(factors: list[Factor]) -> bool:
    """Says whether some factor compares a value with the data itself, which the weights cannot move."""
    return any(len(f.variables) == 2 and {INPUT, LABEL, QUESTION} & set(f.variables) for f in factors)


def _unopposed(structure: Structure, factors: list[Factor]) -> Iterator[tuple[Factor, str]]:
    """Yields the factors that go wrong if only the right answer is pushed down, each with what goes wrong."""
    for factor in structure.tied_to(PARTNER, factors):
        yield factor, "every input can collapse to one embedding"
    labelled = structure.tied_to(LABEL, factors)
    for factor in labelled:
        if factor.collapse_risk:
            yield factor, factor.collapse_risk
    if labelled and not _is_anchored(labelled):
        yield labelled[0], FREE_ON_ALL_SIDES
