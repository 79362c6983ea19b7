# Sizes, strides and map counts that fit no vector or register block.
data: {generate: {shapes: {size: [37, 45]}}}
input: {shape: [3, 37, 45]}
layers:
  - convolution: {kernel: [4, 3], maps: 7}
  - relu
  - max_pool: {size: [2, 3]}
  - convolution: {kernel: 3, stride: [2, 1], padding: 1, maps: 13}
  - tanh
  - convolution: {kernel: [3, 5], maps: 19}
  - relu
  - average_pool: 2
  - full: 53
  - tanh
  - full
energy: multi_class
loss: nll
train: {batch: 32, optimizer: sgd, momentum: 0.9}
