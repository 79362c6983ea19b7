"""Finding objects with a classifier: the pyramid, the scan, suppression, refinement, scoring, and bootstrapping."""
