"""Runs a graph over many samples: cuts batches into tiles, and shares the tiles among threads."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures

import numpy as np

from eblcli.errors import InputError

from . import kernels, ops, program
from .channels_last.operations import plain_floats
from .compiler import compile_graph
from .gradients import UPDATE, Gradients, Reduction, Update
from .graph import Tensor
from .kernels.extents import BoundsError
from .lowering import COPY
from .memory import Layout, aligned_zeros, whole_lines
from .pool import thread_pool
from .ranks import ALONE, Ranks
from .resources import require_memory
from .rewrites import optimize, takes_one_sample
from .steps import Address, Step

MIN_TILES, MAX_TILES = 4, 16  # of a thread group in a round. Each needs a gradient buffer until the reduction
BUFFERED = 1 << 16  # floats in a group's buffers, if that allows more than the fewest tiles
# In units of `program.WORK_FOR_A_THREAD`: the minimum in a batch for tiles to go side by side, and in a mean step for
# each thread that shares a tile, since they all wait at every step.
WORK_FOR_GROUPS, WORK_FOR_A_MEMBER = 40, 4
LONG_STEPS = 4  # times that much for each thread
NO_ARRAYS: Mapping[str, np.ndarray] = {}


def lanes() -> int:
    """Returns the number of samples in a tile. Asking loads Numba."""
    return kernels.vectors.LANES


def has_bfloat16() -> bool:
    """Says whether the processor multiplies such numbers itself."""
    return kernels.processor.HAS_BFLOAT16


class Executor:
    """Computes `outputs` for each sample and, given `gradients`, their mean over each batch.

    It first optimises the graph for its `batch`. A round gives each group of threads its tiles, and then all
    threads add the tiles' gradients in the tiles' order, so no bit depends on the number of threads. An `update` (an
    optimiser) consumes the sum at the end of a batch; without one, the last batch's sum is left in `total`.
    `constraints` then correct the new weights. With an update, batch normalisation's running averages move too.

    Where an operation sums over the whole batch, all its tiles are under way at once, each with its own scratch.

    Without a `batch`, sample i takes lane i modulo (threads × lanes), and each lane has `memory` values that last from
    one of its samples to the next. The forward pass of a large net has one sample in each tile instead.

    What follows from the weights alone is computed for each batch, or only once if their array is read-only.
    """

    def __init__(
        self,
        layout: Layout,
        outputs: Mapping[str, Tensor],
        threads: int,
        gradients: Mapping[str, Tensor] | None = None,
        batch: int | None = None,
        update: Update | None = None,
        memory: int = 0,
        constraints: Sequence[Step] = (),
        ranks: Ranks = ALONE,
        allows_bfloat16: bool = False,
    ) -> None:
        self._outputs, self.batch, self._ranks = dict(outputs), batch, ranks
        names = list(gradients or {})
        is_alone = gradients is None and not batch and not memory and takes_one_sample([*outputs.values()])
        self._width = 1 if is_alone else lanes()  # samples in a tile
        self._prepared_from: np.ndarray | None = None
        wanted = [*outputs.values(), *(gradients or {}).values()]
        averages = ops.running_averages(wanted, batch) if update and batch else {}
        optimized = optimize([*wanted, *averages.values()], 1 if is_alone else batch, allows_bfloat16)
        optimized = [*map(plain_floats, optimized)] if is_alone else optimized
        sums = Gradients(layout, dict(zip(names, optimized[len(outputs) :], strict=False)))
        results = {Address(f"output {name}"): tensor for name, tensor in zip(outputs, optimized, strict=False)}
        results |= sums.results
        assigned = [Address("gradient", layout.offsets[name]) for name in averages]  # such parameters have none
        results |= zip(assigned, optimized[len(wanted) :], strict=True)
        self._spaces: list[str] = []
        self.programs = preparing, self._tile, reducing = [program.Program(self._spaces) for _ in range(3)]
        prepared, scratch, partials = compile_graph(preparing, self._tile, results, layout)
        assert batch or not partials
        if partials and ranks.size > 1:
            raise InputError(
                "batch_norm takes its statistics over the whole batch, which several processes would each see a part "
                "of. Train in one process, or use group_norm or batch_norm: {statistics: stored}."
            )

        self.tiles_at_once = self._tiles_of_a_rank(batch) if batch else threads
        size = layout.size if gradients is not None else 0
        work = (self._tile.work * self.tiles_at_once + UPDATE * size // lanes()) // program.WORK_FOR_A_THREAD
        groups = 1 if batch and work < WORK_FOR_GROUPS else min(threads, self.tiles_at_once)
        self._members = max(1, work // (WORK_FOR_A_MEMBER * max(len(self._tile), 1) * self.tiles_at_once))
        tiles_in_a_round = int(np.clip(BUFFERED // max(sums.buffered, 1), MIN_TILES, MAX_TILES))
        self.groups = groups
        self.has_long_steps = self._members * groups >= LONG_STEPS * threads  # so sharing a tile costs little
        self._slots = self.tiles_at_once if partials else min(self.tiles_at_once, groups * tiles_in_a_round)
        self.threads = min(threads, groups * self._members)
        per_slot = {"gradient": size, "operands": sums.operands, "memory": memory * lanes(), "partials": partials}
        if partials:
            per_slot["scratch"], scratch = scratch, 0
        self._has_one_round = not batch and not any(per_slot.values())  # then a quick thread can take more tiles
        floats = 2 * size + prepared + groups * scratch + self._slots * sum(per_slot.values())
        require_memory(4 * floats, ranks.neighbours)
        self.total = aligned_zeros(size)
        self._buffers = {"total": self.total, "products": aligned_zeros(size), "prepared": aligned_zeros(prepared)}
        self._scratch = aligned_zeros(groups, scratch)
        self._per_slot = {name: aligned_zeros(self._slots, floats) for name, floats in per_slot.items()}

        self._buffers |= {f"all {name}": self._per_slot[name] for name in ("operands", "partials")}

        reduction = Reduction(self.threads, self._slots, self._slots == self.tiles_at_once)
        sums.write(reducing, reduction, update, _exchange(ranks, self.total) if ranks.size > 1 and size else None)
        for place, tensor in zip(assigned, averages.values(), strict=True):  # all tiles have left the same value
            target = Address("weights", place.offset)
            reducing.add(Step(kernels.pointwise.combine_unbatched, tensor.size, target, place, place, COPY), 0)
        for step in constraints:
            reducing.add_barrier()
            reducing.add(step, 400 * step.units)
        needed = [kernel for one in self.programs for kernel, _ in one.made.values()]
        slow = [kernel for kernel in needed if isinstance(kernel, kernels.jit.Kernel)]  # routines compile quickly
        kernels.jit.compile_side_by_side([kernels.interpreter.run, *slow], ranks.cores())
        self.tables = [one.table() for one in self.programs]
        self._interpreter = kernels.interpreter.run.function

    def _tiles_of_a_rank(self, batch: int) -> int:
        return -(-batch // (self._width * self._ranks.size))

    def run(
        self,
        arrays: Mapping[str, np.ndarray],
        rows: np.ndarray,
        keys: np.ndarray | None = None,
        per_batch: Mapping[str, np.ndarray] = NO_ARRAYS,
        other_rows: Mapping[str, np.ndarray] = NO_ARRAYS,
        meanwhile: Callable[[], None] | None = None,
    ) -> dict[str, np.ndarray]:
        """Take the samples at `rows` of the source arrays through the graph, and return each output for them.

        `arrays` has "weights", the sources and any optimiser state. `keys` seed each sample's random draws.
        `per_batch` arrays have a row for each batch. `other_rows` name further samples that go with each of `rows`.
        `meanwhile` is called as the threads start, after which they need Python no more.
        """
        width = self._width
        slots = self._tiles_of_a_rank(len(rows)) if self._has_one_round else self._slots
        position, share, schedule = self._deal(len(rows), slots)
        rounds = len(schedule)
        per_tile = {name: chosen[position].astype(np.int64) for name, chosen in {"rows": rows, **other_rows}.items()}
        per_tile["share"] = _aligned(share)
        if keys is not None:
            per_tile["keys"] = _aligned(keys[position].astype(np.uint32).view(np.float32))
        for name, tensor in self._outputs.items():
            size = whole_lines(tensor.size) if width == 1 else tensor.size
            per_tile[f"output {name}"] = aligned_zeros(rounds, slots, size, width)
        per_round = {name: np.repeat(values, rounds // len(values), axis=0) for name, values in per_batch.items()}
        per_round["schedule"] = schedule

        # For each space: its address, and how far that moves for each group, slot and round.
        spaces = {name: (array.ctypes.data, 0, 0, 0) for name, array in {**arrays, **self._buffers}.items()}
        spaces |= {name: (a.ctypes.data, 0, a[0, 0].nbytes, a[0].nbytes) for name, a in per_tile.items()}
        spaces |= {name: (a.ctypes.data, 0, 0, a[0].nbytes) for name, a in per_round.items()}
        spaces["scratch"] = (self._scratch.ctypes.data, self._scratch[0].nbytes, 0, 0)
        spaces |= {name: (a.ctypes.data, 0, a[0].nbytes, 0) for name, a in self._per_slot.items()}
        assert all(array.flags.c_contiguous for array in arrays.values())
        assert schedule[:, kernels.interpreter.TILES].max() <= slots and all(
            len(a) == rounds for a in per_round.values()
        )
        sizes = {name: array.nbytes for name, array in {**arrays, **self._buffers}.items()}
        self._check_bounds(
            {name: next(filter(None, place[1:]), sizes.get(name, 0)) for name, place in spaces.items()}, per_tile
        )
        weights, earlier, self._prepared_from = arrays.get("weights"), self._prepared_from, None
        is_fixed = weights is not None and not weights.flags.writeable
        places = np.array([(0, 0, 0, 0), *(spaces[name] for name in self._spaces)], np.int64)
        self._run_threads(places, schedule, not (is_fixed and weights is earlier), meanwhile)
        self._prepared_from = weights if is_fixed else None

        position, real, results = position[..., :width], share[..., :width] > 0, {}
        for name, tensor in self._outputs.items():
            in_tiles = per_tile[f"output {name}"][:, :, : tensor.size]
            results[name] = values = in_tiles.swapaxes(2, 3)[real].reshape(-1, *tensor.shape)
            if self._ranks.size > 1:
                results[name] = np.zeros((len(rows), *tensor.shape), np.float32)
                results[name][position[real]] = values
                self._ranks.add_up(results[name])
        return results

    def _check_bounds(self, sizes: Mapping[str, int], per_tile: Mapping[str, np.ndarray]) -> None:
        """`sizes` are the bytes of each space that one tile may use."""
        for one in self.programs:
            short = [name for name, extent in one.extents.items() if extent > sizes[name]]
            for name, rows, each in one.gathers:
                if per_tile[rows].min() < 0 or (int(per_tile[rows].max()) + 1) * each > sizes[name]:
                    short.append(name)
            if short:
                raise BoundsError(f"The program would reach outside '{short[0]}'.")

    def _deal(self, count: int, slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the sample at each [round, slot, lane], its share of its batch's mean, and each round's schedule.

        Spare lanes repeat the batch's last sample with no share, which keeps their arithmetic as finite as its own.
        """
        width = self._width
        batch = min(self.batch or count, count)
        lanes_of_a_rank = self._tiles_of_a_rank(batch) * width
        rounds, first = -(-lanes_of_a_rank // (slots * width)), lanes_of_a_rank * self._ranks.rank
        starts = np.arange(0, count, batch)[:, None]
        sizes = np.minimum(batch, count - starts)
        lane, ends = first + np.arange(rounds * slots * width), np.minimum(sizes, first + lanes_of_a_rank)
        position = (starts + np.minimum(lane, sizes - 1)).reshape(-1, slots, width)
        share = ((lane < ends) / sizes).reshape(-1, slots, width)

        schedule = np.zeros((len(starts), rounds, kernels.interpreter.SCHEDULE), np.int64)
        tiles = -((first - ends) // width)
        schedule[..., kernels.interpreter.TILES] = np.clip(tiles - np.arange(rounds) * slots, 0, slots)
        schedule[:, 1:, kernels.interpreter.CARRIES] = True
        schedule[:, -1, kernels.interpreter.ENDS] = True
        if width == 1:
            position, share = position.repeat(lanes(), -1), share * (np.arange(lanes()) == 0)
        return position, share, schedule.reshape(-1, kernels.interpreter.SCHEDULE)

    def _run_threads(
        self, spaces: np.ndarray, schedule: np.ndarray, prepares: bool, meanwhile: Callable[[], None] | None
    ) -> None:
        groups = max(1, min(self.groups, int(schedule[0, kernels.interpreter.TILES])))
        threads = min(self.threads, groups * self._members)
        signals = np.zeros((2 + groups, kernels.interpreter.SIGNAL), np.int64)
        programs = self.tables if prepares else [self.tables[0][:0], *self.tables[1:]]
        tables = [word for table in (*programs, spaces, schedule) for word in (table.ctypes.data, len(table))]
        arguments = (threads, groups, *tables, signals.ctypes.data, kernels.interpreter.YIELD)
        helpers = list[futures.Future[None]]()
        try:
            helpers += (thread_pool().submit(self._interpreter, thread, *arguments) for thread in range(1, threads))
            if meanwhile:
                meanwhile()
            self._interpreter(0, *arguments)
            futures.wait(helpers)
        finally:
            signals[0, 0] = 1  # after an interrupt, frees the threads that wait for one that never started
            futures.wait(helpers)


def _exchange(ranks: Ranks, total: np.ndarray) -> Step:
    def add_up(first: int, last: int, schedule: int) -> None:
        if ctypes.c_int64.from_address(schedule + 8 * kernels.interpreter.ENDS).value:
            ranks.add_up(total)

    return Step(
        kernels.jit.Callback(add_up, lambda *_: {"schedule": kernels.interpreter.SCHEDULE}), 1, Address("schedule")
    )


def _aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(*values.shape)
    copy[...] = values
    return copy
