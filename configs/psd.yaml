# Predictive sparse decomposition (Kavukcuoglu, Ranzato and LeCun, 2008): sparse coding, with an encoder that learns to
# guess the code. `ebl predict --node guess --out codes.npy` runs the encoder alone.
data:
  generate: {shapes: {size: 12}}
input: {size: 12}
latent:
  code: {shape: [256], infer: coordinates, start: guess, tolerance: 1e-4}
nodes:
  rebuilt: {from: code, layers: [full: {bias: false, unit_norm: true}]}
  guess: {from: input, layers: [full, shrink, gain]}
factors:
  - euclidean: {between: [rebuilt, input]}
  - euclidean: {between: [guess, code], weight: 4}
  - l1: {of: code, weight: 0.2}
loss: energy
train: {epochs: 4, batch: 64, learning_rate: 5e-3, schedule: cosine}
