"""Compiles each kernel when a program first needs it, and keeps the result on disk."""

import ctypes
import importlib
import logging
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import event, serialize
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from . import store
from .extents import Arguments, Rule, require

log = logging.getLogger(__name__)

# No fast-math: NaN must survive, so that a diverging run is seen. Vector operators allow fused multiply-adds alone.
OPTIONS = {"error_model": "numpy"}
KERNELS_FOR_A_PROCESS = 6  # fewer do not repay its start


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels cannot run as Python, so NUMBA_DISABLE_JIT holds only for a program's own functions."""
    setting, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = setting


def helper(function: Callable[..., Any], **options: bool) -> Any:
    """Marks a function that only kernels call."""
    with _jit_enabled():
        return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options, **OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    return helper(function, forceinline=True)


class Kernel:
    """A C function whose arguments are all one machine word: an `int`, or a pointer type from `vectors`."""

    def __init__(self, source: Callable[..., None], rule: Rule | None = None) -> None:
        self._source, self.name, self.module = source, source.__name__, source.__module__.rpartition(".")[2]
        self._rule = rule  # a kernel without one is called from Python, and cannot be a step
        kinds = {name: kind for name, kind in source.__annotations__.items() if name != "return"}
        self._types = [numba.int64 if kind is int else kind.__metadata__[0] for kind in kinds.values()]
        # For each argument after the range of units: the bytes of what it points to, or 0 for an int.
        self.element_sizes = {name: 0 if kind is int else kind.__metadata__[1] for name, kind in [*kinds.items()][2:]}

    def extents(self, units: int, arguments: Sequence[Any]) -> dict[str, int]:
        """Returns the bytes that a call may touch from each of its pointers."""
        named, sizes = dict(zip(self.element_sizes, arguments, strict=True)), self.element_sizes
        require(units >= 0 and all(named[name] >= 0 for name, size in sizes.items() if not size))
        assert self._rule
        counts = self._rule(units, Arguments(**named))
        return {name: int(counts[name]) * size for name, size in sizes.items() if size}

    @property
    def is_new(self) -> bool:
        """Whether it is neither loaded nor intact in the cache."""
        return "_compiled" not in vars(self) and store.load(self._file_name) is None

    @property
    def _file_name(self) -> str:
        return f"{self.module}.{self.name}.nbc"

    def compile_if_new(self) -> None:
        _ = self.is_new and self._compiled

    @property
    def address(self) -> int:
        return self._compiled.address

    @cached_property
    def function(self) -> Callable[..., None]:
        """Callable from Python, without the interpreter's lock."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(self._types))(self.address)

    @cached_property
    def _compiled(self) -> Any:
        function: Any = CFunc(self._source, (tuple(self._types), numba.void), {}, dict(OPTIONS))
        function._cache = _Cache(self._file_name)
        with _jit_enabled(), event.install_listener("numba:run_pass", _Announcer()):
            function.compile()
        return function


def kernel(rule: Rule) -> Callable[[Callable[..., None]], Kernel]:
    """Makes a function a kernel that programs may call. The `rule` states its extents, as `extents` describes."""
    return lambda source: Kernel(source, rule)


class Callback(Kernel):
    """A Python function in place of a kernel. It takes the range of units, and one more word."""

    def __init__(self, source: Callable[[int, int, int], None], rule: Rule | None = None) -> None:
        self.name, self.module, self.element_sizes = "callback", "python", {"schedule": 8}
        self._rule = rule
        self._pointer = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(source)

    @property
    def is_new(self) -> bool:
        return False

    @property
    def address(self) -> int:
        return ctypes.cast(self._pointer, ctypes.c_void_p).value or 0


def compile_side_by_side(kernels: Iterable[Kernel], cores: int) -> None:
    """Other processes put a share of the new kernels into the cache. What they fail at compiles when it is needed."""
    new = [kernel for kernel in dict.fromkeys(kernels) if store.kernel_cache() and kernel.is_new]
    processes = min(cores, len(new) // KERNELS_FOR_A_PROCESS)
    if processes < 2:
        return
    program = f"import sys; sys.path[0] = sys.argv[1]; import {__name__} as jit; jit.compile_named(sys.argv[2:])"
    command = [sys.executable, "-c", program, str(Path(__file__).parents[3])]
    quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with ExitStack() as helpers:
        for process in range(1, processes):
            names = [f"{kernel.module}.{kernel.name}" for kernel in new[process::processes]]
            helpers.enter_context(subprocess.Popen([*command, *names], **quiet))
        for kernel in [*new[::processes], *reversed(new)]:  # when this share is done, it helps from the other end
            kernel.compile_if_new()


def compile_named(names: list[str]) -> None:
    for module, _, name in (name.partition(".") for name in names):
        getattr(importlib.import_module(f"{__package__}.{module}"), name).compile_if_new()


class _Cache:
    """Stands in for Numba's cache, which trusts damaged files, and can mix up the code of two processors."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, _: object, context: Any) -> Any:
        # Numba's own loader first imports its whole compiler and SciPy, for a second. Kernels need only its runtime.
        rtsys.initialize(context)
        saved = store.load(self._name)
        return CompileResult._rebuild(context, *pickle.loads(saved)) if saved else None

    def save_overload(self, _: object, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # which are addresses in this process
            store.save(self._name, serialize.dumps(compiled._reduce()))


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.info("Compiling this net's kernels for your processor. Later runs reuse them.")

    def on_end(self, _: object) -> None:
        pass
