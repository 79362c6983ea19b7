# Easy shapes before hard ones (Bengio, Louradour, Collobert and Weston, 2009), with three hidden layers.
# A stage ends after its epochs, or with `until: 0.1` as soon as its validation error is that low.
data:
  generate: {shapes: {level: hard, train: 10000, validation: 1000, test: 5000}}
input: {normalize: global}
layers: [abs, full: {outputs: 64}, relu, full: {outputs: 64}, relu, full: {outputs: 64}, relu, full]
energy: multi_class
loss: nll
train: {epochs: 15, learning_rate: 2e-3}
stages:
  - data:
      generate: {shapes: {level: easy, seed: 1}}
      rename: {square: rectangle, circle: ellipse}      # so that the last layer carries over
      classes: [rectangle, ellipse, triangle]
  - train: {schedule: cosine}
