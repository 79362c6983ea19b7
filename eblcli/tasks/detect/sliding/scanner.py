"""The energies of all windows of several pictures, with strips of them in the lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eblcli.engine import ops
from eblcli.engine.executor import Executor, lanes
from eblcli.engine.graph import Pair, Tensor
from eblcli.model.model import FLOATS, Model
from eblcli.modules.stream import Stream, first_exact_row, position

STRIP_PIXELS = 56  # of new windows across a strip. Wider strips overlap less, and narrower ones fit the cache
ROUND_PIXELS = 16  # rows that a lane takes at a time. Winograd's method needs a few in the last layers too


@dataclass(frozen=True)
class _Run:
    """Some rows of cells of one strip, and where in a lane they are streamed."""

    picture: int
    top: int
    left: int
    rows: int
    lane: int
    start: int


class Scanner:
    """Shares the work of neighbouring windows, for a net that has no `windows.scan_obstacle`.

    Runs are whole rounds, and begin at the same place in one, so no bit depends on how threads cut the strips.
    """

    def __init__(self, model: Model, threads: int, strip_pixels: int = STRIP_PIXELS) -> None:
        maps, rows, columns = model.net.input.net_shape
        layers = model.net.layers or []
        self.model, self.window, self._threads = model, (rows, columns), threads

        # A trial that is surely wide enough shows the stride, and how many columns the layers use up.
        steps = [
            getattr(layer, "stride", None) or getattr(layer, "size", (1, 1))
            for layer in layers
            if hasattr(layer, "stride")
        ]
        tall = int(np.prod([step[0] for step in steps]))
        wide = (4 + 2 * len(layers)) * (columns + 16 * int(np.prod([step[1] for step in steps])))
        trial, _ = self._build((maps, tall, wide), FLOATS)
        self.stride = down, across = position(trial).stride
        self._cells = max(1, ROUND_PIXELS // down), max(strip_pixels, columns) // across or 1
        self._shape = (maps, self._cells[0] * down, wide - (trial.shape[2] - self._cells[1]) * across)
        energies, _ = self._build(self._shape, FLOATS)
        self._top_row = position(energies).row  # of the first round's cells
        self._first_exact_row = self._top_row + self._in_rounds(first_exact_row(energies) - self._top_row)
        self._executors: dict[np.dtype, Executor] = {}

    def _build(self, shape: tuple[int, ...], dtype: np.dtype) -> tuple[Tensor, Stream]:
        stream = Stream()
        return self.model.build_scan(ops.samples("inputs", shape, dtype), stream), stream

    def _in_rounds(self, rows: int) -> int:
        return rows + -rows % self._cells[0]

    @property
    def margin(self) -> int:
        """Rows of pixels beyond a window that can change the rounding of its energies."""
        return max(self._first_exact_row, 1 - self._top_row - self.window[0] // self.stride[0]) * self.stride[0]

    def grid(self, size: Pair, overhang: Pair) -> Pair:
        """Counts the rows and columns of windows on a picture, which may hang so many cells over each edge."""
        rows, columns = ((size[i] - self.window[i]) // self.stride[i] + 1 + 2 * overhang[i] for i in (0, 1))
        return max(rows, 0), max(columns, 0)

    def energies(self, pictures: Sequence[np.ndarray], overhang: Pair = (0, 0)) -> list[np.ndarray]:
        """Returns [class, row, column] for each [map, row, column] picture, whose edges are repeated outwards."""
        grids = [self.grid(picture.shape[1:], overhang) for picture in pictures]
        results = [np.empty((len(self.model.fields.classes), *grid), np.float32) for grid in grids]
        width, lag = self._threads * lanes(), self._first_exact_row - self._top_row
        runs, length = self._plan(grids, width, lag)
        if not runs:
            return results

        (maps, rows, columns), (down, across), rounds = self._shape, self.stride, length // self._cells[0]
        streams = np.zeros((width, maps, rounds * rows, columns), pictures[0].dtype)
        for run in runs:
            top = (run.top - overhang[0] - self._first_exact_row) * down
            left = (run.left - overhang[1]) * across
            _copy_with_edges(
                streams[run.lane, :, run.start * down : (run.start + lag + run.rows) * down],
                pictures[run.picture],
                top,
                left,
            )
        inputs = np.ascontiguousarray(streams.reshape(width, maps, rounds, rows, columns).swapaxes(1, 2))
        order = np.arange(width * rounds).reshape(width, rounds).T.ravel()
        found = self._executor(inputs.dtype).run({"weights": self.model.weights, "inputs": inputs}, order)["energies"]
        found = found.reshape(rounds, width, -1, *self._cells).transpose(1, 2, 0, 3, 4)
        found = found.reshape(width, -1, rounds * self._cells[0], self._cells[1])
        for run in runs:
            target = results[run.picture][:, run.top : run.top + run.rows, run.left : run.left + self._cells[1]]
            target[...] = found[run.lane, :, run.start + lag :][:, : target.shape[1], : target.shape[2]]
        return results

    def _plan(self, grids: list[Pair], width: int, lag: int) -> tuple[list[_Run], int]:
        """Lays the strips end to end, and cuts them into lanes of equal length. Each run first refills the memory."""
        strips = [
            (i, left, self._in_rounds(rows))
            for i, (rows, columns) in enumerate(grids)
            if rows
            for left in range(0, columns, self._cells[1])
        ]
        length = self._in_rounds(-(-sum(rows + lag for *_, rows in strips) // width) + lag)
        runs, lane, used = [], 0, 0
        for picture, left, rows in strips:
            top = 0
            while top < rows:
                if used + lag >= length:
                    lane, used = lane + 1, 0
                runs.append(_Run(picture, top, left, min(rows - top, length - used - lag), lane, used))
                top, used = top + runs[-1].rows, used + lag + runs[-1].rows
        return runs, length

    def _executor(self, dtype: np.dtype) -> Executor:
        if dtype not in self._executors:
            energies, stream = self._build(self._shape, dtype)
            assert energies.shape[1:] == self._cells
            self._executors[dtype] = Executor(
                self.model.layout, {"energies": energies}, self._threads, memory=stream.memory
            )
        return self._executors[dtype]


def _copy_with_edges(target: np.ndarray, picture: np.ndarray, top: int, left: int) -> None:
    (_, rows, columns), (_, height, width) = target.shape, picture.shape
    start, stop = min(max(-left, 0), columns), max(min(width - left, columns), 0)
    is_inside = 0 <= top <= height - rows
    lines = slice(top, top + rows) if is_inside else np.minimum(np.maximum(np.arange(top, top + rows), 0), height - 1)
    target[:, :, start:stop] = picture[:, lines, max(left + start, 0) : max(left + stop, 0)]
    if stop - start < columns:
        target[:, :, :start] = picture[:, lines, :1]
        target[:, :, stop:] = picture[:, lines, -1:]
