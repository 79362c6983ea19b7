"""Turns the INPUT arguments of a command into samples, as they arrive."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from . import images
from .fitting import Input
from .formats.matrix import read_matrix
from .formats.numpy_files import read_npy, read_npz
from .names import files_below, split_named_in, suffix_of
from .samples import as_samples, color_of
from .sources import arrays, tables

IMAGES_AT_ONCE = 256
STDIN = "-"


@dataclass(frozen=True)
class Query:
    """Fitted samples, from several image files or from the rows of one array."""

    samples: np.ndarray
    names: Sequence[str]

    def name(self, row: int) -> str:
        return self.names[row]


@dataclass(frozen=True)
class ArrayQuery(Query):
    def name(self, row: int) -> str:
        return f"{self.names[0]}[{row}]"


def files_of(
    arguments: Sequence[str], stdin: io.BufferedReader, outputs: Sequence[Path] = ()
) -> Iterator[Sequence[images.ImageFile]]:
    """Groups of files that are ready at the same time. Each line of stdin is answered before the next is read.

    The `outputs` are folders that are left out where they lie inside an argument.
    """
    for is_stdin, group in itertools.groupby(arguments, STDIN.__eq__):
        if not is_stdin:
            yield [file for argument in group for file in _expanded(Path(argument), outputs)]
        elif images.is_image_data(stdin.peek(16)[:16]):
            yield [stdin.read()]
        else:
            lines = (os.fsdecode(line.rstrip(b"\r\n")).removeprefix("\ufeff") for line in stdin)
            yield from (_expanded(Path(line), outputs) for line in lines if line.strip())


def _expanded(path: Path, outputs: Sequence[Path]) -> list[Path]:
    """A folder without images stays, and is reported when it is read."""
    found = [Path(file) for file in files_below(path) if suffix_of(file) in images.SUFFIXES] if path.is_dir() else []
    for inner in (folder.resolve() for folder in outputs if found and path.resolve() in folder.resolve().parents):
        found = [file for file in found if inner not in file.resolve().parents]
    return found or [path]


def queries(groups: Iterable[Sequence[images.ImageFile]], input: Input, threads: int) -> Iterator[Query | InputError]:
    """A file that cannot be read yields its error, and the rest go on."""

    def load(file: images.ImageFile) -> Query | InputError:
        try:
            return _query(file, input)
        except OSError as error:
            return InputError(f"Cannot read {error.filename}: {error.strerror}.")
        except InputError as error:
            return error

    def kind(item: Query | InputError) -> object:
        return item.samples.dtype.name if type(item) is Query else id(item)

    with ThreadPoolExecutor(threads) as pool:
        for files in groups:
            for start in range(0, len(files), IMAGES_AT_ONCE):
                for _, alike in itertools.groupby(list(pool.map(load, files[start : start + IMAGES_AT_ONCE])), kind):
                    first, *others = alike
                    joined = [item for item in (first, *others) if isinstance(item, Query)]
                    if others:
                        first = Query(np.concatenate([q.samples for q in joined]), [q.names[0] for q in joined])
                    yield first


def _query(file: images.ImageFile, input: Input) -> Query:
    if isinstance(file, bytes):
        return Query(input.fit_image(file)[None], [STDIN])
    file = Path(file)
    if file.suffix.lower() in tables.SUFFIXES:
        return ArrayQuery(input.fit_array(tables.rows_to_answer(file, input.columns, input.decimal), None), [str(file)])
    if file.is_dir():
        raise InputError(f"There are no images in {file}.")
    array = _array_in(file)
    if array is None:
        return Query(input.fit_image(file)[None], [str(file)])
    return ArrayQuery(samples_of(array, input, str(file)), [str(file)])


def samples_of(array: np.ndarray, input: Input, name: str) -> np.ndarray:
    """A user's array, fitted to a net."""
    maps, rows, columns = input.sample_shape
    if array.shape in ((maps, rows, columns), (rows, columns, maps), (rows, columns), (maps * rows * columns,)):
        array = array[None] if array.size == maps * rows * columns else array  # one sample, without its row
    samples = as_samples(array, name)
    try:
        return input.fit_array(samples, color_of(samples))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _array_in(file: Path) -> np.ndarray | None:
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(".npy"):
        return read_npy(file)
    if name.endswith((".mat", "ubyte", ".idx")):
        return read_matrix(file)
    if not name.endswith(".npz"):
        return None
    members = read_npz(file)
    inputs = [key for key in members if len(members) == 1 or arrays.role_of(key) == "inputs"]
    chosen = inputs if len(inputs) == 1 else [key for key in inputs if split_named_in(key) == "test"]
    if len(chosen) != 1:
        raise InputError(f"{file}: cannot tell which of {', '.join(members)} to answer. Name it x or x_test.")
    return members[chosen[0]]
