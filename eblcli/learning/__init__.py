"""Shaping the energy: losses, optimisers and schedules, the trainer, and the run folder with its checkpoints."""
