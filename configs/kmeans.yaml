# k-means: the energy is half the squared distance to the prototype of a latent cluster. `ebl predict` gives its number.
data:
  generate: {shapes: {size: 16}}
latent:
  cluster: {states: 10}
factors:
  - rbf: {between: [input, cluster]}
loss: energy
train: {epochs: 20, batch: 64, optimizer: sgd, learning_rate: 1, schedule: cosine}
