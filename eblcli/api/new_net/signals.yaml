# A first net for signals: convolutions along time. `ebl new --data PATH` fills in its sizes.
data:
  generate: linear
input: {shape: [1, 1, 64], normalize: standard}   # channels, 1 and the length
layers:
  - convolution: {kernel: [1, 9], padding: [0, 4], maps: 32}
  - max_pool: {size: [1, 2]}
  - relu
  - convolution: {kernel: [1, 7], padding: [0, 3], maps: 48}
  - max_pool: {size: [1, 2]}
  - relu
  - convolution: {kernel: [1, 5], padding: [0, 2], maps: 64}
  - relu
  - average_pool: {size: [1, 4]}  # leaves a few places in time
  - dropout: {rate: 0.2}
  - full                          # one output for each class or target
energy: multi_class
loss: nll
train: {epochs: 30, batch: 16, learning_rate: 3e-3, schedule: cosine, warmup: 1}
