"""Plays a compiled graph over many samples: cuts batches into tiles, and shares the tiles among threads."""

import os
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from . import kernels, tape
from .graph import Address, Step, Tensor
from .memory import Layout, aligned_zeros

TILES_PER_MEETING = 4  # each needs a gradient buffer of its own until the threads meet and add them up
NO_ARRAYS: Mapping[str, np.ndarray] = {}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lanes() -> int:
    return kernels.vectors.LANES


class Machine:
    """Computes `outputs` for each sample and, given `gradients`, their mean over each batch.

    A round gives each team of threads its tiles, and then all threads add the tiles' gradients in the tiles' order,
    so no bit depends on the number of threads. `update` steps (an optimiser) consume the sum at the end of a batch;
    without them, the last batch's sum is left in `total`.

    Without a `batch`, sample i takes lane i modulo (threads × lanes), and each lane has `memory` values that last from
    one of its samples to the next.
    """

    def __init__(
        self,
        layout: Layout,
        outputs: Mapping[str, Tensor],
        threads: int,
        gradients: Mapping[str, Tensor] | None = None,
        batch: int | None = None,
        update: Sequence[Step] = (),
        memory: int = 0,
    ) -> None:
        self._outputs, self._batch, self._updates = dict(outputs), batch, bool(update)
        results = {Address(f"output {name}"): tensor for name, tensor in outputs.items()}
        results |= {Address("gradient", layout.offsets[name]): tensor for name, tensor in (gradients or {}).items()}
        self._spaces: list[str] = []
        self._tile, self._meeting = tape.Tape(self._spaces), tape.Tape(self._spaces)
        scratch = tape.write(self._tile, results, layout)
        if gradients is not None:
            for step in (Step(kernels.update.carry, layout.size // lanes(), *summing(layout)), *update):
                self._meeting.add(step, 40 * step.units)
        self._tables = self._tile.table(), self._meeting.table()
        self._player = kernels.player.play.function

        self.tiles_at_once = -(-batch // lanes()) if batch else threads
        teams = min(threads, self.tiles_at_once)
        if batch and self._tile.work * self.tiles_at_once < tape.WORK_FOR_A_THREAD:
            teams = 1
        self.threads = min(threads, teams * self._tile.widest)
        self._teams, self._slots = teams, min(self.tiles_at_once, teams * TILES_PER_MEETING)
        self._scratch = aligned_zeros(teams, scratch)
        self._gradients = aligned_zeros(self._slots, layout.size if gradients is not None else 0)
        self._memory = aligned_zeros(self._slots, memory * lanes())
        self.total = aligned_zeros(self._gradients.shape[1])

    def run(
        self,
        arrays: Mapping[str, np.ndarray],
        rows: np.ndarray,
        keys: np.ndarray | None = None,
        per_batch: Mapping[str, np.ndarray] = NO_ARRAYS,
    ) -> dict[str, np.ndarray]:
        """Take the samples at `rows` of the source arrays through the graph, and return each output for them.

        `arrays` has "weights", the sources and any optimiser state. `keys` seed each sample's random draws.
        `per_batch` arrays have a row for each batch.
        """
        width, slots = lanes(), self._slots
        position, share, schedule = self._deal(len(rows))
        rounds = len(schedule)
        per_tile = {"rows": rows[position].astype(np.int64), "share": _aligned(share)}
        if keys is not None:
            per_tile["keys"] = _aligned(keys[position].astype(np.uint32).view(np.float32))
        for name, tensor in self._outputs.items():
            per_tile[f"output {name}"] = aligned_zeros(rounds, slots, tensor.size, width)
        per_round = {name: np.repeat(values, rounds // len(values), axis=0) for name, values in per_batch.items()}
        per_round["schedule"] = schedule

        # For each space: its address, and how far that moves for each team, slot and round.
        spaces = {name: (array.ctypes.data, 0, 0, 0) for name, array in {**arrays, "total": self.total}.items()}
        spaces |= {name: (a.ctypes.data, 0, a[0, 0].nbytes, a[0].nbytes) for name, a in per_tile.items()}
        spaces |= {name: (a.ctypes.data, 0, 0, a[0].nbytes) for name, a in per_round.items()}
        spaces["scratch"] = (self._scratch.ctypes.data, self._scratch[0].nbytes, 0, 0)
        spaces["gradient"] = (self._gradients.ctypes.data, 0, self._gradients[0].nbytes, 0)
        spaces["memory"] = (self._memory.ctypes.data, 0, self._memory[0].nbytes, 0)
        assert all(array.flags.c_contiguous for array in arrays.values())
        self._play(np.array([(0, 0, 0, 0), *(spaces[name] for name in self._spaces)], np.int64), schedule)

        real = share > 0
        return {
            name: per_tile[f"output {name}"].swapaxes(2, 3)[real].reshape(-1, *tensor.shape)
            for name, tensor in self._outputs.items()
        }

    def _deal(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each [round, slot, lane], a sample and its share of its batch's mean; and each round's schedule.

        Spare lanes repeat the batch's last sample with no share, which keeps their arithmetic as finite as its own.
        """
        width, slots = lanes(), self._slots
        batch = min(self._batch or count, count)
        rounds = -(-batch // (slots * width))
        starts = np.arange(0, count, batch)[:, None]
        sizes = np.minimum(batch, count - starts)
        lane = np.arange(rounds * slots * width)
        position = (starts + np.minimum(lane, sizes - 1)).reshape(-1, slots, width)
        share = ((lane < sizes) / sizes).reshape(-1, slots, width)

        schedule = np.zeros((len(starts), rounds, kernels.player.SCHEDULE), np.int64)
        schedule[..., kernels.player.TILES] = np.clip(-(-sizes // width) - np.arange(rounds) * slots, 0, slots)
        schedule[:, 1:, kernels.player.CARRIES] = True
        schedule[:, -1, kernels.player.UPDATES] = self._updates
        return position, share, schedule.reshape(-1, kernels.player.SCHEDULE)

    def _play(self, spaces: np.ndarray, schedule: np.ndarray) -> None:
        teams = min(self._teams, int(schedule[0, kernels.player.TILES]))
        threads = min(self.threads, teams * self._tile.widest)
        signals = np.zeros((2 + teams, kernels.player.SIGNAL), np.int64)
        tables = [word for table in (*self._tables, spaces, schedule) for word in (table.ctypes.data, len(table))]
        shared = (threads, teams, *tables, signals.ctypes.data, kernels.player.YIELD)
        helpers = [threading.Thread(target=self._player, args=(thread, *shared)) for thread in range(1, threads)]
        try:
            for helper in helpers:
                helper.start()
            self._player(0, *shared)
            for helper in helpers:
                helper.join()
        finally:
            signals[0, 0] = 1  # after an interrupt, frees the threads that wait for one that never started
            for helper in helpers:
                if helper.is_alive():
                    helper.join()


def summing(layout: Layout) -> tuple[Address | int, ...]:
    """The arguments with which an update kernel finds the sum of a batch's gradients."""
    return Address("gradient"), layout.size // lanes(), Address("total"), Address("schedule")


def _aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(*values.shape)
    copy[...] = values
    return copy
