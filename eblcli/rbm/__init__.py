"""Restricted Boltzmann machines (RBMs) and belief nets.

`layers`, `factors` and `losses` register what a net may name. `boltzmann` and `units` hold the model's mathematics,
`sampling` and `clamping` draw from it, and `partition`, `normalizer` and `measures` give its likelihood.
"""
