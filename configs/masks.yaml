# A class for every pixel, from your own masks or polygons, on a pretrained net: ebl new --data FOLDER
data:
  generate: {scenes: {train: 100, outlines: true}}
input: {size: 192}                # of a tile, as a multiple of 32. Pictures may have any size
blocks:
  unit:
    arguments: {kernel: 3, padding: 1, maps: required}
    layers: [convolution: {kernel: $kernel, padding: $padding, maps: $maps, bias: false}, batch_norm]
  project:
    arguments: {maps: required}
    layers: [unit: {kernel: 1, padding: 0, maps: $maps}]
nodes:
  body: {from: input, layers: [pretrained: {model: timm/mobilenetv3_large_100.ra_in1k, output: stride32}]}
  from16: {from: body.0.stride16, layers: [project: {maps: 64}]}
  from8: {from: body.0.stride8, layers: [project: {maps: 48}]}
  from4: {from: body.0.stride4, layers: [project: {maps: 32}]}
  from2: {from: body.0.stride2, layers: [project: {maps: 24}]}
  # On the way up, each level adds its finer detail to what the coarser ones know.
  up16: {from: body, layers: [project: {maps: 64}, relu, upsample]}
  up8: {from: [up16, from16], combine: add, layers: [relu, unit: {maps: 48}, upsample]}
  up4: {from: [up8, from8], combine: add, layers: [relu, unit: {maps: 32}, upsample]}
  up2: {from: [up4, from4], combine: add, layers: [relu, unit: {maps: 24}, upsample]}
  classes: {from: [up2, from2], combine: add, layers: [relu, unit: {maps: 24}, relu, convolution: {kernel: 1}]}
factors:
  - pixels: {of: classes, size: 2}   # each place answers for 2×2 pixels
loss: dice
train:
  epochs: 28                      # of 512 tiles each
  batch: 16
  optimizer: {adam: {beta2: 0.98}}
  learning_rate: 6e-3
  schedule: cosine
  warmup: 1
  unfreeze: stride16              # the pretrained levels from this one on learn too,
  pretrained_rate: 0.15           # at this share of the rate
  # The mask moves with the picture. For pictures without an up and a down, add flip_vertical and rotation: 180.
  distortions: {scale: 0.25, stretch: 0.1, rotation: 10, flip: false, contrast: 0.3, brightness: 0.1}
