"""The width of a vector, and how many fit the registers. Every block of sums is sized from these two numbers."""

import platform

import numba
from numba.core.codegen import get_host_cpu_features

FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_AMD = "+sse4a" in FEATURES
HAS_BFLOAT16 = "+avx512bf16" in FEATURES and "+avx512f" in FEATURES

# NEON has 32 registers of 4 floats, which serve as 16 pairs. With vectors of one register, a matrix product would
# load a weight for every multiply-add, and ARM's cores do more of those in a cycle than loads.
LANES, REGISTERS = (16, 32) if "+avx512f" in FEATURES else (8, 16)
# x86 can multiply by a value in memory when it has no register left. ARM must load it, so a sliding window needs room.
SPARE_REGISTERS = 0 if IS_X86 else 1
