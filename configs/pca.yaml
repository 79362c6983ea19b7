# Principal components: a linear code, decoded by its own weights transposed.
data:
  generate: {shapes: {size: 28}}
nodes:
  code: {from: input, layers: [full: {outputs: 32}]}
  rebuilt: {from: code, layers: [transposed: code.0]}
factors:
  - euclidean: {between: [rebuilt, input]}
train: {epochs: 30, batch: 64, learning_rate: 5e-3, schedule: cosine}
