"""The width of a vector, and how many fit the registers. Every block of sums is sized from these two numbers."""

import numba
from numba.core.codegen import get_host_cpu_features

FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
IS_AMD = "+sse4a" in FEATURES

# NEON has 32 registers of 4 floats, which serve as 16 pairs. With vectors of one register, a matrix product would
# load a weight for every multiply-add, and ARM's cores do more of those in a cycle than loads.
LANES, REGISTERS = (16, 32) if "+avx512f" in FEATURES else (8, 16)
