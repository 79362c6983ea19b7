"""Finds the answers and the latent variables that minimise the energy."""
