# Predictive sparse decomposition whose code is a set of maps, so that one atom serves every position.
data:
  generate: {shapes: {size: 28, train: 3000}}
input: {size: 28}
latent:
  code: {shape: [16, 12, 12], infer: fista, start: guess, steps: 30, tolerance: 1e-4}
nodes:
  rebuilt:
    from: code
    layers: [transposed_convolution: {kernel: 6, stride: 2, bias: false, unit_norm: true}]
  guess:
    from: input
    layers: [convolution: {kernel: 6, stride: 2}, shrink, gain]
factors:
  - euclidean: {between: [rebuilt, input]}
  - euclidean: {between: [guess, code], weight: 4}
  - l1: {of: code, weight: 0.2}
loss: energy
train: {epochs: 2, learning_rate: 1e-2, schedule: cosine}
