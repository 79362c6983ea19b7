# The baseline for the Baby AI task: one hidden layer over the pixels and the words, on 10,000 samples.
data:
  generate: {babyai: {objects: [1, 3], train: 10000, validation: 2000, test: 5000}}
nodes:
  answer: {from: [input, question], layers: [full: {outputs: 200}, relu, full]}
factors:
  - multi_class: {between: [answer, label]}
loss: nll
train: {epochs: 15, batch: 64, learning_rate: 2e-3, schedule: cosine}
