# An RBM. `ebl eval` estimates its likelihood, `ebl sample` draws from it, and `ebl predict` gives its features.
data:
  generate: {moving_shapes: {frames: 2}}
  validation: 0.01
input: {channels: [0]}
layers:
  - rbm: {hidden: 500, centered: true}     # grey levels are probabilities; for real values, add visible: gaussian
loss: {contrastive_divergence: {steps: 3, persistent: true, sparsity: 0.12, sparsity_weight: 0.03}}   # or try decorrelation
train: {epochs: 200, batch: 128, optimizer: sgd, learning_rate: 0.03, momentum: 0.9, schedule: cosine, best: last}
