# The bundled face detector. It trains on generated figures unless you give it data:
# data.path=FOLDER, with crops in FOLDER/face and whole scenes without faces in FOLDER/background.
data:
  generate: {scenes: {train: 100}}
  background: background
  negatives: 40                   # random background crops from each scene, before any mining
input: {shape: [1, 32, 32], normalize: standard}
layers:                           # no padding and no per-sample normalisation, which keeps detection fast
  - convolution: {kernel: 5, maps: 16}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, rtbl: [16, 40, 8], bundle: 4}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, rtbl: [40, 64, 12], bundle: 4}
  - relu
  - convolution: {kernel: 4, rtbl: [64, 128, 8], bundle: 4}
  - relu
  - dropout: {rate: 0.1}
  - full
energy: two_class
loss: nll
detect: {mirror: true}
train:
  batch: 64
  learning_rate: 3e-3
  l2: 2e-5
  schedule: cosine
  warmup: 0.5
  distortions: {flip: true, shift: 1.5, scale: 0.17, stretch: 0.1, rotation: 15, contrast: 0.8, brightness: 0.2, noise: 0.015, blur: 0.7, elastic: 0.7}
stages:                           # `bootstrap` is hard-negative mining: false positives join the background class
  - train: {epochs: 6}
  - {bootstrap: {most: 12000}, train: {epochs: 8}}
  - {bootstrap: {most: 12000, turn: true}, train: {epochs: 10}}
  - {bootstrap: {most: 12000, threshold: 0.02, turn: true, enlarge: 1.3}, train: {epochs: 30}}
