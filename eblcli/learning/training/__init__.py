"""The training loop, and what prepares its data and its models."""
