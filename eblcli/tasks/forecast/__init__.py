"""Continues a series."""
