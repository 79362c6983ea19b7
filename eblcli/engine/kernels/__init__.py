"""The compiled code. A kernel takes a range of independent units, then pointers and sizes, and checks no bounds.
Its extents stand beside it, and are checked when a program is written.

Modules load on first use, as in `kernels.dense.product`, so that building a graph does not import Numba.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import (
        activations,
        attention,
        bfloat16,
        blocks,
        channels_last,
        convolution,
        dense,
        depthwise,
        few_channels,
        interpreter,
        jit,
        lasso,
        maps,
        mixing,
        packed,
        panels,
        pointwise,
        pooling,
        processor,
        resample,
        routines,
        samples,
        sparse,
        statistics,
        store,
        update,
        vectors,
        warp,
    )

__all__ = [
    "activations",
    "attention",
    "bfloat16",
    "blocks",
    "channels_last",
    "convolution",
    "dense",
    "depthwise",
    "few_channels",
    "interpreter",
    "jit",
    "lasso",
    "maps",
    "mixing",
    "packed",
    "panels",
    "pointwise",
    "pooling",
    "processor",
    "resample",
    "routines",
    "samples",
    "sparse",
    "statistics",
    "store",
    "update",
    "vectors",
    "warp",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
