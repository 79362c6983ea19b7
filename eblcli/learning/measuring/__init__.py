"""Measures of a model on data, and their confidence intervals."""
