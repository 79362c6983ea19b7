"""The arrays of a safetensors file, under timm's names."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors

from eblcli.engine.graph import Shape
from eblcli.errors import InputError

FLOATS = ("F16", "F32", "F64")


class WeightFile:
    """Knows every array's shape, and which arrays have been asked for. Values are read only by `read`."""

    def __init__(self, path: Path, rename: Callable[[str], str | None]) -> None:
        """`rename` gives timm's name, or None for an array that answers do not need. Those of one name are stacked."""
        try:
            self._file = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged, or is no safetensors file ({error}). Download it again.") from None
        self._path = path
        self._stored: dict[str, list[str]] = {}
        for stored in sorted(self._file.keys(), key=lambda name: name.replace(".query.", ".1.")):  # query, key, value
            if not stored.endswith("num_batches_tracked") and (name := rename(stored)):
                self._stored.setdefault(name, []).append(stored)
        self.unused = set(self._stored)

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def count(self, prefix: str) -> int:
        """Returns how many modules there are with the names PREFIX.0, PREFIX.1 and so on."""
        inner = {name.removeprefix(prefix).split(".")[1] for name in self._stored if name.startswith(f"{prefix}.")}
        return next(number for number in itertools.count() if str(number) not in inner)

    def shape(self, name: str) -> Shape:
        """Returns an array's shape, and counts it as used. Raises KeyError if there is none of that name."""
        arrays = [self._file.get_slice(stored) for stored in self._stored[name]]
        if (dtype := arrays[0].get_dtype()) not in FLOATS:
            raise InputError(f"{self._path} holds numbers of the type {dtype}. Save it as float32 or float16.")
        self.unused.discard(name)
        return sum(array.get_shape()[0] for array in arrays), *arrays[0].get_shape()[1:]

    def read(self, name: str) -> np.ndarray:
        first, *others = arrays = [self._file.get_tensor(stored) for stored in self._stored[name]]
        values = (np.concatenate(arrays) if others else first).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{self._path} is damaged: {name} holds NaN or infinity.")
        return values
