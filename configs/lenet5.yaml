# LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998): its sizes and its connection table, with ReLU and max pooling.
# For MNIST, add data.fetch=mnist, or data.path=FOLDER for its four IDX files.
data:
  generate: {shapes: {size: 28}}
  validation: 0.05                # held out of the training samples, to choose the best epoch
input: {shape: [1, 28, 28], normalize: global}
layers:
  - convolution: {kernel: 5, padding: 2, maps: 6}
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 5, table: lenet5}   # each of the 16 maps reads 3, 4 or all of the 6
  - max_pool: {size: 2}
  - relu
  - convolution: {kernel: 5, maps: 120}
  - relu
  - dropout: {rate: 0.2}
  - full: {outputs: 84}
  - relu
  - full                          # one output for each class
energy: multi_class               # output Y is the energy of class Y
loss: nll
train:
  epochs: 20
  batch: 32
  optimizer: sgd
  learning_rate: 0.02
  momentum: 0.9
  l2: 5e-4
  schedule: cosine
  warmup: 0.3
  # distortions: {shift: 1.5, scale: 0.1, stretch: 0.1, rotation: 10, shear: 8}   # use these with epochs: 40
