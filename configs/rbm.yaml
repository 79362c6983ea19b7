# An RBM. `ebl eval` estimates its likelihood, `ebl sample` draws from it, and `ebl predict` gives its features.
data:
  generate: {moving_shapes: {frames: 2}}
  validation: 0.05
input: {channels: [0]}
layers:
  - rbm: {hidden: 500, centered: true}     # greys are the chances of binary units; or visible: gaussian
loss: {contrastive_divergence: {steps: 2, persistent: true}}   # also takes sparsity and decorrelation
train: {epochs: 30, batch: 128, learning_rate: 2e-3, schedule: cosine, best: last}
