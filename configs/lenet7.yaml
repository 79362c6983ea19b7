# LeNet-7, made for the 96×96 pictures of NORB (LeCun, Huang and Bottou, 2004): add data.fetch=norb.
data:
  generate: {shapes: {size: 96, train: 6000, test: 1000}}
input: {shape: [1, 96, 96], channels: [0], normalize: global}   # takes the left view of a stereo pair
layers:
  - convolution: {kernel: 5, ftbl: [1, 8]}
  - tanh
  - subsampling: {size: 4}        # the sum, times a learnt coefficient, plus a bias
  - tanh
  - convolution: {kernel: 6, rtbl: [8, 24, 4]}   # each of the 24 maps reads 4 of the 8, drawn from the seed
  - tanh
  - subsampling: {size: 3}
  - tanh
  - convolution: {kernel: 6, ftbl: [24, 100]}
  - tanh
  - full
energy: euclidean
loss: energy
train: {epochs: 10, batch: 32, optimizer: adam, learning_rate: 2e-3, schedule: cosine}
