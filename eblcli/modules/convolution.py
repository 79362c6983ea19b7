import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from eblcli.config.document import origin_of
from eblcli.config.options import Count, Index, Margin, Size, spelling, split_sizes
from eblcli.data.formats.matrix import read_matrix
from eblcli.engine import ops
from eblcli.engine.connectivity import Connectivity, Dense, Grouped, SparseTable
from eblcli.engine.graph import Shape, Tensor

from . import connections
from .base import Layer, Scope, register_layer, unit_variance
from .timeline import Timeline

CALL = re.compile(r"(ftbl|rtbl)\s*\((.*)\)")


def _name_or_pairs(value: Any) -> Any:
    """Returns a table's name or its pairs. A file is read at once, so that a run's net.yaml stands alone."""
    if not isinstance(value, str):
        return value
    if value.lower().endswith(".mat"):
        return read_matrix(origin_of(value).folder / value).tolist()
    if spelling(value) in ("lenet5", "one_to_one") or CALL.fullmatch(spelling(value)):
        return spelling(value)
    raise ValueError("expected lenet5, one_to_one, 'ftbl(a, b)' or 'rtbl(a, b, n)', pairs, or a .mat file")


def _count_or_depthwise(value: Any) -> Any:
    if isinstance(value, str) and spelling(value) == "depthwise":
        return "depthwise"
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError("expected a whole number above 0, or depthwise")
    return value


class ConvolutionBase(Layer):
    """Holds the options, connectivity and weights that all kinds of convolution have."""

    chooses_outputs = True
    alternatives = ("maps", "ftbl", "rtbl", "table")
    hints = {"kernel_size": "kernel", "size": "kernel", "filters": "maps", "outputs": "maps", "channels": "maps"}

    kernel: Size = Field(description="rows and columns; it is not flipped")
    stride: Size = (1, 1)
    padding: Margin = Field((0, 0), description="zeros on each side")
    maps: Count | None = Field(None, description="this many outputs, each reading every input")
    groups: Annotated[Count | Literal["depthwise"], BeforeValidator(_count_or_depthwise)] | None = Field(
        None,
        description="each output reads only the inputs of its group; `depthwise` makes a group of each input map, "
        "and by default as many outputs",
    )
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
        if self.groups and (self.ftbl or self.rtbl or self.table is not None):
            raise self.error("a table says already which maps are connected. Use groups with maps.", "groups")
        if self.rtbl and self.rtbl[2] > self.rtbl[0]:
            raise self.error(f"a map cannot read {self.rtbl[2]} of {self.rtbl[0]} inputs. Lower the fan-in.", "rtbl")

    def scans_exactly(self, shape: Shape) -> bool:
        return self.can_scan and not any(self.padding)

    def _arrays(self, scope: Scope, x: Tensor, taps: float) -> tuple[Connectivity, Tensor, Tensor | None]:
        """Returns the connectivity, the kernels and the bias. Each kernel adds `taps` terms to an output."""
        connectivity = self._connectivity(scope, x.shape[0])
        shape = (connectivity.kernel_count, *self.kernel)
        self.check_size(shape)
        weight = scope.parameter("weight", shape, unit_variance(shape, connectivity.fan_in() * taps))
        scope.store.connectivity[scope.name] = connectivity
        if self.unit_norm:
            scope.keep_unit_norm(weight, connectivity.pairs()[:, 0, None, None])
        return connectivity, weight, scope.parameter("bias", (connectivity.outputs,), 0) if self.bias else None

    def _connectivity(self, scope: Scope, inputs: int) -> Connectivity:
        """Returns the connectivity. Only a sparse table is stored, since the options imply the others."""
        if self.table == "one_to_one":
            return Grouped(inputs, inputs, groups=inputs)
        if self.table is not None or self.rtbl:
            table = scope.fixed("table", lambda random: self._table(inputs, random).astype(np.int32))
            if problem := connections.problem(table, inputs):
                raise self.error(problem, "table")
            return SparseTable(table)
        if self.ftbl:
            self._check_inputs(self.ftbl[0], inputs)
            return Dense(*self.ftbl)
        if self.groups == "depthwise":
            return self._grouped(inputs, self.maps or inputs, groups=inputs)
        if not (outputs := self.maps or (scope.outputs and scope.outputs[0])):
            raise self.error("say how many maps it makes, with one of: maps, ftbl, rtbl, table.")
        return self._grouped(inputs, outputs, self.groups) if self.groups else Dense(inputs, outputs)

    def _grouped(self, inputs: int, outputs: int, groups: int) -> Grouped:
        if inputs % groups or outputs % groups:
            raise self.error(
                f"{inputs} input maps and {outputs} output maps do not make {groups} equal groups. "
                "The number of groups must divide both.",
                "groups",
            )
        return Grouped(inputs, outputs, groups)

    def _table(self, inputs: int, random: np.random.Generator) -> np.ndarray:
        if isinstance(self.table, list):
            return np.array(self.table)
        if not self.rtbl:
            self._check_inputs(6, inputs)
            return connections.lenet5()
        expected, outputs, fan_in = self.rtbl
        self._check_inputs(expected, inputs)
        if outputs * fan_in > connections.MAX_CONNECTIONS:
            raise self.error(f"a table may have at most {connections.MAX_CONNECTIONS:,} connections. Use fewer maps.")
        return connections.random(inputs, outputs, fan_in, random, self.bundle)

    def _check_inputs(self, expected: int, inputs: int) -> None:
        if expected != inputs:
            raise self.error(f"the table is for {expected} input maps, but {inputs} arrive. Change one to match.")


@register_layer
class Convolution(ConvolutionBase):
    """Each row of a connection table filters one input map with a kernel of its own, and adds it to one output map."""

    name = "convolution"

    dilation: Size | None = Field(None, description="the distance between a kernel's weights, by default 1")

    @property
    def is_dilated(self) -> bool:
        return self.dilation not in (None, (1, 1))

    def scans_exactly(self, shape: Shape) -> bool:
        return super().scans_exactly(shape) and not self.is_dilated

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        dilation = self.dilation or (1, 1)
        if not scope.stream:
            self.check_window(x, ops.dilated_window(self.kernel, dilation), self.padding)
        connectivity, weight, bias = self._arrays(scope, x, self.kernel[0] * self.kernel[1])
        if self.is_dilated:
            return ops.convolve_dilated(x, weight, bias, connectivity, self.stride, self.padding, dilation)
        if scope.stream:
            x = scope.stream.windows(x, self.kernel, self.stride)
            return ops.convolve(x, weight, bias, connectivity, self.stride)
        y = ops.convolve(x, weight, bias, connectivity, self.stride, self.padding)
        scope.offer(y)
        return y

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        y, window = self.build(scope, x), ops.dilated_window(self.kernel, self.dilation or (1, 1))
        return scope.store.on_timeline(y, timeline.windowed(y.shape[2], window[1], self.stride[1], self.padding[1]))


def _rejoined(options: dict[str, Any]) -> dict[str, Any]:
    """Rejoins `table: rtbl(8, 24, 4)`, which YAML cuts inside braces into the keys `table`, `24` and `4)`."""
    joined: dict[str, Any] = {}
    for key, value in options.items():
        last = next(reversed(joined), None)
        if last and isinstance(joined[last], str) and joined[last].count("(") > joined[last].count(")"):
            joined[last] = f"{joined[last]}, {key}"
        else:
            joined[key] = value
    return joined
