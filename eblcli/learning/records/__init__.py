"""What training leaves on disk: the run folder and its checkpoint."""
