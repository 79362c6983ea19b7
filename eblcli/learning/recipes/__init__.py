"""What a YAML file says about training: the stages, optimisers and schedules."""
