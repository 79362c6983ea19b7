"""Signals and sounds: their files, and the arrays in which those of different lengths lie together."""
