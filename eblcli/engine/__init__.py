"""Runs graphs of array operations on tiles of samples, with one sample in each SIMD lane.

A graph goes through these stages:

1. The functions of `ops` build it from records (`graph`), and `autodiff.derivatives` asks for its derivatives.
2. `rewrites` optimises it for a batch size, and fills in the derivatives.
3. `lowering` turns each operation into a call of one of the `kernels`, and `program` gives each tensor a buffer.
4. An `executor` runs the program on threads.

The first stage does not load Numba. Nothing here knows of YAML or models.
"""
