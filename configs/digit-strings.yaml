# Reads a strip of digits as one string. The table learns which digit follows which, and dynamic programming finds
# the string of least energy.
data:
  generate: {digit_strings: {length: 5, correlation: 0.8}}
nodes:
  digits:                                            # an energy for each class at each place
    from: input
    layers:
      - convolution: {kernel: 5, padding: 2, maps: 8}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 3, padding: 1, maps: 16}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 4, stride: 4}
factors:
  - multi_class: {between: [digits, label]}
  - table: {along: label}
loss: nll                                            # over whole strings; hinge works too
train: {epochs: 10, learning_rate: 5e-3, schedule: cosine}
