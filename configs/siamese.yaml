# A siamese net. The right partner of a sample is another of its class, and a wrong one is from another class.
# `ebl eval RUN --plot embedding.png` gives the nearest-neighbour error, and draws the embedding.
data:
  generate: {shapes: {size: 28}}
  validation: 0.05
input: {size: 28, normalize: global}
nodes:
  embedding:
    from: input
    layers:
      - convolution: {kernel: 5, maps: 12}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 5, rtbl: [12, 32, 6], bundle: 4}
      - max_pool: {size: 2}
      - relu
      - full: {outputs: 100}
      - relu
      - full: {outputs: 10}
  other: {from: partner, like: embedding}
factors:
  - euclidean: {between: [embedding, other]}
loss: {square_square: {margin: 1}}
train: {epochs: 10, learning_rate: 2e-3, schedule: cosine, warmup: 0.3}
