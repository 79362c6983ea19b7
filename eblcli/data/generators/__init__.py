"""Data that is computed from a seed, so there is nothing to download."""
