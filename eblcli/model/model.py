"""A net with its sizes resolved, its weights, and the names of its answers."""

import itertools
from collections.abc import Collection, Container, Iterator
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Arrays, missing_field
from eblcli.data.distortions import Distortions
from eblcli.data.fields import (
    INPUT,
    LABEL,
    TOPIC,
    Fields,
    FieldType,
    MeasuredField,
    SignalField,
    SoundField,
    ValuesField,
    array_name,
)
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, ancestors, constant
from eblcli.engine.memory import Layout, aligned_zeros
from eblcli.errors import InputError
from eblcli.modules.base import MAX_ELEMENTS, Layer, Scope, SharingError, Store, as_maps
from eblcli.modules.dense import DenseFactor, dense_factors
from eblcli.modules.normalization import GlobalNorm, local_norm
from eblcli.modules.pointwise import FieldDropout
from eblcli.modules.stream import Stream
from eblcli.modules.timeline import Timeline

from .builder import GraphBuilder, Site
from .net import LAYERS, PARTNER, Net
from .pretrained import Pretrained
from .structure import Structure

MAX_WEIGHTS = 1 << 29
LIMITS, CLASS_OFFSETS = "input.limits", "label.offsets"  # fixed arrays that only some models have
LENGTHS = "input.lengths"  # the mean and the deviation of the logs of the training signals' lengths
FLOATS = np.dtype(np.float32)


class Model:
    """A net that is sized for some fields. It holds the weights, and builds the graphs that read them."""

    def __init__(
        self, net: Net, fields: Fields, beta: float = 1, seed: int = 0, fixed: dict[str, np.ndarray] | None = None
    ) -> None:
        """Checks that the parts fit together. Nothing is compiled, and no weight is allocated yet."""
        self.net, self.beta = net, beta
        self.store, self.structure = Store(seed, dict(fixed or {})), Structure(net)
        unread = dict.fromkeys([TOPIC, *(fields.given.keys() - self.structure.variables)])
        self.fields = fields.replaced(input=net.input.field, **unread)
        latent, label = self.structure.latent, fields.label
        chains = {name: (variable.states, variable.length) for name, variable in latent.items() if variable.states}
        for name in (LABEL, *(name for name, variable in latent.items() if variable.like)):
            if label and label.is_discrete:
                chains[name] = label.graph_shape[0], label.graph_shape[2]
            elif name != LABEL:
                raise latent[name].error("the data has no classes. Give a number of `states`.", "like")
        self.sites = {name: [Site(name, i, states) for i in range(length)] for name, (states, length) in chains.items()}
        self.shapes: dict[str, Shape] = {INPUT: net.input.net_shape, PARTNER: net.input.net_shape}
        self.shapes |= {LABEL: label.graph_shape if label else (1, 1, 1)}
        self.shapes |= {name: as_maps(variable.shape) for name, variable in latent.items() if variable.shape}
        self.shapes |= {name: (states, 1, length) for name, (states, length) in chains.items()}
        self.shapes |= {name: kind.graph_shape for name, kind in self.fields.given.items()}
        if missing := self.structure.variables - self.shapes.keys():
            raise missing_field(min(missing))
        self.needed = dict(reversed([*self._compared_shapes()]))  # a node's first comparison decides
        self._declare_parameters()

    def _compared_shapes(self) -> Iterator[tuple[str, Shape]]:
        """Yields nodes, each with the shape that its output is compared with."""
        structure = self.structure
        comparisons = [(latent.start, self.shapes[name]) for name, latent in structure.latent.items()]
        for factor in structure.all_factors:
            for name, other in itertools.permutations(factor.variables, 2) if len(factor.variables) == 2 else ():
                if other in self.shapes:
                    maps, *sides = self.shapes[other]
                    outputs = factor.outputs(maps) if other in self.sites else None
                    comparisons.append((name, (outputs or maps, *sides)))
        comparisons += [
            (x.node, (x.outputs(len(self.fields.classes)), 1, 1)) for x in dense_factors(structure.all_factors)
        ]
        for node, shape in comparisons:
            while node in structure.nodes and structure.output_layer(node) is None:
                node = structure.nodes[node].sources[0] if len(structure.nodes[node].sources) == 1 else None
            if node in structure.nodes:
                yield structure.owner(node), shape

    def _declare_parameters(self) -> None:
        """Builds the whole graph once, which declares the parameters and checks the sizes."""
        self.graph: GraphBuilder = self.build(self.input())
        fed = {INPUT, *self.further_fields}
        self.graph = self.graph.given({name: Tensor(shape) for name, shape in self.shapes.items() if name not in fed})
        if (timeline := self.store.timelines.get(self.graph[INPUT])) and PARTNER in self.structure.variables:
            self.graph = self.graph.given({PARTNER: self.store.on_timeline(self.graph[PARTNER], timeline)})
        if isinstance(self.fields.label, ValuesField):
            self.standardized(self.graph[LABEL], "output")
        ends = [self.graph[name] for name in self.structure.order]
        for factor in self.structure.all_factors:
            try:
                ends += [table.energies for table in self.graph.terms(factor)]
            except SharingError as error:
                raise factor.error(f"{error}.") from None
        for name, latent in self.structure.latent.items():
            if latent.start and self.graph[latent.start].size != self.graph[name].size:
                sizes = f"{self.graph[latent.start].size:,} values, and '{name}' has {self.graph[name].size:,}"
                raise latent.error(f"'{latent.start}' has {sizes}. Give both as many.", "start")
        self.layout = Layout({name: tensor.shape for name, tensor in self.store.parameters.items()})
        values = sum(tensor.size for tensor in ancestors(ends) if not tensor.is_view and not tensor.unbatched)
        if self.layout.size > MAX_WEIGHTS or values > MAX_ELEMENTS:
            limits = f"{MAX_WEIGHTS:,} weights, and {MAX_ELEMENTS:,} values for a sample"
            raise self.net.error(f"the net is over the limits of {limits}. Use smaller layers or inputs.", "layers")

    @cached_property
    def weights(self) -> np.ndarray:
        """Holds all parameters in one array, which is drawn on first use."""
        return self._drawn()

    def _drawn(self, left_out: Container[str] = ()) -> np.ndarray:
        weights = aligned_zeros(self.layout.size)
        for name, view in self.layout.views(weights).items():
            if name not in left_out:
                view[...] = self.store.initial(name)
        return weights

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return self.layout.views(self.weights)

    @property
    def layers(self) -> dict[str, Layer]:
        """Returns the layers, by the names under which they keep their weights."""
        return {f"{name}.{i}": x for name, node in self.structure.nodes.items() for i, x in enumerate(node.layers)}

    @cached_property
    def answer(self) -> str | None:
        """Names the variable whose right value the labels give, if the factors read one."""
        read = self.structure.read_by(self.structure.factors)
        return next((name for name in (LABEL, PARTNER) if name in read), None)

    def is_discrete(self, variable: str) -> bool:
        """Says whether the variable's value is one-hot."""
        kind = self.fields.given.get(variable)
        return kind.is_discrete if kind else variable in self.sites

    @property
    def further_fields(self) -> dict[str, FieldType]:
        """Returns the fields that the net's key `fields` declares, and that it reads."""
        return {name: kind for name, kind in self.fields.given.items() if name in (self.net.further_fields or ())}

    def fed(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """Returns the arrays of the fields that `build` reads, as an executor takes them.

        A field that the samples lack is blank, as the question is in a stage that pre-trains on pictures alone.
        """
        fed = {array_name(INPUT): arrays[INPUT]}
        for name, kind in self.fields.given.items():
            values = arrays[name] if name in arrays else kind.blank(len(arrays[INPUT]))
            fed[array_name(name)] = np.ascontiguousarray(values, np.float32)
        return fed

    def blank(self, name: str, count: int) -> np.ndarray:
        """Returns the array of a field that is left out. The net then sees zeros, as after `field_dropout`."""
        kind, nodes = self.fields.get(name), self.structure.nodes
        if not isinstance(kind, MeasuredField):
            measured = [key for key, other in self.fields.items() if isinstance(other, MeasuredField)]
            raise InputError(f"The model cannot do without '{name}'. Its inputs are: {', '.join(measured)}.")
        firsts = [self.structure.layers(key)[:2] for key, node in nodes.items() if name in node.sources]
        if not all(any(isinstance(layer, FieldDropout) for layer in layers) for layers in firsts):
            raise InputError(
                f"The model needs its '{name}'. To learn to do without, begin that path with field_dropout."
            )
        means = self.store.fixed.get(f"{name}.statistics", np.zeros((1, 1)))[0]
        return np.array(np.broadcast_to(means[:, None, None], (count, *kind.shape)), np.float32, order="C")

    def given(self, distortions: Distortions | None = None) -> dict[str, Tensor]:
        """Returns the values of the fields besides the input. Those that are not discrete are standardised."""
        values = {}
        for name, kind in self.fields.given.items():
            x = kind.tensor(name)
            x = kind.moved_with(x, self.fields.input, distortions) if distortions else x
            is_kept = kind.is_discrete or name in self.structure.read_by_pretrained
            values[name] = self._padded(x, kind, x if is_kept else self._by_statistics(x, name))
        return values

    def _padded(self, raw: Tensor, kind: FieldType, x: Tensor) -> Tensor:
        """Clears the padding of x, if the field is a signal of any length. In the `raw` values, that is NaN."""
        if not (isinstance(kind, SignalField) and kind.any_length):
            return x
        return self.store.on_timeline(x, Timeline(kind.present(raw), kind.rate))

    @property
    def sound_field(self) -> str:
        """Names the further field that `--sound` gives."""
        if len(names := [name for name, kind in self.fields.given.items() if isinstance(kind, SoundField)]) != 1:
            raise InputError("--sound is for a model that takes one sound beside its input.")
        return names[0]

    def lengthened(self, length: int) -> "Model":
        """Returns the model for signals that are padded to a greater length. The two share their weights."""
        maps, _, own = self.net.input.net_shape
        if length <= own:
            return self
        net = self.net.model_copy(update={"input": self.net.input.model_copy(update={"shape": (maps, 1, length)})})
        try:
            longer = Model(net, self.fields, self.beta, self.store.seed, self.store.fixed)
        except InputError:
            longer = None
        if not longer or longer.layout.shapes != self.layout.shapes:
            raise InputError(
                f"A signal is too long for this net, which was trained on up to {own:,} steps. "
                "To find events in a long recording, use `ebl detect`."
            )
        longer.weights = self.weights
        return longer

    def input(self, dtype: np.dtype = FLOATS, rows: str = "rows") -> Tensor:
        return ops.samples("inputs", self.net.input.net_shape, dtype, rows)

    def build(
        self, x: Tensor, training: bool = False, stream: Stream | None = None, frozen: Collection[str] = ()
    ) -> GraphBuilder:
        """Returns the graph on the input x. It reads the other fields from the arrays that `fed` returns."""
        values = {INPUT: self.normalized(x), **self.given()}
        return GraphBuilder(self, values, training, stream, frozen)

    def build_scan(self, x: Tensor, stream: Stream) -> Tensor:
        """Returns the energy of each class for every window of a stream of rows. The net is a list of layers."""
        builder, (factor,) = self.build(x, stream=stream), self.structure.factors
        energies = factor.of_classes(builder.scope(factor), builder[LAYERS], len(self.fields.classes))
        energies = energies if factor.weight == 1 else ops.affine(energies, factor.weight)
        offsets = self.store.fixed.get(CLASS_OFFSETS)
        return energies if offsets is None else ops.scale_and_shift(energies, None, constant(offsets))

    def standardized(self, x: Tensor, name: str, undo: bool = False) -> Tensor:
        """Under `normalize: standard`, scales each map to mean 0 and variance 1 by the training data's statistics."""
        return self._by_statistics(x, name, undo) if self.net.input.normalize == "standard" else x

    def _by_statistics(self, x: Tensor, name: str, undo: bool = False) -> Tensor:
        neutral = np.repeat(np.array([[0], [1]], np.float32), x.shape[0], 1)
        mean, deviation = Scope(self.store, name).fixed("statistics", lambda _: neutral).reshape(neutral.shape)
        if undo:
            return ops.scale_and_shift(x, constant(deviation), constant(mean))
        return ops.scale_and_shift(ops.scale_and_shift(x, None, constant(-mean)), constant(1 / deviation), None)

    def normalized(self, x: Tensor) -> Tensor:
        if self.structure.read_by_pretrained & {INPUT, PARTNER}:  # such a layer has a mean and a deviation of its own
            return x
        how, scope = self.net.input.normalize, Scope(self.store, INPUT)
        if (limits := self.store.fixed.get(LIMITS)) is not None:
            x = _clamped(x, *limits.reshape(2, *x.shape))
        if self.net.input.any_length:
            return self._padded(x, self.fields.input, self.standardized(x, INPUT))
        x = self.standardized(x, INPUT)
        if how in ("global", "local"):
            x = ops.standardized_input(x, GlobalNorm.EPSILON)
        if how == "local":
            x = local_norm().build(scope, x)
        return x

    def take_weights(self, other: "Model") -> list[str]:
        """Copies the parameters that agree in name, shape, classes, words and columns, and returns their names."""
        theirs = other.parameters
        taken = [name for name, shape in self.layout.shapes.items() if name in theirs and shape == theirs[name].shape]
        foreign = tuple(self._pretrained_otherwise(other))
        taken = [name for name in taken if not name.startswith(foreign)]
        if other.fields.classes and self.fields.classes != other.fields.classes:
            taken = [name for name in taken if not name.startswith(tuple(self._class_specific()))]
        for field, kind in self.fields.given.items():
            if kind.is_discrete and kind.states != other.fields.given.get(field, kind).states:
                readers = [self.structure.owner(n) for n, node in self.structure.nodes.items() if field in node.sources]
                taken = [name for name in taken if name.partition(".")[0] not in readers]
        if self.net.input.columns != other.net.input.columns:
            taken = [name for name in taken if not name.startswith(tuple(self._column_specific()))]
        if "weights" not in vars(self):  # what is taken need not be drawn, or fetched from a pretrained net's source
            self.weights = self._drawn(left_out=set(taken))
        mine = self.parameters
        for name in taken:
            mine[name][...] = theirs[name]
        return taken

    def _pretrained_otherwise(self, other: "Model") -> Iterator[str]:
        """Yields the prefixes of the pretrained layers that are another net in the other model."""
        for name, layer in self.layers.items():
            theirs = other.layers.get(name)
            if isinstance(layer, Pretrained) and not (isinstance(theirs, Pretrained) and theirs.model == layer.model):
                yield f"{name}."

    def _column_specific(self) -> Iterator[str]:
        """Yields the prefixes of the layers that read a table's columns, up to the first that mixes them."""
        for name, node in self.structure.nodes.items():
            for index, layer in enumerate(self.structure.layers(name) if INPUT in node.sources else ()):
                yield f"{self.structure.owner(name)}.{index}."
                if layer.chooses_outputs:
                    break

    def _class_specific(self) -> Iterator[str]:
        structure = self.structure
        for factor in (
            factor for factor in structure.all_factors if LABEL in factor.variables or isinstance(factor, DenseFactor)
        ):
            yield f"{factor.key}."
            yield from (
                f"{structure.owner(n)}.{structure.output_layer(n)}." for n in factor.variables if n in structure.nodes
            )


def _clamped(x: Tensor, low: np.ndarray, high: np.ndarray) -> Tensor:
    """Limits x with masks, since subtracting the excess from a huge value would lose the limit's digits."""
    result = x
    for limit, is_beyond in ((low, ops.above(ops.fixed(low), x)), (high, ops.above(x, ops.fixed(high)))):
        result = ops.add(ops.multiply(result, ops.affine(is_beyond, -1, 1)), ops.multiply(is_beyond, ops.fixed(limit)))
    return result
