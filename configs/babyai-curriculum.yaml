# `babyai` with a curriculum: one regular figure, then one of any form, and then up to three.
# A stage ends after its epochs, or as soon as its validation error is down to `until`.
data:
  generate: {babyai: {objects: [1, 3], train: 200000, validation: 5000, test: 10000}}
input: {size: 32}
nodes:
  words:
    from: question
    layers:
      - embedding: {size: 16}
      - zero_pad: {before: [0, 6], after: 0}
      - convolution: {kernel: [1, 7], maps: 48}      # reads each word together with the six before it
      - global_max_pool
      - group_norm
  features:                       # describes each place in the picture, without seeing the question
    from: input
    layers:
      - convolution: {kernel: 3, padding: 1, maps: 12}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 3, padding: 1, rtbl: [12, 32, 6], bundle: 4}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 3, padding: 1, rtbl: [32, 48, 16], bundle: 4}
      - relu
      - convolution: {kernel: 3, padding: 1, rtbl: [48, 40, 12], bundle: 4}
      - relu
      - coordinates
      - convolution: {kernel: 1, maps: 48}
  gate: {from: words, layers: [full: {outputs: 48}]}
  shift: {from: words, layers: [full: {outputs: 48}]}
  gated: {from: [features, gate], combine: multiply}
  selected:                       # the question scales and shifts each map, so that its object stands out
    from: [gated, shift]
    combine: add
    layers: [relu, convolution: {kernel: 1, maps: 48}, global_max_pool, relu]
  answer: {from: [selected, words], layers: [full: {outputs: 96}, relu, full]}
factors:
  - multi_class: {between: [answer, label]}
loss: nll
train: {epochs: 10, batch: 32, learning_rate: 2e-3, warmup: 0.1}
stages:
  - data: {generate: {babyai: {objects: 1, elongation: false, train: 20000, test: 0, seed: 1}}}
    train: {until: 0.03}
  - data: {generate: {babyai: {objects: 1, train: 20000, test: 0, seed: 2}}}
    train: {until: 0.03}
  - train: {schedule: cosine}
