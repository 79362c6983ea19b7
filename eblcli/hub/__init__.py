"""Reads pretrained nets that are published as config.json and model.safetensors, and restates them as layers."""
