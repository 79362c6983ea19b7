# Tells rectangles, ellipses and triangles apart. The pictures are generated, so there is nothing to download.
data:
  generate: shapes
input: {shape: [1, 32, 32], normalize: global}
layers:
  - convolution: {kernel: 5, maps: 8}
  - abs                           # treats light figures on dark and dark figures on light alike
  - max_pool: {size: 2}
  - convolution: {kernel: 3, maps: 16}
  - relu
  - max_pool: {size: 2}
  - convolution: {kernel: 3, padding: 1, maps: 32}
  - relu
  - max_pool: {size: 6}           # the place of the figure does not matter
  - full                          # one output for each class
energy: multi_class               # output Y is the energy of class Y
loss: nll
train: {epochs: 10, batch: 32, optimizer: adam, learning_rate: 5e-3, schedule: cosine}
