# Side views of cars, from crops alone: add data.path=FOLDER, with files named pos-1.pgm, neg-1.pgm and so on.
data:
  generate: {scenes: {train: 60, object_size: [40, 100]}}
  background: neg                 # the class that is no car
input: {shape: [1, 24, 60], normalize: standard}
layers:
  - convolution: {kernel: 5, maps: 12}
  - abs                           # a car may be lighter or darker than the street
  - max_pool: {size: 2}
  - convolution: {kernel: 3, maps: 24}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 24}
  - relu
  - dropout: {rate: 0.3}
  - full
energy: two_class
loss: nll
detect: {min_size: 34}            # a little under the crops' 40 pixels
train:
  learning_rate: 2e-3
  l2: 1e-4
  schedule: cosine
  best: last
  balance: true
  distortions: {flip: true, shift: 1.5, scale: 0.08, stretch: 0.05, rotation: 3, contrast: 0.8, brightness: 0.2, noise: 0.02}
stages:
  - train: {epochs: 20}
  - {bootstrap: {most: 2000, threshold: 0.01, enlarge: 2, turn: true}, train: {epochs: 20}}
  - {bootstrap: {most: 2000, threshold: 0.01, enlarge: 2, turn: true}, train: {epochs: 30}}
