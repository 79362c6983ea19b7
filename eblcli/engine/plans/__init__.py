"""Cuts convolutions into the jobs that their kernels read. Plans depend on sizes and the processor, not on a graph."""
