# Learning from 1,000 labels and many unlabelled samples. Two differently distorted views of each sample must agree on
# a latent class. For your own unlabelled pictures, replace `labelled` with `unlabelled: FOLDER`.
data:
  generate: {shapes: {size: 28}}
  labelled: 1000
  validation: 0.02
input: {size: 28, normalize: global}
latent:
  guess: {like: label}
nodes:
  mild: {from: input, layers: [distort: {shift: 1.5, scale: 0.1, stretch: 0.1, rotation: 10, shear: 8}]}
  harsh: {from: input, layers: [distort: {shift: 3, scale: 0.2, stretch: 0.2, rotation: 20, shear: 15, elastic: 1.5}]}
  classes:
    from: mild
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
  again: {from: harsh, like: classes}
factors:
  - cross_entropy: {between: [classes, label]}       # counts only for the samples that have a label
  - cross_entropy: {between: [classes, guess], weight: 0.5}
  - cross_entropy: {between: [again, guess], weight: 0.5}
train: {learning_rate: 2e-3, schedule: cosine, best: last}
stages:
  - factors:                                         # the first stage uses only the labels
      - cross_entropy: {between: [classes, label]}
      - cross_entropy: {between: [again, label]}
    train: {epochs: 60}
  - train: {epochs: 12, learning_rate: 1e-3}
