"""Gives every pixel of a picture a class."""
