"""Turns picture files into samples."""
