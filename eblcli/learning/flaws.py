"""Graphs and losses that have a useless optimum."""

from collections.abc import Iterator

from eblcli.model.net import LABEL, PARTNER
from eblcli.model.structure import Structure, without
from eblcli.modules.energies import MultiClass, TwoClass
from eblcli.modules.factors import L1, Dot, LearntTable
from eblcli.modules.rbm import FreeEnergy

from .losses import EnergyLoss, Hinge, Loss, Perceptron, SquareExponential, SquareSquare
from .rbm_losses import RbmLoss

SIGNED = MultiClass | TwoClass | Dot | LearntTable | FreeEnergy


def flaws(structure: Structure, loss: Loss) -> Iterator[str]:
    factors = [f for f in structure.factors if not (isinstance(f, FreeEnergy) and isinstance(loss, RbmLoss))]
    paired = structure.tied_to(PARTNER, factors)
    answering = structure.tied_to(LABEL, factors) + paired
    for factor in answering:
        pair = f"The loss '{loss.name}' with the energy '{factor.name}'"
        flaw = "every input can collapse to one embedding" if factor in paired else factor.flaw
        if isinstance(loss, EnergyLoss) and flaw:
            yield f"{pair} pushes no wrong answer up: {flaw}. Use nll or hinge."
        elif isinstance(loss, Perceptron) or (isinstance(loss, Hinge) and not loss.margin):
            yield f"{pair} has no margin, so it can collapse to a flat energy at no loss. nll and hinge cannot."
        elif isinstance(loss, SquareSquare | SquareExponential) and isinstance(factor, SIGNED):
            yield f"{pair} pulls a negative energy of the right answer up to zero. Use nll or hinge, or a distance."

    for factor in without(factors, answering):
        if isinstance(factor, SIGNED):
            yield f"No wrong answer is pushed up against the factor '{factor.name}', so {factor.flaw}."
        if isinstance(factor, L1) and (name := factor.variables[0]) in structure.latent and len(factor.variables) == 1:
            layers = [x for node in structure.nodes if name in structure.reads([node]) for x in structure.layers(node)]
            if layers and not any(getattr(layer, "unit_norm", False) or layer.borrows for layer in layers):
                yield f"The weights that read '{name}' can grow while it shrinks, defeating `l1`. Add unit_norm: true."
