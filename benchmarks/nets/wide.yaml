input: {shape: [3, 32, 32]}
layers:
  - convolution: {kernel: 3, padding: 1, maps: 32}
  - relu
  - max_pool: {size: 2}
  - convolution: {kernel: 3, padding: 1, maps: 64}
  - relu
  - max_pool: {size: 2}
  - convolution: {kernel: 3, padding: 1, maps: 128}
  - relu
  - max_pool: {size: 2}
  - full
energy: multi_class
loss: nll
train: {batch: 32, optimizer: sgd, learning_rate: 1e-3, momentum: 0.9}
