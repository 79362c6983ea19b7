"""Kernels for one sample that is stored as [row, column, map], so that its maps fill the lanes.

Each position takes whole vectors. The spare lanes of the last one hold values that nothing depends on. Every kernel is
written in LLVM IR for the sizes of one layer, as `code.Routine` describes.
"""

from .code import Routine
from .epilogue import ACTIVATIONS, Epilogue
from .moves import Enter, Leave, Pack, Remap
from .product import Loop, Product
from .rowwise import Normalize, ScaleMaps, Softmax
from .windows import Windows
from .winograd import InputTransform, OutputTransform, Transform

__all__ = [
    "ACTIVATIONS",
    "Enter",
    "Epilogue",
    "InputTransform",
    "Leave",
    "Loop",
    "Normalize",
    "OutputTransform",
    "Pack",
    "Product",
    "Remap",
    "Routine",
    "ScaleMaps",
    "Softmax",
    "Transform",
    "Windows",
]
