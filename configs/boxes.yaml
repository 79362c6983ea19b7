# A detector for your own boxes, on a pretrained net: ebl new --data FOLDER
data:
  generate: {scenes: {train: 100}}
input: {size: [256, 320]}         # rows and columns, as multiples of 32
detect: {zoom: null}              # pictures are either fitted to that size, or scaled by a number and cut into such tiles
blocks:
  unit:
    arguments: {kernel: 3, padding: 1, maps: 64}
    layers: [convolution: {kernel: $kernel, padding: $padding, maps: $maps, bias: false}, batch_norm]
  project:
    layers: [unit: {kernel: 1, padding: 0}]
  head:                           # its last maps are the energy of each class, and the four sides of the box
    layers: [relu, unit, relu, unit, relu, convolution: {kernel: 1}]
nodes:
  body: {from: input, layers: [pretrained: {model: timm/mobilenetv3_large_100.ra_in1k, output: stride32}]}
  fine: {from: body.0.stride8, layers: [project]}
  medium: {from: body.0.stride16, layers: [project]}
  # What the coarser levels know of whole objects is added to the finer ones, which know better where they are.
  coarse: {from: body, layers: [project, relu, unit, upsample: 2]}
  merged: {from: [coarse, medium], combine: add, layers: [relu, unit]}
  enlarged: {from: merged, layers: [upsample: 2]}
  small: {from: [enlarged, fine], combine: add, layers: [head]}
  large: {from: merged, layers: [head]}
factors:
  - boxes: {of: small}
  - boxes: {of: large}
loss: focal
train:
  epochs: 32
  batch: 32
  optimizer: {adam: {beta2: 0.98}}
  learning_rate: 6e-3
  schedule: cosine
  warmup: 2
  unfreeze: stride16              # the pretrained levels from this one on learn too,
  pretrained_rate: 0.15           # at this share of the rate
  # The boxes move with the picture. `flip` and `flip_vertical` help if they keep the class, unlike with arrows.
  distortions: {shift: 24, scale: 0.25, stretch: 0.1, flip: false, contrast: 0.3, brightness: 0.1}
