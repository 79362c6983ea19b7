# Features from an auto-encoder on all pictures, and then a classifier on the few that have labels.
data:
  generate: {shapes: {size: 24, train: 10000, test: 5000}}
  validation: 0
  labelled: 300
input: {size: 24, normalize: global}
nodes:
  features:
    from: input
    layers:
      - convolution: {kernel: 4, stride: 2, padding: 1, maps: 8}
      - abs
      - convolution: {kernel: 4, stride: 2, padding: 1, maps: 16}
      - relu
      - convolution: {kernel: 3, padding: 1, maps: 16}
      - relu
  rebuilt: {from: features, layers: [transposed_convolution: {kernel: 8, stride: 4, padding: 2}]}
  classes: {from: features, layers: [global_max_pool, full]}
train: {learning_rate: 5e-3, schedule: cosine, best: last}
stages:
  - {factors: [euclidean: [rebuilt, input]], train: {epochs: 4, warmup: 1}}   # without warming up, the ReLUs can all die
  - {factors: [cross_entropy: [classes, label]], train: {epochs: 100}}
