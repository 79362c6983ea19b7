# Convolutions along time, which learn from very many signals: ebl new signals-convolutional --data PATH
data:
  generate: waves
input: {normalize: standard}
layers:
  - convolution: {kernel: [1, 9], padding: [0, 4], maps: 32}
  - max_pool: {size: [1, 2]}
  - relu
  - convolution: {kernel: [1, 7], padding: [0, 3], maps: 48}
  - max_pool: {size: [1, 2]}
  - relu
  - convolution: {kernel: [1, 5], padding: [0, 2], maps: 64}
  - relu
  - global_average_pool
  - dropout: {rate: 0.2}
  - full                          # one output for each class or target
energy: multi_class
loss: nll
train: {epochs: 30, batch: 32, learning_rate: 3e-3, schedule: cosine, warmup: 1}
