"""The processes that share one job under MPI. Rank 0 leads: it alone writes and prints."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from eblcli.errors import InputError

from . import resources

if TYPE_CHECKING:
    import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
# How MPICH and Intel MPI, Open MPI, MVAPICH and Slurm tell a process how many were launched.
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
# Slurm sets one of these only if it starts the tasks as an MPI job.
RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK")
FORWARDING_SECONDS = 0.5  # an abort drops any message that the launcher has not yet passed on


class Ranks:
    """Stands for one process that works alone. `Mpi` has the same methods for several."""

    rank, size = 0, 1
    neighbours = 1  # on this computer, counting itself

    def cores(self) -> int:
        """Returns this rank's share of the cores, which is its default number of threads."""
        return resources.usable_cores()

    def add_up(self, values: "np.ndarray") -> None:
        """Leaves the sum over all ranks in `values`."""

    def broadcast(self, value: Item) -> Item:
        """Waits for rank 0, and returns its value."""
        return value

    def all_gather(self, value: Item) -> list[Item]:
        """Returns every rank's value, in the order of the ranks."""
        return [value]

    def barrier(self) -> None:
        """Waits until every rank has called it."""
        self.all_gather(None)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Deals the leader's items among the ranks. The leader gets the results, in order, and the others none."""
        remaining = iter(items)
        while items_of_round := self.broadcast(list(itertools.islice(remaining, self.size)) if self.rank == 0 else []):
            results = self.all_gather([function(item) for item in items_of_round[self.rank :: self.size]])
            yield from itertools.chain.from_iterable(results if self.rank == 0 else ())

    def abort(self, status: int) -> None:
        """Ends the other ranks, which might wait for this one for ever."""


class Mpi(Ranks):
    def __init__(self) -> None:
        from mpi4py import MPI

        self._in_place, self._world = MPI.IN_PLACE, MPI.COMM_WORLD
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        self._cpusets = self._world.Split_type(MPI.COMM_TYPE_SHARED).allgather(resources.cpuset())
        self.neighbours = len(self._cpusets)

    def cores(self) -> int:
        return resources.usable_cores(self._cpusets)

    def add_up(self, values: "np.ndarray") -> None:
        self._world.Allreduce(self._in_place, values)

    def broadcast(self, value: Item) -> Item:
        return self._world.bcast(value)

    def all_gather(self, value: Item) -> list[Item]:
        return self._world.allgather(value)

    def abort(self, status: int) -> None:
        time.sleep(FORWARDING_SECONDS)
        self._world.Abort(status)


ALONE = Ranks()


_joined = ALONE


def launched_rank() -> int:
    """Returns the rank that an MPI launcher gave this process, or else 0. It does not start MPI."""
    return _first_of(RANK_VARIABLES)[1] if _first_of(SIZE_VARIABLES)[1] > 1 else 0


def launched() -> Ranks:
    """Joins the other processes of this one's launcher, if there are any."""
    global _joined
    variable, size = _first_of(SIZE_VARIABLES)
    is_in_shell = variable.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ  # of `srun --pty bash`
    if size <= 1 or is_in_shell or _joined is not ALONE:
        return _joined
    to_run_alone = f"If this process is to work alone, unset {variable}."
    try:
        ranks = Mpi()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"This is one of {size} processes, and they need MPI to share the work ({error}). {to_run_alone} "
            "Otherwise install it: pip install mpi4py mpich"
        ) from None
    if ranks.size != size:
        raise InputError(
            f"{size} processes were launched, and mpi4py sees {ranks.size}. Use the mpiexec of the MPI that mpi4py "
            f"loads, or with Slurm, srun --mpi=pmi2 or --mpi=pmix. {to_run_alone}"
        )
    _joined = ranks
    return ranks


def joined() -> Ranks:
    """Returns the ranks that `launched` has joined so far. It does not start MPI."""
    return _joined


def _first_of(variables: Iterable[str]) -> tuple[str, int]:
    """Returns the first of these environment variables that holds a number, and that number."""
    return next(((name, int(os.environ[name])) for name in variables if os.environ.get(name, "").isdecimal()), ("", 0))
