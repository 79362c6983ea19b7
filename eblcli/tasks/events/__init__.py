"""Finds events in a long recording, with a classifier of short ones."""
