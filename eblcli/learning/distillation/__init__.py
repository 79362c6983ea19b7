"""Learning from the energies of another model, the teacher, at each place of each picture."""
