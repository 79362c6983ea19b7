# A convolutional RBM with probabilistic max pooling (Lee, Grosse, Ranganath and Ng, 2009).
data:
  generate: {moving_shapes: {size: 28, frames: 2, train: 5000}}
  validation: 0.05
input: {shape: [1, 28, 28], channels: [0]}
layers:
  - convolutional_rbm: {kernel: 7, maps: 16, pool: 2}
loss: {contrastive_divergence: {steps: 1, decorrelation: 0}}   # try decorrelation: 0.03
train: {epochs: 3, batch: 32, learning_rate: 1e-2, schedule: cosine, best: last}
