"""The processes that share one job under MPI. Rank 0 leads: it alone writes and prints."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from eblcli.errors import InputError

if TYPE_CHECKING:
    import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
# How MPICH and Intel MPI, Open MPI, MVAPICH and Slurm tell a process how many were launched.
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
FORWARDING_SECONDS = 0.5  # an abort drops any message that the launcher has not yet passed on


class Ranks:
    """One process alone."""

    rank, size = 0, 1
    neighbours = 1  # on this computer, counting itself

    def add_up(self, values: "np.ndarray") -> None:
        """Leaves the sum over all ranks in `values`."""

    def leaders(self, value: Item) -> Item:
        """Waits for rank 0, and returns its value."""
        return value

    def collect(self, value: Item) -> list[Item]:
        """Every rank's."""
        return [value]

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Deals the leader's items among the ranks. The leader gets the results, in order, and the others none."""
        remaining = iter(items)
        while hand := self.leaders(list(itertools.islice(remaining, self.size)) if self.rank == 0 else []):
            results = self.collect([function(item) for item in hand[self.rank :: self.size]])
            yield from itertools.chain.from_iterable(results if self.rank == 0 else ())

    def abort(self, status: int) -> None:
        """Ends the other ranks, which might wait for this one for ever."""


class Mpi(Ranks):
    def __init__(self) -> None:
        from mpi4py import MPI

        self._in_place, self._world = MPI.IN_PLACE, MPI.COMM_WORLD
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        self.neighbours = self._world.Split_type(MPI.COMM_TYPE_SHARED).Get_size()

    def add_up(self, values: "np.ndarray") -> None:
        self._world.Allreduce(self._in_place, values)

    def leaders(self, value: Item) -> Item:
        return self._world.bcast(value)

    def collect(self, value: Item) -> list[Item]:
        return self._world.allgather(value)

    def abort(self, status: int) -> None:
        time.sleep(FORWARDING_SECONDS)
        self._world.Abort(status)


ALONE = Ranks()


@cache
def launched() -> Ranks:
    """Those of this process's launcher, if it has one."""
    size = next((int(os.environ[name]) for name in SIZE_VARIABLES if os.environ.get(name, "").isdecimal()), 1)
    if size == 1:
        return ALONE
    try:
        ranks = Mpi()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"This is one of {size} processes, and they need MPI to share the work ({error}). "
            "Install it: pip install mpi4py mpich"
        ) from None
    if ranks.size != size:
        raise InputError(
            f"{size} processes were launched, and mpi4py sees {ranks.size}. Use the mpiexec of the MPI that mpi4py "
            "loads, or with Slurm, srun --mpi=pmi2 or --mpi=pmix."
        )
    return ranks
