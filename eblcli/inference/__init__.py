"""Finding answers and latent variables of least energy, and drawing from RBMs."""
