"""Files of other programs: EBLearn's configurations and weights."""
