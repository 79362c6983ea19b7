"""`.npy` and `.npz` files, mapped and never unpickled."""

import errno
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from eblcli.errors import InputError

HEADERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


def read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return _mapped(file, str(path))


def read_npz(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as packed, tempfile.TemporaryFile() as plain:
                    shutil.copyfileobj(packed, plain, 1 << 20)
                    plain.seek(0)
                    arrays[name.removesuffix(".npy")] = _mapped(plain, f"{name} in {path}")
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # not from a damaged offset
            raise
        raise InputError(f"{path} is damaged, or is not an .npz file: {error}.") from None
    return arrays


def _mapped(file: IO[bytes], name: str) -> np.ndarray:
    try:
        shape, is_fortran, dtype = HEADERS[np.lib.format.read_magic(file)[0]](file)
        if dtype.hasobject:
            raise InputError(f"{name} holds pickled objects, which ebl never loads. Save plain numbers or text.")
        if 0 in shape:
            return np.zeros(shape, dtype)
        return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if is_fortran else "C"))
    except (ValueError, KeyError, OverflowError, SyntaxError, TypeError, tokenize.TokenError):
        raise InputError(f"{name} is damaged, cut short, or not a NumPy array.") from None
