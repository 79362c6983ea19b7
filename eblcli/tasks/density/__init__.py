"""Models the density of the samples with an RBM."""
