# Answers questions about pictures of one to three figures. For your own, add data.path=FILE.csv, with the columns
# image, question and answer. Then: ebl predict runs/babyai scene.png --question "What color is the triangle?"
data:
  generate: {babyai: {objects: [1, 3], train: 200000, validation: 5000, test: 10000}}
input: {size: 32}
nodes:
  words:
    from: question
    layers:
      - embedding: {size: 16}
      - zero_pad: {before: [0, 6], after: 0}
      - convolution: {kernel: [1, 7], maps: 48}      # each word, after the six before it
      - global_max_pool
      - group_norm
  features:                       # what is where, whatever the question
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
      - convolution: {kernel: 1, maps: 40}
      - relu
  # The question scales each map, and the result says where to look. A comparison needs two looks.
  gate: {from: words, layers: [full: {outputs: 40}]}
  where: {from: [features, gate], combine: multiply, layers: [convolution: {kernel: 1, maps: 1}, spatial_softmax]}
  seen: {from: [features, where], combine: multiply, layers: [global_average_pool]}
  gate2: {from: words, layers: [full: {outputs: 40}]}
  where2: {from: [features, gate2], combine: multiply, layers: [convolution: {kernel: 1, maps: 1}, spatial_softmax]}
  seen2: {from: [features, where2], combine: multiply, layers: [global_average_pool]}
  answer: {from: [seen, seen2, words], layers: [full: {outputs: 96}, relu, full]}
factors:
  - multi_class: {between: [answer, label]}
loss: nll
train: {batch: 64, learning_rate: 4e-3, schedule: cosine, warmup: 0.1}
stages:
  - data: {generate: {babyai: {objects: 1, topics: [shape, colour], train: 40000, validation: 1000, test: 0}}}
    train: {epochs: 3, schedule: constant}      # words can pick out a shape only once the net can see it
  - train: {epochs: 7}
