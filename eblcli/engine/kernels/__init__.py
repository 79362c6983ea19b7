"""The compiled code. A kernel takes a range of independent units, then pointers and sizes, and checks no bounds.

Modules load on first use, as in `kernels.dense.forward`, so that building a graph does not import Numba.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import (
        blocks,
        convolution,
        dense,
        jit,
        maps,
        mixing,
        player,
        pointwise,
        pooling,
        resample,
        routines,
        samples,
        store,
        thin,
        update,
        vectors,
        warp,
    )

__all__ = [
    "blocks",
    "convolution",
    "dense",
    "jit",
    "maps",
    "mixing",
    "player",
    "pointwise",
    "pooling",
    "resample",
    "routines",
    "samples",
    "store",
    "thin",
    "update",
    "vectors",
    "warp",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
