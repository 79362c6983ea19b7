"""The cores and the memory that this process may use, under cpusets, cgroup quotas and `ulimit`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path, PurePosixPath

from eblcli.errors import InputError

PROC = Path("/proc/self")
SMALL = 1 << 25  # bytes that are not worth a check
RESERVE = 1 << 27  # bytes to leave for the compiler and for threads, which abort if they get none


def cpuset() -> set[int]:
    """Returns the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    import psutil

    process = psutil.Process()  # macOS binds no process to cores
    return set(process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(os.cpu_count() or 1))


def usable_cores(cpusets: Sequence[set[int]] = ()) -> int:
    """Counts the threads worth running. `cpusets` are those of all ranks on this computer, including this one."""
    cores = cpuset()
    cpusets = cpusets or [cores]
    share = sum(Fraction(1, max(1, sum(core in other for other in cpusets))) for core in cores)
    # Both round down, because threads wait for each other at every step, so one that is throttled holds up all.
    return max(1, int(min([share, *(quota / len(cpusets) for quota in _cpu_quotas())])))


def require_memory(needed: int, processes: int = 1) -> None:
    """Refuses a net if so many `processes` on this computer cannot each have `needed` more bytes."""
    if needed > SMALL and needed > (free := free_memory(processes)):
        sizes = f"{needed / 1e9:,.1f} GB more memory, and this process can have only {max(free, 0) / 1e9:,.1f}"
        raise InputError(f"The net needs {sizes}. Use smaller layers, a smaller input or batch, or fewer --threads.")


def free_memory(processes: int = 1) -> int:
    """Returns the bytes that this process may still allocate. What other programs use now is not counted."""
    import psutil

    used = psutil.Process().memory_info()
    private = getattr(used, "private", used.rss - getattr(used, "shared", 0))  # mapped files can be paged out
    free = [min([psutil.virtual_memory().total, *_memory_limits()]) // processes - private]
    if sys.platform == "linux":
        import resource

        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                free.append(limit - taken)
    return min(free) - RESERVE


def _cpu_quotas() -> Iterator[float]:
    """Yields each quota in cores: of version 2, then of version 1."""
    for folder in _cgroups("cpu"):
        numbers = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(numbers) == 2 and min(numbers) > 0:
            yield numbers[0] / numbers[1]


def _memory_limits() -> Iterator[int]:
    for folder in _cgroups("memory"):
        yield from _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")


def _cgroups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroups and of their parents, whose limits apply too."""
    paths: dict[str, PurePosixPath] = {}  # by controller, which is "" in version 2
    for line in _text(PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _text(PROC / "mountinfo").splitlines():
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        if kind == "cgroup2":
            cgroup = paths.get("")
        elif kind == "cgroup" and controller in options.split(","):
            cgroup = paths.get(controller)
        else:
            continue
        # A container sees only its own part of the tree, from `root` down.
        below = cgroup.relative_to(root) if cgroup and cgroup.is_relative_to(root) else PurePosixPath()
        yield from (Path(mount_point, part) for part in (below, *below.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in the files. There are none where a file is missing, or says "max"."""
    with suppress(ValueError):
        return [int(word) for file in files for word in _text(file).split()]
    return []


def _text(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
