# Least squares as an energy: E = ½‖Wx + b − y‖².
data:
  generate: {linear: {inputs: 10, noise: 0.1}}
  task: regression                # even if the targets are whole numbers
layers:
  - full                          # one output for each target value
energy: euclidean
loss: energy
train: {epochs: 40, batch: 32, optimizer: adam, learning_rate: 0.05, schedule: cosine}
