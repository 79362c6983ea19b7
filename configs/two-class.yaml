# A net for two classes, with one output G and the energy −Y·G. With the hinge loss it seeks a margin, as an SVM does.
data:
  generate: {shapes: {classes: [ellipse, triangle]}}
input: {normalize: global}
layers:
  - convolution: {kernel: 5, maps: 8}
  - abs
  - max_pool: {size: 2}
  - convolution: {kernel: 5, maps: 16}
  - relu
  - max_pool: {size: 5}
  - full                          # one output
energy: two_class
loss: {hinge: {margin: 1}}
train: {epochs: 10, batch: 32, optimizer: sgd, learning_rate: 0.01, momentum: 0.9, l2: 1e-4, schedule: cosine}
