# LeNet-5 with the tanh and the subsampling of 1998, where configs/lenet5.yaml has ReLU and max pooling.
data: {generate: {shapes: {size: 32}}}
layers:
  - convolution: {kernel: 5, maps: 6}
  - tanh
  - subsampling: 2
  - convolution: {kernel: 5, table: lenet5}
  - tanh
  - subsampling: 2
  - convolution: {kernel: 5, maps: 120}
  - tanh
  - full: 84
  - tanh
  - full
energy: multi_class
loss: nll
train: {batch: 32, optimizer: sgd, momentum: 0.9}
