# Learns what good parts look like, and finds where a new picture differs: ebl new defects --data FOLDER
data:
  generate: {shapes: {size: 64, train: 20, test: 10}}
input: {size: 280, fit: resize}   # as multiples of 14, which is the side of a patch. Tiny defects need more
nodes:
  body: {from: input, layers: [pretrained: {model: timm/vit_small_patch14_dinov2.lvd142m, output: block9}]}
factors:
  - patches: {of: body, false_alarms: 0.05}   # the threshold rejects this share of good pictures
