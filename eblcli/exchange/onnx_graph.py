"""Collects the nodes of an ONNX graph."""

from typing import Any

import numpy as np
import onnx

OPSET, IR_VERSION = 17, 8


class Graph:
    """Values are named by strings. Each is [batch, maps, rows, columns], unless it is an output."""

    def __init__(self, is_scanning: bool) -> None:
        self.is_scanning = is_scanning  # the input may be larger than in training
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input that is no name becomes a constant: int64 if it is a list, and otherwise float32."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = attributes.pop("name", f"{kind.lower()}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        return self._stored(np.array(value, np.int64 if isinstance(value, list) else np.float32))

    def doubles(self, values: Any, *shape: int) -> str:
        """A constant in float64."""
        return self._stored(np.array(values, np.float64).reshape(shape))

    def _stored(self, array: np.ndarray) -> str:
        self.constants.append(onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, [0, *shape])

    def pad(self, x: str, before: tuple[int, ...], after: tuple[int, ...], mode: str = "constant") -> str:
        return self("Pad", x, [0, 0, *before, 0, 0, *after], mode=mode)

    def mean(self, x: str, *axes: int) -> str:
        return self("ReduceMean", x, axes=axes)

    def total(self, x: str) -> str:
        return self("ReduceSum", x, [1, 2, 3])

    def scale_and_shift(self, x: str, gain: np.ndarray | None, bias: np.ndarray | None) -> str:
        x = x if gain is None else self("Mul", x, gain.reshape(-1, 1, 1))
        return x if bias is None else self("Add", x, bias.reshape(-1, 1, 1))

    def filter(self, x: str, maps: int, kernel: np.ndarray, stride: tuple[int, ...] = (1, 1)) -> str:
        """Each map alone, with one kernel."""
        return self("Conv", x, np.tile(kernel, (maps, 1, 1, 1)), group=maps, strides=stride)

    def for_each_sample(self, values: np.ndarray, like: str) -> str:
        batch = self("Shape", like, start=0, end=1)
        return self("Expand", values[None], self("Concat", batch, [1, 1, 1], axis=0))
