"""What layers and factors are, what they may ask for while they are built, and how they register."""

import math
import zlib
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from pydantic import Field

from eblcli.config.options import Kind, Names, spelling
from eblcli.data.fields import LABEL
from eblcli.engine import graph, ops
from eblcli.engine.connectivity import Connectivity
from eblcli.engine.graph import Pair, Shape, Tensor, reshape
from eblcli.errors import InputError

from .stream import Stream
from .timeline import Timeline

Draw = Callable[[np.random.Generator], np.ndarray | float]
MAX_ELEMENTS = 1 << 28  # in one array of weights, or one layer's output for a sample


class SharingError(Exception):
    """Shared weights do not fit one of their users."""


@dataclass
class Store:
    """The parameters and fixed arrays of one net. Layers that ask for the same name get the same one."""

    seed: int = 0
    fixed: dict[str, np.ndarray] = field(default_factory=dict)
    parameters: dict[str, Tensor] = field(default_factory=dict)
    draws: dict[str, Draw] = field(default_factory=dict)
    products: dict[str, Tensor] = field(default_factory=dict)  # each layer's weighted sums, for another to transpose
    connectivity: dict[str, Connectivity] = field(default_factory=dict)  # of each convolution
    atoms: dict[str, np.ndarray] = field(default_factory=dict)  # each weight's number of a group that keeps length 1
    tracked: set[str] = field(default_factory=set)  # parameters that follow a mean, and not the energy's gradient
    annotations: dict[Tensor, Any] = field(default_factory=dict)  # what a layer tells the factors about its output
    timelines: dict[Tensor, Timeline] = field(default_factory=dict)  # of the signals that may have any length

    def on_timeline(self, x: Tensor, timeline: Timeline) -> Tensor:
        """Returns a signal with zeros in its padding, and notes where that is."""
        x = timeline.cleared(x)
        self.timelines[x] = timeline
        return x

    def random(self, name: str) -> np.random.Generator:
        """Returns a generator of the name's own, so that changing one layer does not redraw the others."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def initial(self, name: str) -> np.ndarray:
        """Returns the values that a parameter starts with."""
        weights, atoms = np.asarray(self.draws[name](self.random(name))), self.atoms.get(name)
        return weights if atoms is None else weights / np.sqrt(np.bincount(atoms.ravel(), weights.ravel() ** 2))[atoms]


@dataclass(frozen=True)
class Scope:
    """What a layer or a factor is given when it is built: its name, its parameters, and what it is built for."""

    store: Store
    name: str
    training: bool = False
    outputs: Shape | None = None  # what a factor needs; known only to the last layer that can choose
    stream: Stream | None = None  # while a whole image is scanned
    trained_on: Shape = ()  # the shape of this layer's input in training, while scanning
    place: str = ""  # names the layer's random draws, which differ also between nodes that share weights
    parts: Sequence[Tensor] = ()  # of the input, where a node has concatenated them
    discrete: Collection[Tensor] = ()  # the values of discrete variables
    frozen: Collection[str] = ()  # the names of the parameters that training leaves as they are
    levels: dict[str, Tensor] = field(default_factory=dict)  # here a layer that has levels puts the value of each

    def parameter(self, name: str, shape: Shape, initial: Draw | float) -> Tensor:
        """Declares learnt weights, which start at a number, or at what a function draws from a generator."""
        name = f"{self.name}.{name}"
        if name not in self.store.parameters:
            self.store.parameters[name] = graph.parameter(name, shape)
            self.store.draws[name] = initial if callable(initial) else lambda _: initial
        if (known := self.store.parameters[name].shape) != shape:
            raise SharingError(f"{name} has the shape {show(known)}, and this node would need {show(shape)}")
        return self.store.parameters[name]

    def keep_unit_norm(self, weights: Tensor, atoms: np.ndarray) -> None:
        self.store.atoms[weights.parameter or ""] = np.broadcast_to(atoms, weights.shape)

    def offer(self, product: Tensor) -> None:
        """Lets a `transposed` layer reuse the dense product or convolution that made this tensor."""
        self.store.products.setdefault(self.name, product)

    def fixed(self, name: str, make: Callable[[np.random.Generator], np.ndarray]) -> np.ndarray:
        """Returns an array that is made once and stored with the model, but not learnt."""
        name = f"{self.name}.{name}"
        if name not in self.store.fixed:
            self.store.fixed[name] = make(self.store.random(name))
        return self.store.fixed[name]


class Layer(Kind):
    """A function of one tensor. A subclass has a `name`, its options as fields, and a `build` method."""

    chooses_outputs: ClassVar[bool] = False
    can_scan: ClassVar[bool] = True  # on a larger image, it gives each window what it would give that window alone
    default_energy: ClassVar[str] = "euclidean"  # of a list of layers that ends in this one
    is_replaceable: ClassVar[bool] = False  # users may have had this name before ebl did, so their layer wins
    is_pretrained: ClassVar[bool] = False  # it brings trained weights, and scales its input itself
    is_stepwise: ClassVar[bool] = False  # it treats each position alone
    is_fixed: ClassVar[bool] = False  # `start_from` sets its weights, and training leaves them

    @property
    def levels(self) -> tuple[str, ...]:
        """Names its inner values in order, which others may read as NODE.NUMBER.LEVEL."""
        return ()

    @property
    def reads_batch(self) -> bool:
        """Says whether a sample's output in training depends on the other samples of its batch."""
        return False

    @property
    def borrows(self) -> str | None:
        """Names the layer whose weights this one uses, if there is one."""
        return None

    @property
    def export_refusal(self) -> str | None:
        """Says why a net with this layer cannot be exported as one forward pass, if it cannot."""
        return None

    @abstractmethod
    def build(self, scope: Scope, x: Tensor) -> Tensor: ...

    def applied(self, scope: Scope, x: Tensor) -> Tensor:
        timeline = scope.store.timelines.get(x)
        return self.build_padded(scope, x, timeline) if timeline else self.build(scope, x)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        """Builds the layer for signals of any length, so that each gets the output that it would get alone."""
        if not self.is_stepwise:
            raise self.error("this layer cannot tell a signal from its padding, and the signals may have any length.")
        y = self.build(scope, x)
        return y if y is x else scope.store.on_timeline(y, timeline)

    def start_from(self, samples: "TrainingSamples", name: str, x: Tensor) -> None:
        """Sets the weights whose start depends on the training samples. `x` is its input in their graph."""

    def scans_exactly(self, shape: Shape) -> bool:
        """Says whether the layer can scan with these options, if its input had this shape in training."""
        return self.can_scan

    def check_window(self, x: Tensor, window: Pair, padding: Pair = (0, 0)) -> None:
        self.check_size((x.shape[0], x.shape[1] + 2 * padding[0], x.shape[2] + 2 * padding[1]))
        if min(ops.slide(x.shape, window, (1, 1), padding)) < 1:
            raise self.error(
                f"a window of {show(window)} does not fit maps of {show(x.shape[1:])}. "
                "Use a smaller one, some padding, or a larger input.shape."
            )

    def check_size(self, shape: Shape) -> None:
        if math.prod(shape) > MAX_ELEMENTS:
            raise self.error(f"{show(shape)} is over the limit of {MAX_ELEMENTS:,} numbers. Use smaller sizes.")


class BuiltGraph(Protocol):
    """The tensors of a net, by the names of its variables, nodes and layers."""

    @property
    def store(self) -> Store: ...

    def __getitem__(self, name: str) -> Tensor: ...


class TrainingSamples(Protocol):
    """What a factor is given to start from: the model's weights, and its graph on the training samples."""

    parameters: dict[str, np.ndarray]  # views of the weights, which the factor may set

    @property
    def graph(self) -> BuiltGraph: ...

    def __len__(self) -> int: ...

    def values(self, outputs: dict[str, Tensor], count: int | None = None) -> Iterator[dict[str, np.ndarray]]:
        """Yields the values of tensors in batches, for all samples or for `count` that are spread among them."""
        ...


class Factor(Kind):
    """A term of the energy. Every kind has these keys."""

    shorthand = "between"
    alternatives: ClassVar[tuple[str, ...]] = ("between", "of")
    counts: ClassVar[tuple[int, ...]] = (2,)  # of its variables
    collapse_risk: ClassVar[str | None] = None  # what goes wrong if no wrong answer's energy is pushed up
    is_unbounded: ClassVar[bool] = False  # its energy can be negative, and fall without bound
    resists_collapse: ClassVar[bool] = False  # constant outputs do not minimise it, or it cannot pull towards them
    is_fitted: ClassVar[bool] = False  # its task fits it to the samples in one go, and no loss trains it
    default_loss: ClassVar[str | None] = None  # the name of the loss for a net that has this factor and names none
    neutral: ClassVar[float] = 0  # the energy of an answer that is neither likely nor unlikely

    between: Names | None = Field(None, description="two names of variables, nodes or layers")
    of: str | None = Field(None, description="one name")
    weight: float = Field(1, ge=-1e30, le=1e30, description="multiplies the energy")

    @property
    def variables(self) -> list[str]:
        return self.between or ([self.of] if self.of else [])

    @property
    def key(self) -> str:
        """Names its weights."""
        return "energy" if self.variables == ["layers", "label"] else ".".join(["factors", self.name, *self.variables])

    def applied_to(self, node: str, layers: Sequence[Layer]) -> "Factor":
        """Returns the factor that this one stands for as the `energy` of a list of layers, which is that node."""
        return self.model_copy(update={"between": [node, LABEL], "of": None})

    def start_from(self, samples: TrainingSamples) -> None:
        """Checks the samples before a stage trains on them, and sets the weights whose start depends on them."""

    def outputs(self, classes: int) -> int | None:
        """Says how many values it compares with a discrete variable, if that matters."""
        return classes

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        """Returns the energy of each state of a discrete variable, as [state, row, column]."""
        raise self.error(f"{self.name} takes real values, and no discrete variable.")

    def of_presence(self, scope: Scope, output: Tensor) -> Tensor:
        """Returns [2, 1, class]: the energies of each class of a set being absent, and present.

        Each class is a choice between two states. Where that takes two outputs, the first is held at 0.
        """
        if self.outputs(2) is None:
            raise self.error(f"{self.name} needs one class for each sample. For several labels, use multi_class.")
        if self.outputs(2) == 2:
            output = ops.concatenate([ops.fixed(np.zeros(output.shape)), output])
            return self.of_classes(scope, reshape(output, (2, 1, output.size // 2)), 2)
        return self.of_classes(scope, reshape(output, (1, 1, output.size)), 2)

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        """Returns the energy of real variables. A factor overrides it to read what their layers annotated them with."""
        first, *others = outputs
        return self.of_values(first, *(reshape(other, first.shape) for other in others))

    def of_values(self, *values: Tensor) -> Tensor:
        """Returns the energy of real values, which have equal sizes."""
        raise self.error(f"{self.name} needs classes, or a latent variable with `states`.")

    def of_states(self, scope: Scope, states: Shape) -> Tensor:
        """Returns the energy of each joint state of discrete variables."""
        raise self.error(f"{self.name} needs real values on one side. For discrete variables alone, use `table`.")

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor | None:
        """Returns what it takes one of its variables to be, given the other, if it implies that."""
        return None


LAYERS: dict[str, type[Layer]] = {}
FACTORS: dict[str, type[Factor]] = {}
ENERGIES: dict[str, type[Factor]] = {}  # the factors that a list of layers may end in
FactorType = TypeVar("FactorType", bound=type[Factor])
LayerType = TypeVar("LayerType", bound=type[Layer])


def register_layer(kind: LayerType) -> LayerType:
    """Lets nets name a subclass of `Layer`. It also serves as a decorator."""
    if not (isinstance(kind, type) and issubclass(kind, Layer)) or spelling(name := getattr(kind, "name", " ")) != name:
        raise InputError(f"{kind} is no subclass of eblcli.Layer that has a `name` in lower case.")
    if name in LAYERS and is_built_in(LAYERS[name]) and not LAYERS[name].is_replaceable:
        raise InputError(f"ebl has a layer '{name}' already. Choose another name.")
    LAYERS[name] = kind
    return kind


def register_factor(kind: FactorType) -> FactorType:
    """Lets nets list a subclass of `Factor` under `factors`."""
    FACTORS[kind.name] = kind
    return kind


def register_energy(kind: FactorType) -> FactorType:
    """Registers a factor that a list of layers may also name as its `energy`."""
    ENERGIES[kind.name] = kind
    return register_factor(kind)


def is_built_in(kind: type[Layer]) -> bool:
    return kind.__module__.startswith("eblcli.")


def show(shape: Shape) -> str:
    return "×".join(map(str, shape))


def unit_variance(shape: Shape, fan_in: np.ndarray | float) -> Draw:
    """Draws weights under which inputs of variance 1 give sums of variance 1."""
    return lambda random: (2 * random.random(shape, np.float32) - 1) * np.sqrt(3 / fan_in).astype(np.float32)


def as_maps(shape: Shape) -> Shape:
    """Returns [maps, rows, columns] for a shape that may also be [rows, columns] or [n]."""
    return (1, *shape) if len(shape) == 2 else (*shape, 1, 1)[:3]
