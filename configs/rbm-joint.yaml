# One RBM over the input and the label. It answers with the class of least free energy, and `ebl sample --label` draws one.
data:
  generate: {digit_strings: {length: 2, noise: 0.1}}
nodes:
  joint: {from: [input, label], layers: [rbm: {hidden: 300, centered: true}]}
factors:
  - free_energy: joint
loss: {contrastive_divergence: {persistent: true}}   # or nll, which trains it only to classify
train: {epochs: 10, batch: 64, learning_rate: 3e-3, schedule: cosine}
