"""Collects the nodes of an ONNX graph."""

from typing import Any

import numpy as np
import onnx

OPSET, IR_VERSION = 17, 8
FLOAT, DOUBLE, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64


class Graph:
    """Values are named by strings, and the first axis of each is the batch."""

    def __init__(self, prefix: str = "") -> None:
        """A graph within another needs a `prefix`, since they share one set of names."""
        self._prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input that is no name becomes a constant: int64 if it is a list, and otherwise float32."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = attributes.pop("name", f"{self._prefix}{kind.lower()}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(kind, names, [name], **attributes))
        return name

    def largest(self, x: str, count: int) -> tuple[str, str]:
        """Returns the `count` largest values of a vector, and their indices."""
        values = self("TopK", x, [count])
        self.nodes[-1].output.append(f"{values}_indices")
        return values, f"{values}_indices"

    def _constant(self, value: Any) -> str:
        return self._stored(np.array(value, np.int64 if isinstance(value, list) else np.float32))

    def doubles(self, values: Any, *shape: int) -> str:
        """Adds a constant in float64."""
        return self._stored(np.array(values, np.float64).reshape(shape))

    def _stored(self, array: np.ndarray) -> str:
        self.constants.append(onnx.numpy_helper.from_array(array, f"{self._prefix}constant_{len(self.constants)}"))
        return self.constants[-1].name

    def reshape(self, x: str, *shape: int) -> str:
        """Gives each sample this shape."""
        return self("Reshape", x, [0, *shape])
