"""Gives each sample one class."""
