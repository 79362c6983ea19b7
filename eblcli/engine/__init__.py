"""Runs graphs of array operations on tiles of samples, one sample in each SIMD lane.

`ops` build a `graph`, `autodiff` extends it with derivatives, `program` turns it into calls of `kernels`, and an
`executor` runs the program on threads. Numba loads only when a program is written.
Nothing here knows of YAML or models.
"""
