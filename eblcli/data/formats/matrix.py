"""IDX files (MNIST) and the `.mat` matrices of EBLearn and NORB, gzipped or not."""

import gzip
import math
import os
import shutil
import struct
import tempfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from eblcli.errors import InputError

from ..storage import Pile

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAT_TYPES = {0x51: "<f4", 0x53: "<f8", 0x54: "<i4", 0x55: "u1", 0x56: "<i2", 0x58: "<i8"}
MAT_TYPES |= {0x59: "<u4", 0x5A: "<u8", 0x5B: "<i8"}
MAT_MAGIC, C_LONG = b"\x4c\x3d\x1e", 0x58
MAX_DIMENSIONS = 8


def read_matrix(path: Path) -> np.ndarray:
    """Mapped, and not read into memory."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"\x1f\x8b":
            return _mapped(file, path)
        with tempfile.TemporaryFile() as plain:
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), plain, 1 << 20)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"{path} is damaged or cut short: {error}.") from None
            plain.seek(0)
            return _mapped(plain, path)


def _mapped(file: IO[bytes], path: Path) -> np.ndarray:
    dtype, shape, is_long = _header(file, path)
    count, available = math.prod(shape), os.fstat(file.fileno()).st_size - file.tell()
    if is_long and available == 4 * count:  # a C long has its writer's width
        dtype = np.dtype("<i4")
    is_index = dtype == np.int64 and len(shape) <= 2 and available > 8 * count
    if min(shape) < 1 or (available != count * dtype.itemsize and not is_index):
        raise InputError(
            f"{path} is damaged or cut short: its header promises {list(shape)} values of {dtype.itemsize} bytes, "
            f"but {available:,} bytes follow."
        )
    matrix = np.asarray(np.memmap(file, dtype, "r", file.tell(), shape))
    return _stacked(file, path, matrix) if is_index else matrix


def _stacked(file: IO[bytes], path: Path, offsets: np.ndarray) -> np.ndarray:
    """EBLearn's multi-matrix file: an index of byte offsets, with a whole matrix at each."""
    pile, kinds, end, free = Pile(), set(), os.fstat(file.fileno()).st_size, 1
    for offset in offsets.ravel().tolist():
        if not free <= offset < end:
            raise InputError(f"{path} is damaged or cut short: it has no matrix at byte {offset}.")
        file.seek(offset)
        dtype, shape, _ = _header(file, path)
        kinds.add((dtype, shape))
        free = file.tell() + math.prod(shape) * dtype.itemsize
        if min(shape) < 1 or free > end:
            raise InputError(f"{path} is damaged or cut short in the matrix at byte {offset}.")
        if len(kinds) > 1 or offsets.size > len(offsets):
            raise InputError(f"{path} holds samples of several sizes or parts. Only one size can be read.")
        pile.add(np.frombuffer(file.read(free - file.tell()), dtype).reshape(1, *shape))
    return pile.finish()


def _header(file: IO[bytes], path: Path) -> tuple[np.dtype, tuple[int, ...], bool]:
    magic = file.read(4).ljust(4, b"\xff")
    try:
        if magic[:2] == b"\0\0" and magic[2] in IDX_TYPES and 1 <= magic[3] <= MAX_DIMENSIONS:
            return np.dtype(IDX_TYPES[magic[2]]), struct.unpack(f">{magic[3]}i", file.read(4 * magic[3])), False
        if magic[1:] == MAT_MAGIC and magic[0] in MAT_TYPES:
            (dimensions,) = struct.unpack("<i", file.read(4))
            if 1 <= dimensions <= MAX_DIMENSIONS:
                stored = max(dimensions, 3)
                sizes = struct.unpack(f"<{stored}i", file.read(4 * stored))
                return np.dtype(MAT_TYPES[magic[0]]), sizes[:dimensions], magic[0] == C_LONG
    except struct.error:
        raise InputError(f"{path} is cut short within its header.") from None
    hint = " It is MATLAB's: save its arrays as .npz." if magic == b"MATL" else ""
    raise InputError(f"{path} is not an IDX or EBLearn matrix.{hint}")
