# The most accurate shipped net for MNIST. It trains in minutes. Add data.fetch=mnist, or data.path=FOLDER.
data:
  generate: {shapes: {size: 28}}
  validation: 0.01
input: {shape: [1, 28, 28], normalize: global}
layers:
  - convolution: {kernel: 5, maps: 20}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, rtbl: [20, 48, 10], bundle: 4}
  - relu
  - convolution: {kernel: 3, rtbl: [48, 64, 12], bundle: 4}
  - max_pool: {size: 2}
  - relu
  - dropout: {rate: 0.1}
  - full: {outputs: 128}
  - relu
  - dropout: {rate: 0.2}
  - full
energy: multi_class
loss: nll
train:
  epochs: 36
  batch: 64
  optimizer: sgd
  learning_rate: 0.04
  momentum: 0.9
  l2: 3e-4
  schedule: cosine
  warmup: 0.5
  best: last
  distortions: {shift: 1.5, scale: 0.12, stretch: 0.12, rotation: 10, shear: 8, elastic: 1}
