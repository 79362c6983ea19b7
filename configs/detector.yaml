# A first detector for your own boxes (VOC, COCO or YOLO): ebl new detector --data FOLDER
data:
  generate: {scenes: {train: 100}}
  context: 0.15                   # the margin around each box, as a share of its size
input: {size: [32, 32], normalize: standard}   # the window: give it the proportions of your objects
layers:
  - convolution: {kernel: 5, maps: 12}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 24}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, maps: 24}
  - relu
  - full: {outputs: 32}
  - relu
  - full
energy: multi_class
loss: nll
train:
  learning_rate: 2e-3
  l2: 1e-4
  schedule: cosine
  distortions: {shift: 1, scale: 0.06, rotation: 5, contrast: 0.4, brightness: 0.1, share: 0.8}
  # Add `flip: true` to the distortions if mirroring keeps the class, as for animals, but not for letters or arrows.
stages:                           # `bootstrap` is hard-negative mining: false positives join the background class
  - train: {epochs: 20}
  - {bootstrap: {most: 4000, overlap: 0.35}, train: {epochs: 15}}
  - {bootstrap: {most: 3000, overlap: 0.35}, train: {epochs: 25}}
