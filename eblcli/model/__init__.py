"""A net's description, the graph that is built from it, and the file that stores it with its weights."""
