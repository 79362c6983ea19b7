"""Finding the answer of least energy."""
