# An energy of the input and a real answer together, which may have several minima: ebl new many-answers --data FILE.csv
data:
  generate: ring
  task: regression
  # target: [shoulder, elbow]     # the columns to predict, unless there is one called target or y
  # test: 0.2                     # holds out 20% of the rows for `ebl eval`
input: {normalize: standard}
nodes:
  fit: {from: [input, label], layers: [full: 64, silu, full: 64, silu, full: 64, silu, full: 64, silu, full: 1]}
factors:
  - value: {of: fit}              # the node's output is the energy
loss: nll                         # which makes it a density. hinge only digs a well at each answer
train: {epochs: 120, optimizer: {adam: {beta2: 0.99}}, learning_rate: 6e-3, schedule: cosine, warmup: 1}
