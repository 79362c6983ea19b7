"""Gives each sample any number of classes."""
