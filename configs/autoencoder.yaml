# An auto-encoder. `ebl predict` gives the code, and an energy that is high for unusual inputs.
data:
  generate: {shapes: {size: 28}}
nodes:
  code: {from: input, layers: [full: {outputs: 256}, relu, full: {outputs: 32}]}
  rebuilt: {from: code, layers: [full: {outputs: 256}, relu, full]}   # the last layer takes the input's size
factors:
  - euclidean: {between: [rebuilt, input]}
train: {epochs: 15, batch: 64, learning_rate: 2e-3, schedule: cosine}
