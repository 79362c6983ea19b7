"""The graph of a training sample: the observed fields, the losses, and the arrays that feed them."""
