import re
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from eblcli.config.document import origin_of
from eblcli.config.options import Count, Index, Margin, Size, spelling, split_sizes
from eblcli.data.formats.matrix import read_matrix
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor

from . import connections
from .base import Layer, Product, Scope, unit_variance

CALL = re.compile(r"(ftbl|rtbl)\s*\((.*)\)")


def _name_or_pairs(value: Any) -> Any:
    """A file is read at once, so that a run's net.yaml stands alone."""
    if not isinstance(value, str):
        return value
    if value.lower().endswith(".mat"):
        return read_matrix(origin_of(value).folder / value).tolist()
    if spelling(value) in ("lenet5", "one_to_one") or CALL.fullmatch(spelling(value)):
        return spelling(value)
    raise ValueError("expected lenet5, one_to_one, 'ftbl(a, b)' or 'rtbl(a, b, n)', pairs, or a .mat file")


class Convolution(Layer):
    """Each row of a connection table filters one input map with a kernel of its own, and adds it to one output map."""

    name = "convolution"
    chooses_outputs = True
    alternatives = ("maps", "ftbl", "rtbl", "table")
    hints = {"kernel_size": "kernel", "size": "kernel", "filters": "maps", "outputs": "maps", "channels": "maps"}

    kernel: Size = Field(description="rows and columns; it is not flipped")
    stride: Size = (1, 1)
    padding: Margin = Field((0, 0), description="zeros on each side")
    maps: Count | None = Field(None, description="this many outputs, each reading every input")
    ftbl: Annotated[tuple[Count, Count], BeforeValidator(split_sizes)] | None = Field(
        None, description="[inputs, outputs], fully connected"
    )
    rtbl: Annotated[tuple[Count, Count, Count], BeforeValidator(split_sizes)] | None = Field(
        None, description="[inputs, outputs, fan-in], drawn from the seed so that inputs are used equally"
    )
    table: Annotated[list[tuple[Index, Index]] | str, BeforeValidator(_name_or_pairs)] | None = Field(
        None, description="`lenet5`, `one_to_one`, `ftbl(a, b)`, `rtbl(a, b, n)`, [from, to] pairs, or a `.mat` file"
    )
    bundle: Count = Field(1, description="with `rtbl`, this many outputs read the same inputs; 4 is fastest")
    bias: bool = True
    unit_norm: bool = Field(False, description="keep the kernels that read each input map at length 1, together")

    @classmethod
    def _known_keys(cls, table: dict[str, Any]) -> Any:
        return super()._known_keys(_rejoined(table))

    def resolve(self) -> None:
        if isinstance(self.table, str) and (call := CALL.fullmatch(self.table)):
            sizes = split_sizes(call[2])
            if len(sizes) != 2 + (call[1] == "rtbl") or not all(size.isdecimal() and int(size) for size in sizes):
                raise self.error("write ftbl(inputs, outputs) or rtbl(inputs, outputs, fan-in).", "table")
            setattr(self, call[1], tuple(map(int, sizes)))
            self.table = None
        if self.rtbl and self.rtbl[2] > self.rtbl[0]:
            raise self.error(f"a map cannot read {self.rtbl[2]} of {self.rtbl[0]} inputs. Lower the fan-in.", "rtbl")

    def scans_exactly(self, shape: Shape) -> bool:
        return self.can_scan and not any(self.padding)

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.stream:
            self.check_window(x, self.kernel, self.padding)
        table, weight, bias = self._arrays(scope, x, self.kernel[0] * self.kernel[1])
        if scope.stream:
            x = scope.stream.windows(x, self.kernel, self.stride)
            return ops.convolve(x, weight, bias, table, self.stride)
        y = ops.convolve(x, weight, bias, table, self.stride, self.padding, scope.few)
        scope.offer(Product(self._product(table), weight, x.shape, y.shape))
        return y

    def _product(self, table: np.ndarray) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda x, weight: ops.convolve(x, weight, None, table, self.stride, self.padding)

    def _arrays(self, scope: Scope, x: Tensor, taps: float) -> tuple[np.ndarray, Tensor, Tensor | None]:
        """The table, the kernels and the bias. Each kernel adds `taps` terms to an output."""
        needed = scope.outputs[0] if scope.outputs else None
        table = scope.fixed("table", lambda random: self._table(x.shape[0], needed, random).astype(np.int32))
        if fault := connections.fault(table, x.shape[0]):
            raise self.error(fault, "table")
        fan_in, shape = np.bincount(table[:, 1]) * taps, (len(table), *self.kernel)
        self.check_size(shape)
        weight = scope.parameter("weight", shape, unit_variance(shape, fan_in[table[:, 1], None, None]))
        if self.unit_norm:
            scope.keep_unit_norm(weight, table[:, 0, None, None])
        return table.astype(np.int64), weight, scope.parameter("bias", fan_in.shape, 0) if self.bias else None

    def _table(self, inputs: int, needed: int | None, random: np.random.Generator) -> np.ndarray:
        if isinstance(self.table, list):
            return np.array(self.table)
        if self.table == "one_to_one":
            return connections.one_to_one(inputs)
        expected, outputs, *fan_in = (6, 16) if self.table else self.ftbl or self.rtbl or (inputs, self.maps or needed)
        if outputs is None:
            raise self.error("say how many maps it makes, with one of: maps, ftbl, rtbl, table.")
        if expected != inputs:
            raise self.error(f"the table is for {expected} input maps, but {inputs} arrive. Change one to match.")
        if outputs * (fan_in[0] if fan_in else inputs) > connections.MAX_CONNECTIONS:
            raise self.error(f"a table may have at most {connections.MAX_CONNECTIONS:,} connections. Use fewer maps.")
        if self.table:
            return connections.lenet5()
        return (
            connections.random(inputs, outputs, fan_in[0], random, self.bundle)
            if fan_in
            else connections.full(inputs, outputs)
        )


def _rejoined(options: dict[str, Any]) -> dict[str, Any]:
    """Inside braces, YAML cuts `table: rtbl(8, 24, 4)` at its commas, into the keys `table`, `24` and `4)`."""
    joined: dict[str, Any] = {}
    for key, value in options.items():
        last = next(reversed(joined), None)
        if last and isinstance(joined[last], str) and joined[last].count("(") > joined[last].count(")"):
            joined[last] = f"{joined[last]}, {key}"
        else:
            joined[key] = value
    return joined
