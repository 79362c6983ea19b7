"""Reads a string of classes from each sample."""
