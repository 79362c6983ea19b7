# A denoising auto-encoder: it learns to rebuild the clean input from a noisy one.
data:
  generate: {shapes: {size: 28}}
nodes:
  code: {from: input, layers: [noise: 0.3, full: {outputs: 256}, relu, full: {outputs: 32}]}
  rebuilt: {from: code, layers: [full: {outputs: 256}, relu, full]}
factors:
  - euclidean: {between: [rebuilt, input]}
train: {epochs: 15, batch: 64, learning_rate: 2e-3, schedule: cosine}
