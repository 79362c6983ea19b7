# A first net for a spreadsheet, whether its target is a class or a number: ebl new table --data FILE.csv
data:
  generate: linear
  # target: price                 # the column to predict, unless it is called target, label, class or y
  # ignore: [comment]             # columns that are not inputs
  # test: 0.2                     # holds out 20% of the rows for `ebl eval`
layers:
  - full: {outputs: 64}
  - relu
  - full: {outputs: 64}
  - relu
  - full                          # one output for each class or target
energy: euclidean
loss: energy
train: {epochs: 60, learning_rate: 3e-3, l2: 1e-4, schedule: cosine}
