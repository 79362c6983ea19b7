# An RBM small enough for its likelihood to be exact. For MNIST, add data.fetch=mnist.
data:
  generate: {moving_shapes: {frames: 2}}
  validation: 0.05
input: {channels: [0]}
layers:
  - rbm: {hidden: 16, binarize: threshold, centered: true}
loss: {contrastive_divergence: {steps: 3, persistent: true}}
train: {epochs: 30, batch: 64, learning_rate: 5e-3, schedule: cosine}
