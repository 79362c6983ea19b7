"""Runs graphs of array operations on tiles of samples, one sample in each SIMD lane.

`ops` build a `graph`, `autodiff` extends it with derivatives, `tape` turns it into calls of `kernels`, and a
`machine` plays the tape on threads. Numba loads only when a tape is written. Nothing here knows of YAML or models.
"""
