# A first classifier for your own pictures, with a folder for each class: ebl new photos --data FOLDER
data:
  generate: {shapes: {size: 48}}
input: {size: 48, normalize: standard}   # pictures are resized to 48×48, and stay grey or colour
layers:
  - convolution: {kernel: 5, padding: 2, maps: 12}
  - max_pool: {size: 2}
  - group_norm: {groups: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 24}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 48}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 64}
  - relu
  - average_pool: {size: 3}
  - dropout: {rate: 0.2}
  - full                          # one output for each class
energy: multi_class
loss: nll
train:
  epochs: 30
  learning_rate: 2e-3
  schedule: cosine
  warmup: 1
  # Distortions (data augmentation) help against overfitting.
  distortions: {shift: 3, scale: 0.1, rotation: 8, contrast: 0.2, share: 0.6}   # 40% stay undistorted
  # Add `flip: true` to the distortions if mirroring keeps the class, as for animals, but not for letters or arrows.
