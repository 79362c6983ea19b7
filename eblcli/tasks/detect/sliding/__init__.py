"""Detectors that slide a classifier of windows over a pyramid of the picture."""
