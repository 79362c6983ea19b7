"""Reads an ONNX file into plain nodes and arrays. Only this file of the import uses the package `onnx`."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from eblcli.engine.resources import require_memory
from eblcli.errors import InputError
from eblcli.model.model import MAX_WEIGHTS
from eblcli.modules.steps import require

MAX_FILE_BYTES = (1 << 31) - 1  # of any protocol buffer
MAX_NODES = 50_000
OLDEST_OPSET, NEWEST_OPSET = 7, 25
STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass
class Node:
    """Its attributes are marked as they are read, so that one which no translation knows can be refused."""

    operator: str
    inputs: list[str]  # an optional one that is left out is ""
    outputs: list[str]
    opset: int
    attributes: dict[str, Any]
    read: set[str] = field(default_factory=set)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.attributes.get(name, default)

    def __getitem__(self, name: str) -> Any:
        require(name in self.attributes, f"the attribute {name} is missing")
        return self.get(name)

    def choice(self, name: str, *supported: Any) -> Any:
        """Returns an attribute, which must be one of these values. The first is its default."""
        value = self.get(name, supported[0])
        require(value in supported, f"ebl cannot honour {name} = {value}")
        return value


class Input(NamedTuple):
    dtype: np.dtype
    shape: tuple[int | None, ...]  # None where any length will do


@dataclass
class OnnxFile:
    path: Path
    nodes: list[Node]
    constants: dict[str, Callable[[], np.ndarray]]  # read on demand, so that a refusal is quick
    inputs: dict[str, Input]
    outputs: list[str]
    producer: str
    metadata: dict[str, str]
    digest: Any  # a hash of the file, and of the external data that has been read


def read_file(path: Path) -> OnnxFile:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} is no ONNX file, since those have at most 2 GiB.")
    require_memory(4 * size)
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer to the model. Fetch that with: git lfs pull")
    try:
        return _plain(onnx.ModelProto.FromString(content), path, hashlib.sha256(content))
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        reason = "" if isinstance(error, DecodeError) else f": {error}"
        raise InputError(f"{path} is damaged, or is not an ONNX file{reason}.") from None


def _plain(model: Any, path: Path, digest: Any) -> OnnxFile:
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    require(graph.output and model.opset_import, "it holds no graph")
    opset = opsets[0] if opsets else NEWEST_OPSET
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise InputError(f"{path} has opset {opset}, and ebl reads {OLDEST_OPSET} to {NEWEST_OPSET}. Export it as 17.")
    if len(graph.node) > MAX_NODES or sum(math.prod(tensor.dims) for tensor in graph.initializer) > MAX_WEIGHTS:
        raise InputError(f"{path} is over the limits of {MAX_NODES:,} nodes and {MAX_WEIGHTS:,} weights.")
    array = partial(_array, model=path, digest=digest)
    constants: dict[str, Callable[[], np.ndarray]] = {x.name: partial(array, x) for x in graph.initializer}
    nodes = [
        Node(
            node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}",
            list(node.input),
            list(node.output),
            opset,
            {attribute.name: _attribute(attribute, array) for attribute in node.attribute},
        )
        for node in graph.node
    ]
    inputs = {x.name: _input(x.type.tensor_type) for x in graph.input if x.name not in constants}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    require(all(isinstance(text, str) for text in (*metadata, *metadata.values())), "its metadata is not UTF-8")
    return OnnxFile(
        path, nodes, constants, inputs, [x.name for x in graph.output], model.producer_name, metadata, digest
    )


def dtype_of(code: int) -> np.dtype:
    """Returns the type in which ebl holds numbers of one of ONNX's types. Short floats become float32."""
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    return np.dtype(np.float32) if code in (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16) else dtype


def _input(kind: Any) -> Input:
    shape = tuple(side.dim_value if side.dim_value > 0 else None for side in kind.shape.dim)
    return Input(dtype_of(kind.elem_type) if kind.elem_type else np.dtype(object), shape)


def _attribute(attribute: Any, array: Callable[[Any], np.ndarray]) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _array(tensor: Any, model: Path, digest: Any) -> np.ndarray:
    require(min(tensor.dims, default=0) >= 0 and math.prod(tensor.dims) <= MAX_WEIGHTS, "an array has no sound shape")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        content = _external_data(tensor, model)
        digest.update(content)
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    return onnx.numpy_helper.to_array(tensor).astype(dtype_of(tensor.data_type), copy=False)


def _external_data(tensor: Any, model: Path) -> bytes:
    """Reads from a file beside the model. A model could otherwise name any file, and carry it off in its weights."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    name, offset = entries.get("location", ""), int(entries.get("offset", 0))
    path = model.parent / name
    # A link may lead where the model's own does, as both do in the cache of a hub.
    homes = {model.parent.resolve(), model.resolve().parent}
    if path.parent != model.parent or path.resolve().parent not in homes:
        raise InputError(f"{model} keeps weights in '{name}', and ebl reads only files that lie beside it.")
    if not path.is_file():
        raise InputError(f"{model} keeps its weights in {path}, which is missing. Copy that beside it.")
    length = math.prod(tensor.dims) * np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize
    if not 0 <= offset <= path.stat().st_size - length or int(entries.get("length", length)) != length:
        raise InputError(f"{path} is cut short, or belongs to another ONNX file.")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
