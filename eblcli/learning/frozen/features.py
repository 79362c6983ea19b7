"""The outputs of frozen layers for a split's samples. Each is computed once for each view, and then read back."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from eblcli import engine, progress
from eblcli.data.fields import INPUT, array_name
from eblcli.engine.executor import Executor, lanes
from eblcli.engine.rewrites import takes_one_sample
from eblcli.model.model import Model

from .cache import KEY_BYTES, FeatureCache
from .cut import Cut

PIECE_SECONDS = 0.5  # between writes to the cache, and returns to Python for Ctrl-C
VALUES_AT_ONCE = 1 << 24


class Features:
    """A *view* is a sample under one draw of the distortions. The draw follows from its values and the view's number.

    So a sample keeps its views, and they stay in the cache, whatever else in the data or the run changes.
    """

    def __init__(self, model: Model, cut: Cut, inputs: np.ndarray, threads: int) -> None:
        self._model, self._cut, self._inputs, self._threads = model, cut, inputs, threads
        name = hashlib.sha256(engine_digest() + cut.digest(model.parameters)).hexdigest()[:32]
        self._cache = FeatureCache(name, cut.size)
        self._weights = model.weights.view()
        self._weights.flags.writeable = False  # so the executor packs them only once
        self._digests: dict[int, bytes] = {}  # of each row's input
        self.at_once = max(1, VALUES_AT_ONCE // cut.size)  # samples whose features are few enough to copy

    @cached_property
    def _executor(self) -> Executor:
        return Executor(self._model.layout, self._cut.features, self._threads)

    @cached_property
    def _in_a_round(self) -> int:
        """The fewest samples that keep all threads busy."""
        return self._threads * (1 if takes_one_sample([*self._cut.features.values()]) else lanes())

    def prepare(self, rows: np.ndarray, views: int = 1) -> None:
        """Computes the first views of these rows that the cache lacks, and shows how far it is."""
        wanted = {self._key(row, view): row for view in range(views) for row in rows.tolist()}
        self._cache.expect(wanted)
        if missing := {key: row for key, row in wanted.items() if self._cache.get(key) is None}:
            with progress.meter(f"Computing the features of {len(missing):,} samples", len(missing)) as advance:
                for keys, values in self._computed(missing):
                    if not self._cache.add(keys, values):
                        break  # the others are computed whenever they are needed
                    advance(len(keys))

    def arrays(self, rows: np.ndarray, view: int = 0) -> dict[str, np.ndarray]:
        """Returns each feature's array, which has a row for each of `rows`."""
        keys = [self._key(row, view) for row in rows.tolist()]
        found = {key: values for key in keys if (values := self._cache.get(key)) is not None}
        missing = {key: row for key, row in zip(keys, rows.tolist(), strict=True) if key not in found}
        for new_keys, new_values in self._computed(missing):
            self._cache.add(new_keys, new_values)
            found.update(zip(new_keys, new_values, strict=True))
        arrays, start = {}, 0
        for name, tensor in self._cut.features.items():
            arrays[name] = np.array([found[key][start : start + tensor.size] for key in keys], np.float32)
            start += tensor.size
        return arrays

    def _key(self, row: int, view: int) -> bytes:
        if row not in self._digests:
            self._digests[row] = hashlib.sha256(self._inputs[row].data).digest()
        return hashlib.sha256(self._digests[row] + view.to_bytes(4, "little")).digest()[:KEY_BYTES]

    def _computed(self, rows_by_key: dict[bytes, int]) -> Iterator[tuple[Sequence[bytes], np.ndarray]]:
        """Yields some of the keys at a time, with a row of all features for each."""
        keys, start, rounds = list(rows_by_key), 0, 1
        arrays = {"weights": self._weights, array_name(INPUT): self._inputs}
        while start < len(keys):
            executor, began, in_a_round = self._executor, time.perf_counter(), self._in_a_round
            piece = keys[start : start + rounds * in_a_round]
            draws = np.array([int.from_bytes(key[:4], "little") for key in piece], np.uint32)
            results = executor.run(arrays, np.array([rows_by_key[key] for key in piece]), draws)
            in_time = int(rounds * PIECE_SECONDS / (time.perf_counter() - began))
            start, rounds = start + len(piece), max(1, min(in_time, self.at_once // in_a_round))
            yield piece, np.concatenate([results[name].reshape(len(piece), -1) for name in self._cut.features], 1)


@cache
def engine_digest() -> bytes:
    """Another engine or vector width rounds differently, and a run's bits must not depend on what was cached."""
    sources = sorted(Path(engine.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources) + bytes([lanes()])).digest()
