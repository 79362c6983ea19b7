"""Dilated convolution, as an ordinary one over rearranged rows and columns."""

import math

import numpy as np

from ..connectivity import Connectivity
from ..graph import Pair, Tensor
from .convolution import convolve
from .indexing import remap
from .pooling import slide

MAX_WINDOWS_PER_OUTPUT = 1.5  # along one axis. With more, copying each output's inputs is taken to be cheaper


def dilated_window(kernel: Pair, dilation: Pair) -> Pair:
    """Returns the rows and columns that a kernel spans when its weights lie `dilation` apart."""
    return dilation[0] * (kernel[0] - 1) + 1, dilation[1] * (kernel[1] - 1) + 1


def convolve_dilated(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    connectivity: Connectivity,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
) -> Tensor:
    """Convolves with kernels whose weights lie `dilation` apart. The gaps between them cost no products."""
    kernel = (weights.shape[1], weights.shape[2])
    counts = slide(x.shape, dilated_window(kernel, dilation), stride, padding)
    (rows, down, kept_rows), (columns, across, kept_columns) = map(_arrangement, counts, kernel, stride, dilation)
    arranged = remap(x, rows - padding[0], columns - padding[1])
    return remap(convolve(arranged, weights, bias, connectivity, (down, across)), kept_rows, kept_columns)


def _arrangement(outputs: int, kernel: int, stride: int, dilation: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Returns, for one axis, the inputs to convolve without dilation, the stride, and where each output falls."""
    inputs, step, places = _phases(outputs, kernel, stride, dilation)
    if places.max() + 1 <= MAX_WINDOWS_PER_OUTPUT * outputs:
        return inputs, step, places
    windows = np.arange(outputs)[:, None] * stride + np.arange(kernel) * dilation
    return windows.ravel(), kernel, np.arange(outputs)


def _phases(outputs: int, kernel: int, stride: int, dilation: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Returns an arrangement in which neighbouring windows share their inputs.

    A phase is a run of inputs that lie `dilation` apart, and each output reads neighbours within one phase. The phases
    are laid end to end, and the windows that straddle two of them are dropped.
    """
    phase_count, step = dilation // math.gcd(stride, dilation), stride // math.gcd(stride, dilation)
    inputs: list[int] = []
    places = np.zeros(outputs, np.int64)
    for phase in range(min(phase_count, outputs)):
        inputs += [inputs[-1] for _ in range(-len(inputs) % step)]  # so that a window starts where the phase does
        count = len(range(phase, outputs, phase_count))
        places[phase::phase_count] = len(inputs) // step + np.arange(count)
        inputs += (phase * stride + place * dilation for place in range((count - 1) * step + kernel))
    return np.array(inputs), step, places
