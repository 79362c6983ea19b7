# An RBM for each frame, whose biases follow from the two frames before (Taylor, Hinton and Roweis, 2007).
# `ebl sample RUN --frames 20 --out film.gif` continues sequences.
data:
  generate: {moving_shapes: {frames: 3, train: 30000}}
  validation: 0.05
layers:
  - rbm: {hidden: 300, history: 2}
loss: {contrastive_divergence: {steps: 3}}
train: {epochs: 10, batch: 64, learning_rate: 3e-3, schedule: cosine}
