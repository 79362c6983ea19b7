# Red cells, white cells and platelets, from Pascal VOC boxes: add data.path=FOLDER for the BCCD set.
data:
  generate: {scenes: {train: 100}}
  context: 0.15                   # the margin around each box, as a share of its size
input: {shape: [3, 32, 32], normalize: standard}
layers:
  - convolution: {kernel: 5, maps: 12}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 24}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 24}
  - relu
  - full: {outputs: 32}
  - relu
  - full
energy: multi_class
loss: nll
train:
  learning_rate: 2e-3
  l2: 1e-4
  schedule: cosine
  distortions: {flip: true, flip_vertical: true, shift: 1, scale: 0.06, contrast: 0.2, brightness: 0.05}
stages:
  - train: {epochs: 8}
  - {bootstrap: {most: 4000, overlap: 0.35}, train: {epochs: 10}}
  - {bootstrap: {most: 3000, overlap: 0.35}, train: {epochs: 15}}
