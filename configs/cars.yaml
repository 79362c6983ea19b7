# Side views of cars, from crops alone: add data.path=FOLDER, with files named pos-1.pgm, neg-1.pgm and so on.
data:
  generate: {scenes: {train: 60, object_size: [40, 100]}}
  negatives: 2
  background: neg                 # the class of the pictures without a car
input: {shape: [1, 24, 60], normalize: standard}
layers:
  - convolution: {kernel: 5, maps: 12}
  - abs                           # a car may be lighter or darker than the street
  - max_pool: {size: 2}
  - convolution: {kernel: 3, maps: 24}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 32}
  - relu
  - dropout: {rate: 0.3}
  - full: {outputs: 32}
  - relu
  - full
energy: two_class
loss: nll
detect: {min_size: 34}            # a little under the crops' 40 pixels
train:
  learning_rate: 2e-3
  l2: 1e-4
  schedule: cosine
  balance: true
  distortions: {flip: true, shift: 1.5, scale: 0.08, stretch: 0.05, rotation: 3, contrast: 0.8, brightness: 0.2, noise: 0.02}
stages:
  - train: {epochs: 12}
  - bootstrap: {most: 3000, threshold: 0.01, overlap: 0.4, enlarge: 1.5, turn: true, mosaics: 200}
    train: {epochs: 15}
  - bootstrap: {most: 3000, threshold: 0.01, overlap: 0.4, enlarge: 1.5, turn: true, mosaics: 400}
    train: {epochs: 30}
