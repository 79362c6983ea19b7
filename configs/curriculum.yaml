# Easy shapes before hard ones, by the protocol of Bengio, Louradour, Collobert and Weston (2009).
# A stage ends after its epochs, or with `until: 0.1` as soon as its validation error is that low.
data:
  generate: {shapes: {level: hard, train: 10000, validation: 2000, test: 5000}}
input: {normalize: global}
layers: [full: 100, tanh, full: 100, tanh, full: 100, tanh, full]
energy: multi_class
loss: nll
train: {optimizer: sgd, learning_rate: 0.1}
stages:
  - data:
      generate: {shapes: {level: easy, seed: 1, validation: 0, test: 0}}
      rename: {square: rectangle, circle: ellipse}      # so that the last layer carries over
      classes: [rectangle, ellipse, triangle]
      validation: 0
    train: {epochs: 128}
  - train: {epochs: 128, patience: 25}
