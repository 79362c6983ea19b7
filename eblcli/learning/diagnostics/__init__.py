"""Ways to examine a net: its gradients, its speed, its energy surface, and whether it has collapsed."""
