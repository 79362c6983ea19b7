"""What a net's structure says of its frozen weights, and of the head on top of them."""

from collections.abc import Iterable

from eblcli.config.options import spelling
from eblcli.data.fields import LABEL
from eblcli.errors import suggest
from eblcli.model.structure import Structure
from eblcli.modules.autoregression import Autoregression
from eblcli.modules.energies import Euclidean, MultiClass
from eblcli.modules.factors import CrossEntropy
from eblcli.modules.full import Full

from ..objectives.losses import EnergyLoss, Loss, NegativeLogLikelihood

ALL = "all"
# The energies and losses under which a linear head's loss is convex, and which `train.solve` knows.
CONVEX = {
    MultiClass: (NegativeLogLikelihood,),
    CrossEntropy: (EnergyLoss, NegativeLogLikelihood),
    Euclidean: (EnergyLoss,),
}
WITHOUT_WEIGHTS = {"global_average_pool", "global_max_pool", "average_pool", "max_pool"}
WITHOUT_WEIGHTS |= {"class_token", "dropout", "log_mel"}


def pretrained_levels(structure: Structure) -> dict[str, tuple[str, ...]]:
    """Returns the levels of each pretrained layer, by its name."""
    return {
        f"{name}.{index}": layer.levels
        for name, node in structure.nodes.items()
        for index, layer in enumerate(node.layers)
        if layer.is_pretrained
    }


def frozen_prefixes(structure: Structure, frozen: Iterable[str], unfreeze: str | None) -> list[str]:
    """Returns what the names of frozen weights begin with.

    A pretrained layer is frozen up to the level that `unfreeze` names, unless `frozen` names some of it.
    """
    named, others = [prefix for name in frozen for prefix in structure.weight_prefixes(name)], []
    for layer, levels in pretrained_levels(structure).items():
        if (first := _first_unfrozen(layer, levels, unfreeze)) and not any(x.startswith(f"{layer}.") for x in named):
            others += structure.weight_prefixes(f"{layer}.{levels[first - 1]}")
    fixed = [f"{name}.{i}." for name, node in structure.nodes.items() for i, x in enumerate(node.layers) if x.is_fixed]
    return named + others + fixed


def _first_unfrozen(layer: str, levels: tuple[str, ...], unfreeze: str | None) -> int:
    level = spelling((unfreeze or "").removeprefix(f"{layer}."))
    if level == ALL or unfreeze == layer:
        return 0
    return levels.index(level) if level in levels else len(levels)


def unfreeze_refusal(structure: Structure, unfreeze: str) -> str | None:
    """Says why this cannot be unfrozen, if it cannot."""
    if not (layers := pretrained_levels(structure)):
        return "the net has no pretrained layer. Other layers learn unless `frozen` names them."
    if any(_first_unfrozen(layer, levels, unfreeze) < len(levels) for layer, levels in layers.items()):
        return None
    known = list(dict.fromkeys(level for levels in layers.values() for level in levels))
    return f"there is no level '{unfreeze}'. {suggest(unfreeze, [ALL, *known])}"


def head_of(structure: Structure) -> str | None:
    """Returns the node that the only factor compares with the label, if that node ends in a plain `full` layer."""
    factor, *others = structure.factors
    nodes = [name for name in factor.variables if name in structure.nodes]
    if others or structure.latent or len(nodes) != 1 or LABEL not in factor.variables or factor.weight <= 0:
        return None
    last = next(reversed(structure.layers(nodes[0])), None)
    is_plain = isinstance(last, Full) and last.bias and not last.unit_norm
    return nodes[0] if is_plain and LABEL not in structure.reads(nodes) else None


def is_autoregression(structure: Structure) -> bool:
    """Says whether that is the only layer, and its squared error the only factor. The task then solves it."""
    layers = [type(layer) for node in structure.nodes.values() for layer in node.layers]
    return layers == [Autoregression] and list(map(type, structure.factors)) == [Euclidean]


def solve_refusal(structure: Structure, loss: Loss) -> str | None:
    """Says why the net's head cannot be solved, if it cannot."""
    if is_autoregression(structure):
        return None
    if not head_of(structure):
        return "this needs a net that ends in a `full` layer with a bias, which one factor compares with the label."
    if type(loss) not in CONVEX.get(type(structure.factors[0]), ()):
        return "this needs multi_class with the loss nll, cross_entropy, or euclidean with the loss energy."
    return None


def is_linear_probe(structure: Structure, loss: Loss) -> bool:
    """Says whether the net has pretrained or fixed layers, and otherwise only a head that can be solved."""
    layers = [layer for node in structure.nodes.values() for layer in node.layers]
    given = [layer for layer in layers if layer.is_pretrained or layer.is_fixed]
    weighted = [layer for layer in layers if layer.name not in WITHOUT_WEIGHTS]
    return len(weighted) == len(given) + 1 and bool(given) and not solve_refusal(structure, loss)
