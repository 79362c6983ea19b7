# The density of a table's rows, to find outliers, fill blanks and draw new rows: ebl new density --data FILE.csv
data:
  generate: {spirals: {train: 3000}}
  # ignore: [comment]             # columns to leave out
  # test: 0.2                     # holds out 20% of the rows for `ebl eval`
input: {normalize: standard}
nodes:
  correction: {from: input, layers: [full: 48, silu, full: 48, silu, full: 1]}
factors:
  - value: {of: correction, base: mixture}   # the node's output is added to the energy of a Gaussian mixture
loss: nll
train: {epochs: 40, learning_rate: 1e-2, prior: 2, schedule: cosine, warmup: 1}
