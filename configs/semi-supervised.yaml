# Learns from few labels and many unlabelled pictures: ebl new --data FOLDER unlabelled=FOLDER
# Where the net is sure of a mildly distorted picture, it must give a harshly distorted one the same class.
data:
  generate: {shapes: {size: 28, train: 20000}}
  labelled: 300                                      # keeps only so many labels. Remove it to use all of yours
input: {size: 28, normalize: global}
nodes:
  mild: {from: input, layers: [distort: {shift: 1.5, scale: 0.1, stretch: 0.1, rotation: 10, shear: 8}]}
  harsh: {from: input, layers: [distort: {shift: 3, scale: 0.2, stretch: 0.2, rotation: 20, shear: 15, elastic: 1.5}]}
  classes:
    from: harsh
    layers:
      - convolution: {kernel: 5, maps: 12}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 5, rtbl: [12, 32, 6], bundle: 4}
      - max_pool: {size: 2}
      - relu
      - full: {outputs: 100}
      - relu
      - dropout: {rate: 0.2}
      - full
  guess: {from: mild, like: classes}
factors:
  - cross_entropy: {between: [classes, label]}       # counts only for the samples that have a label
  - agreement: {between: [guess, classes], confidence: 0.95}
train: {learning_rate: 2e-3, schedule: cosine, best: last}
stages:
  - factors: [cross_entropy: [classes, label]]       # the first stage uses only the labels
    train: {epochs: 300}
  - train: {epochs: 15}
