"""Finding objects. `dense/` and `sliding/` are the two kinds of detector, and the rest serves both."""
