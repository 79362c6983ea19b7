"""Divides samples into splits, and keeps a sample and its copies on one side."""
