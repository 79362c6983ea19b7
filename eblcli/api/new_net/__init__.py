"""Writes a first net: a shipped one by its name, or the one that suits some data."""
