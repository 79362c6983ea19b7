# A classifier for a few hundred pictures of your own, on a pretrained net: ebl new photos-pretrained --data FOLDER
data:
  generate: {shapes: {size: 64, train: 150, test: 60}}
input: {size: 224, fit: resize}   # the whole picture, made square. A size of 112 is four times as fast
layers:
  - pretrained:                 # it is downloaded once, and stays frozen
      model: timm/vit_small_patch14_dinov2.lvd142m
      # model: timm/mobilenetv3_large_100.ra_in1k   # in place of the line above: much faster, and less accurate
      output: embedding
  - full                        # one output for each class. It is solved exactly, and scored by cross-validation
energy: multi_class
loss: nll
# To tune the top of the pretrained net afterwards, which takes longer:
# stages:
#   - train: {solve: true}
#   - train: {unfreeze: block11, epochs: 3, learning_rate: 2e-5}
