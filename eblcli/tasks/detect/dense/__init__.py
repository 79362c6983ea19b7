"""Detectors that see a whole picture or tile, and have an energy over the class and the box at each of its places."""
