"""Masks, which give a class to every pixel of a picture: what their values mean, and how they are read and written."""
