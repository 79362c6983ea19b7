"""Runs a large net forward on one sample at a time, with its maps in the lanes.

A tile of large pictures outgrows every cache, and a single picture would leave all lanes but one empty. So a rewrite
restates the net's layers on tensors that are stored as [row, column, map]. Such a tensor has the shape (rows, columns,
vectors of maps), so the operations on each element alone apply to it unchanged.
"""
