# A first net for a spreadsheet, whether its target is a class or a number: ebl new table --data FILE.csv
data:
  generate: linear
  # target: price                 # the column to predict, unless it is called target, label, class or y
  # ignore: [comment]             # columns that are not inputs
  # group: patient                # a column whose rows must stay in one split
  # test: 0.2                     # holds out 20% of the rows for `ebl eval`
blocks:
  features:                       # the inputs themselves, which make a linear model, and curves of them
    nodes:
      # `gain` is a factor for each input, with which the prior can switch off a useless one.
      curves: {from: input, layers: [gain, noise: 0.1, full: 64, gelu, full: 64, gelu]}
      both: {from: [input, curves]}
layers:
  - features
  - full                          # one output for each class or target
energy: likelihood
loss: energy
train:
  epochs: 120
  batch: 32
  learning_rate: 0.02
  prior: 4.5                      # keeps the weights small, and counts for less the more rows there are
  schedule: cosine
