# The Baby AI task from 10,000 labelled scenes. The net cannot learn them by heart, since it sees each figure in every
# pose, sees its outline without its colour, and answers only from the two places that the question points at.
data:
  generate: {babyai: {objects: [1, 3], train: 10000, validation: 3000, test: 10000}}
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
  outlines:
    from: input
    layers:
      - reshape: [1, 3, 1024]                        # these three take the brightest channel
      - max_pool: {size: [3, 1]}
      - reshape: [1, 32, 32]
      - turn
      - distort: {contrast: 0.2}
      - convolution: {kernel: 3, padding: 1, maps: 12}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 3, padding: 1, rtbl: [12, 32, 6], bundle: 4}
      - max_pool: {size: 2}
      - batch_norm
      - relu
      - convolution: {kernel: 3, padding: 1, rtbl: [32, 32, 16], bundle: 4}
      - batch_norm
      - relu
      - convolution: {kernel: 3, padding: 1, maps: 12}
      - turn: {back: true}
  colours: {from: input, layers: [average_pool: {size: 4}, convolution: {kernel: 1, maps: 12}, tanh]}
  places: {from: [outlines, colours], layers: [coordinates]}
  keys: {from: places, layers: [convolution: {kernel: 1, maps: 32}]}
  gate: {from: words, layers: [full: 32]}
  shift: {from: words, layers: [full: 32]}
  gated: {from: [keys, gate], combine: multiply}
  matched: {from: [gated, shift], combine: add, layers: [relu]}
  look: {from: matched, layers: [convolution: {kernel: 1, maps: 1}, spatial_softmax]}
  look_again: {from: matched, layers: [convolution: {kernel: 1, maps: 1}, spatial_softmax]}
  first: {from: [places, look], combine: multiply, layers: [global_average_pool]}
  second: {from: [places, look_again], combine: multiply, layers: [global_average_pool]}
  answer: {from: [first, second, words], layers: [full: 96, relu, full]}
factors:
  - multi_class: {between: [answer, label]}
loss: nll
train:
  epochs: 60
  learning_rate: 4e-3
  l2: 1e-4
  schedule: cosine
  warmup: 1
  distortions: {shift: 1, rotation: 6, stretch: 0.1, shear: 4}
