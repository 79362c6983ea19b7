"""Turns arrays and the rows of tables into samples."""
