# Fashion-MNIST with under 100,000 weights. It is downloaded once; or add data.path=FOLDER for its four IDX files.
data:
  fetch: fashion-mnist
  validation: 0.05
input: {shape: [1, 28, 28], normalize: standard}
layers:
  - convolution: {kernel: 3, padding: 1, maps: 16}
  - relu
  - convolution: {kernel: 3, padding: 1, rtbl: [16, 24, 8]}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 40}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 64}
  - max_pool: {size: 3, stride: 2}
  - relu
  - dropout: {rate: 0.25}
  - full: {outputs: 96}
  - relu
  - full
energy: multi_class
loss: nll
train:
  epochs: 15
  batch: 32
  optimizer: sgd
  learning_rate: 0.015
  momentum: 0.9
  l2: 5e-4
  schedule: cosine
  warmup: 0.5
  distortions: {flip: true}
