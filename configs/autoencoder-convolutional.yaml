# A convolutional auto-encoder.
data:
  generate: {shapes: {size: 28}}
input: {size: 28}
nodes:
  code:
    from: input
    layers:
      - convolution: {kernel: 4, stride: 2, padding: 1, maps: 12}
      - relu
      - convolution: {kernel: 4, stride: 2, padding: 1, maps: 16}
      - relu
      - full: {outputs: 32}
  rebuilt:
    from: code
    layers:
      - full: {outputs: 784}
      - relu
      - reshape: [16, 7, 7]
      - transposed_convolution: {kernel: 4, stride: 2, padding: 1, maps: 12}
      - relu
      - transposed_convolution: {kernel: 4, stride: 2, padding: 1}   # as many maps as the input
factors:
  - euclidean: {between: [rebuilt, input]}
train: {epochs: 10, learning_rate: 3e-3, schedule: cosine}
