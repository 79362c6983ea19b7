"""One file for each command: parse, call, print. Commands import what they need when they run, so `--help` is quick."""
