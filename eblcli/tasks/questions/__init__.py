"""Answers a question about each sample with a class."""
