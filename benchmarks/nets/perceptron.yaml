input: {shape: [1, 28, 28]}
layers: [full: 500, relu, full: 500, relu, full]
energy: multi_class
loss: nll
train: {batch: 32, optimizer: sgd, learning_rate: 1e-3, momentum: 0.9}
