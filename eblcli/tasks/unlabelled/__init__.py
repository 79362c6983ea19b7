"""Learns codes or an energy from samples that have no labels."""
