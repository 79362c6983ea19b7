"""Training on top of frozen layers: their outputs are computed once and cached, and a linear head is solved."""
