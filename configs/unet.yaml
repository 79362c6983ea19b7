# A small U-Net that learns masks from scratch, and needs no download: ebl new unet --data FOLDER
data:
  generate: {scenes: {train: 100, outlines: true}}
input: {size: 96, normalize: standard}   # of a tile, as a multiple of 16
blocks:
  unit:
    arguments: {maps: required, stride: 1}
    layers: [convolution: {kernel: 3, padding: 1, stride: $stride, maps: $maps, bias: false}, batch_norm, relu]
nodes:
  half: {from: input, layers: [unit: {maps: 16, stride: 2}, unit: {maps: 16}]}
  quarter: {from: half, layers: [unit: {maps: 24, stride: 2}, unit: {maps: 24}]}
  eighth: {from: quarter, layers: [unit: {maps: 32, stride: 2}, unit: {maps: 32}]}
  bottom: {from: eighth, layers: [unit: {maps: 48, stride: 2}, unit: {maps: 32}, upsample]}
  up4: {from: [bottom, eighth], layers: [unit: {maps: 24}, upsample]}
  up2: {from: [up4, quarter], layers: [unit: {maps: 16}, upsample]}
  classes: {from: [up2, half], layers: [unit: {maps: 16}, convolution: {kernel: 1}]}
factors:
  - pixels: {of: classes, size: 2}       # each place answers for 2×2 pixels
loss: dice
train:
  epochs: 60                             # of 512 tiles each
  learning_rate: 1e-2
  schedule: cosine
  warmup: 1
  distortions: {scale: 0.25, rotation: 10, flip: false, contrast: 0.3, brightness: 0.1}
