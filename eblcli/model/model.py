"""A net with its sizes settled, its weights, and the names of its answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Task
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, ancestors, constant, reshape
from eblcli.engine.memory import Layout
from eblcli.errors import InputError
from eblcli.modules.base import MOST_ELEMENTS, Layer, Scope, Store, show
from eblcli.modules.energies import Euclidean
from eblcli.modules.normalization import ContrastNorm, GlobalNorm
from eblcli.modules.stream import Stream

from .net import Net

MOST_WEIGHTS = 1 << 29
FLOATS = np.dtype(np.float32)


@dataclass(frozen=True)
class Wiring:
    """The tensors of one pass through a model."""

    input: Tensor
    layers: list[Tensor]
    output: Tensor
    answer: Tensor  # the output, in the units of regression targets
    energies: Tensor | None  # one for each class; regression has none, because its best answer is the output


class Model:
    def __init__(
        self, net: Net, task: Task, beta: float = 1, seed: int = 0, fixed: dict[str, np.ndarray] | None = None
    ) -> None:
        """Checks that the layers fit together. Nothing is compiled, and no weight is allocated yet."""
        self.net, self.task, self.beta = net, task, beta
        self.store = Store(seed, dict(fixed or {}))
        if not task.classes and not isinstance(net.energy, Euclidean):
            raise net.error(f"{net.energy.name} needs classes. {Task.REGRESSION_ADVICE}", "energy")
        tensors = ancestors([(wiring := self.wire(self.input())).energies or wiring.output])
        self.layout = Layout({name: tensor.shape for name, tensor in self.store.parameters.items()})
        if self.layout.size > MOST_WEIGHTS or sum(t.size for t in tensors if t.step and not t.shared) > MOST_ELEMENTS:
            limits = f"{MOST_WEIGHTS:,} weights, and {MOST_ELEMENTS:,} values for a sample"
            raise net.error(f"the net is over the limits of {limits}. Use smaller layers.", "layers")

    @cached_property
    def weights(self) -> np.ndarray:
        """All parameters, in one block."""
        return self.layout.pack(self.store.initial_weights())

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return self.layout.views(self.weights)

    def input(self, dtype: np.dtype = FLOATS) -> Tensor:
        return ops.samples("inputs", self.net.input.net_shape, dtype)

    @property
    def _needed(self) -> int | None:
        return self.net.energy.outputs(len(self.task.classes)) if self.task.classes else self.task.outputs

    @property
    def _chooser(self) -> int | None:
        """The layer that sets the number of outputs."""
        return max((index for index, layer in enumerate(self.net.layers) if layer.chooses_outputs), default=None)

    def states(self, x: Tensor, training: bool = False, stream: Stream | None = None) -> list[Tensor]:
        """The normalised input, and the output of each layer."""
        layers = self.net.layers
        trained = [state.shape for state in self.states(self.input())] if stream else [()] * (len(layers) + 1)
        states = [self._normalized(Scope(self.store, "input", stream=stream, trained_on=trained[0]), x)]
        chooser, outputs = self._chooser, self._needed or len(self.task.classes)
        for index, layer in enumerate(layers):
            scope = Scope(
                self.store, f"layers.{index}", training, outputs if index == chooser else None, stream, trained[index]
            )
            states.append(layer.build(scope, states[-1]))
            layer.check_size(states[-1].shape)
        return states

    def wire_scan(self, x: Tensor, stream: Stream) -> Tensor:
        """The energy of each class for every window of a stream of rows."""
        output = self.states(x, stream=stream)[-1]
        return self.net.energy.of_classes(Scope(self.store, "energy"), output, len(self.task.classes))

    def wire(self, x: Tensor, training: bool = False) -> Wiring:
        classes, layers, needed, chooser = self.task.classes, self.net.layers, self._needed, self._chooser
        first, *outputs = states = self.states(x, training)
        x = states[-1]
        if needed and x.size != needed:
            raise self._wrong_outputs(layers[chooser] if chooser is not None else None, x, needed)
        output = reshape(x, (x.size, 1, 1))
        scope = Scope(self.store, "energy", training)
        energies = self.net.energy.of_classes(scope, output, len(classes)) if classes else None
        answer = output if classes else self.standardized(output, "output", undo=True)
        return Wiring(first, outputs, output, answer, energies)

    def standardized(self, x: Tensor, name: str, undo: bool = False) -> Tensor:
        """Under `normalize: standard`, each map goes to mean 0 and variance 1 by the training data's statistics."""
        if self.net.input.normalize != "standard":
            return x
        neutral = np.repeat(np.array([[0], [1]], np.float32), x.shape[0], 1)
        mean, deviation = Scope(self.store, name).fixed("statistics", lambda _: neutral).reshape(neutral.shape)
        if undo:
            return ops.scale_and_shift(x, constant(deviation), constant(mean))
        return ops.scale_and_shift(ops.scale_and_shift(x, None, constant(-mean)), constant(1 / deviation), None)

    def _normalized(self, scope: Scope, x: Tensor) -> Tensor:
        how = self.net.input.normalize
        x = self.standardized(x, "input")
        if how in ("global", "local"):
            x = GlobalNorm().build(scope, x)
        if how == "local":  # with the whole sample at variance 1, a fixed threshold leaves faint noise faint
            x = ContrastNorm(size=(7, 7), threshold=1).build(scope, x)
        return x

    def _wrong_outputs(self, layer: Layer | None, x: Tensor, needed: int) -> InputError:
        what = f"{len(self.task.classes)} classes" if self.task.classes else f"{needed} target values"
        message = (
            f"the net gives {show(x.shape) if x.size > x.shape[0] else x.size} outputs, but {self.net.energy.name} "
            f"needs {needed} for {what}. End with a plain `full`, which takes its size from the data."
        )
        return layer.error(message) if layer else self.net.error(message, "layers")

    def take_weights(self, other: "Model") -> list[str]:
        """Copies the parameters that agree in name and shape, and returns their names. Other classes start anew."""
        mine, theirs = self.parameters, other.parameters
        taken = [name for name in mine if name in theirs and mine[name].shape == theirs[name].shape]
        if self.task.classes != other.task.classes:
            taken = [name for name in taken if not name.startswith((f"layers.{self._chooser}.", "energy."))]
        for name in taken:
            mine[name][...] = theirs[name]
        return taken
