"""The operations that graphs are made of. Each says which kernel computes it, and what its derivatives are.

A sample's tensor has the shape (maps, rows, columns). A second derivative follows the gradient's rule with every
local slope squared.
"""

from .convolution import convolve, convolve_fixed
from .dense import dense
from .maps import delay, mean_over, one_hot, one_of_k_distances, pad, remap, repeat, scale_and_shift, spread, sum_over
from .pointwise import (
    absolute,
    add,
    affine,
    copy,
    divide,
    exp,
    half_square,
    keep_where_positive,
    log,
    maximum,
    multiply,
    relu,
    sigmoid,
    sqrt,
    stdsig,
    subtract,
    tanh,
)
from .pooling import least, max_pool, slide, sum_pool
from .samples import batch_share, noise, samples, warp

__all__ = [
    "absolute",
    "add",
    "affine",
    "batch_share",
    "convolve",
    "convolve_fixed",
    "copy",
    "delay",
    "dense",
    "divide",
    "exp",
    "half_square",
    "keep_where_positive",
    "least",
    "log",
    "max_pool",
    "maximum",
    "mean_over",
    "multiply",
    "noise",
    "one_hot",
    "one_of_k_distances",
    "pad",
    "relu",
    "remap",
    "repeat",
    "samples",
    "scale_and_shift",
    "sigmoid",
    "slide",
    "spread",
    "sqrt",
    "stdsig",
    "subtract",
    "sum_over",
    "sum_pool",
    "tanh",
    "warp",
]
