"""Orders the rows of each query by their relevance."""
