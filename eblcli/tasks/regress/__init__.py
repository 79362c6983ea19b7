"""Gives each sample some real values."""
