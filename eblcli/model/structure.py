"""Who reads whom in a factor graph. It knows names alone, and no sizes."""

from collections.abc import Iterable, Sequence

from eblcli.config.options import Options
from eblcli.data.fields import INPUT, LABEL, QUESTION
from eblcli.errors import InputError, suggest
from eblcli.modules.base import Factor, Layer

from .net import LAYERS, PARTNER, Net
from .nodes import MAX_LAYERS_IN_ALL, Node, building_order, count_layers, unpacked

OBSERVED = (INPUT, LABEL, PARTNER, QUESTION)


class Structure:
    """Variables are observed or latent. Nodes are computed from them, and NODE.N names the output of a node's layer."""

    def __init__(self, net: Net) -> None:
        self.latent = net.latent or {}
        self.nodes = {LAYERS: Node(**{"from": [INPUT]}, layers=net.layers)} if net.layers is not None else {}
        self.nodes |= net.nodes or {}
        self.factors = net.active_factors
        self.all_factors = [*self.factors, *(net.idle_factors or ())]
        self._reads = {name: frozenset([name]) for name in (*OBSERVED, *(net.further_fields or ()), *self.latent)}

        for node in self.nodes.values():
            if node.like and (node.like not in self.nodes or self.nodes[node.like].like):
                owners = [name for name, other in self.nodes.items() if not other.like]
                raise node.error(f"no node '{node.like}' has layers to share. {suggest(node.like, owners)}", "like")
        if sum(count_layers(self.layers(name)) for name in self.nodes) > MAX_LAYERS_IN_ALL:
            key = "nodes" if net.nodes else "layers"
            raise net.error(f"all nodes together may have at most {MAX_LAYERS_IN_ALL:,} layers.", key)
        self.order = self._sorted()
        for name in self.order:
            self._reads[name] = self.reads(self.nodes[name].sources)
            self._refuse_batch_in_inference(name)
        for factor in self.all_factors:
            if len(factor.variables) not in factor.counts:
                forms = {1: "of: NAME", 2: "between: [NAME, NAME]"}
                raise factor.error(f"say what it applies to, with {' or '.join(forms[n] for n in factor.counts)}.")
            self.require_known(factor.variables, factor)
        for latent in (latent for latent in self.latent.values() if latent.start):
            self.require_known([latent.start or ""], latent, "start")
            if self.reads([latent.start or ""]) & {LABEL, PARTNER, *self.latent}:
                raise latent.error("inference can start only from a node that follows from the input alone.", "start")
        self.require_known([net.output] if net.output else [], net, "output")
        self.variables = self.read_by(self.all_factors) | self.reads(self.nodes)
        self.read_by_pretrained = self.reads(n for n in self.nodes if any(x.is_pretrained for x in self.layers(n)))

    def _sorted(self) -> list[str]:
        needs = {}
        for name, node in self.nodes.items():
            self.require_known(node.sources, node, "from")
            borrowed = []
            for layer in node.layers:
                if lender := layer.borrows:
                    self.require_known([lender], layer)
                    borrowed.append(node_of(lender))
            needs[name] = [*map(node_of, node.sources), *(n for n in [*borrowed, node.like] if n and n != name)]
        remedy = (
            "Each must follow from earlier ones. "
            "To let values agree in a circle, make one of them latent, and join the ends with a factor."
        )
        return building_order(self.nodes, needs, remedy)

    def _refuse_batch_in_inference(self, node: str) -> None:
        """Inference tries values of a variable for each sample alone, so no statistics of a batch fit them."""
        inferred = self._reads[node] & {LABEL, *self.latent}
        for layer in unpacked(self.layers(node)) if inferred else ():
            if layer.reads_batch:
                raise layer.error(
                    f"'{node}' reads '{min(inferred)}', which is inferred for each sample alone, so it cannot be "
                    "normalised over a batch. Use group_norm or layer_norm."
                )

    def require_known(self, names: Iterable[str], section: Options, key: str = "") -> None:
        for name in names:
            if problem := self._unknown(name):
                raise section.error(problem, key)

    def require_typed(self, name: str) -> None:
        """Refuses an unknown name that comes from an option or an argument, and so has no line in a file."""
        if problem := self._unknown(name):
            raise InputError(problem[0].upper() + problem[1:])

    def _unknown(self, name: str) -> str | None:
        """Says why a name stands for nothing, if it does."""
        node, index, level = parts_of_name(name)
        dot = node != name
        if node not in self.nodes and (dot or name not in self._reads):
            return f"nothing is named '{name}'. {suggest(name, {*self._reads, *self.nodes})}"
        if dot and index not in map(str, range(count := len(self.layers(node)))):
            return f"'{node}' has {count} layers, numbered from 0, so there is no '{name}'."
        if name.count(".") > 1 and level not in (levels := self.layers(node)[int(index)].levels):
            remedy = f"Its levels are: {', '.join(levels)}." if levels else "Only a pretrained layer has levels."
            return f"'{node}.{index}' has no level '{level}'. {remedy}"
        return None

    def owner(self, node: str) -> str:
        """Returns the node that has this node's weights: itself, or the one that it is `like`."""
        return self.nodes[node].like or node

    def layers(self, node: str) -> list[Layer]:
        return self.nodes[self.owner(node)].layers

    def weight_prefixes(self, name: str) -> list[str]:
        """Returns what the names of a node's or a layer's weights begin with. A level includes all before it."""
        node, index, level = parts_of_name(name)
        if node not in self.nodes:
            return []
        prefix = f"{self.owner(node)}.{index}." if index else f"{self.owner(node)}."
        if not level:
            return [prefix]
        levels = self.layers(node)[int(index)].levels
        return [f"{prefix}{each}." for each in levels[: levels.index(level) + 1]]

    def output_layer(self, node: str) -> int | None:
        """Returns the index of the layer that sets the node's number of outputs, if one does."""
        return max((index for index, layer in enumerate(self.layers(node)) if layer.chooses_outputs), default=None)

    def reads(self, names: Iterable[str]) -> frozenset[str]:
        """Returns the variables from which these variables, nodes or layers are computed."""
        return frozenset().union(*(self._reads[node_of(name)] for name in names))

    def read_by(self, factors: Iterable[Factor]) -> frozenset[str]:
        return self.reads(name for factor in factors for name in factor.variables)

    def tied_to(self, variable: str, factors: Sequence[Factor]) -> list[Factor]:
        """Returns the factors that read the variable, or share latent variables with those that do."""
        reached = {variable}
        while True:
            tied = [factor for factor in factors if self.read_by([factor]) & reached]
            if (latent := self.read_by(tied) & self.latent.keys()) <= reached:
                return tied
            reached |= latent


def parts_of_name(name: str) -> tuple[str, str, str]:
    """Splits NODE.NUMBER.LEVEL. The parts that the name lacks are empty."""
    node, index, level = [*name.split(".", 2), "", ""][:3]
    return node, index, level


def node_of(name: str) -> str:
    return name.partition(".")[0]


def without(factors: Iterable[Factor], others: Sequence[Factor]) -> list[Factor]:
    left_out = set(map(id, others))
    return [factor for factor in factors if id(factor) not in left_out]
