# The screen of the bundled face detector: a tiny net that scans the picture, so that `faces` judges only a few windows.
# It takes the same data as `faces`, which then names this run as detect.screen.
data:
  generate: {scenes: {train: 100}}
  background: background
  negatives: 100
input: {shape: [1, 24, 24], normalize: standard}
layers:
  - convolution: {kernel: 5, maps: 8}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, rtbl: [8, 20, 4], bundle: 4}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 2, rtbl: [20, 32, 8], bundle: 4}
  - relu
  - convolution: {kernel: 3, rtbl: [32, 48, 6], bundle: 4}
  - relu
  - full
energy: two_class
loss: nll
train:
  batch: 128
  learning_rate: 6e-3
  l2: 1e-5
  schedule: cosine
  warmup: 0.5
  best: last
  # A screen must fire on a face that lies between two of its windows, and between two levels that are 1.41 apart.
  distortions: {flip: true, shift: 2.3, scale: 0.28, stretch: 0.1, rotation: 18, contrast: 0.99, brightness: 0.25, noise: 0.02, blur: 0.6, elastic: 0.6}
stages:
  - train: {epochs: 6}
  - {bootstrap: {most: 10000, turn: true}, train: {epochs: 10}}
  - {bootstrap: {most: 10000, turn: true}, train: {epochs: 90}}
