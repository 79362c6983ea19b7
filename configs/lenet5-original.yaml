# EBLearn's recipe for LeNet-5: distance to ±1 targets, the energy as the loss, and a step after every sample,
# with a rate for each weight from the diagonal of the Hessian. For MNIST, add data.path=FOLDER.
data:
  generate: {shapes: {size: 32}}
input: {shape: [1, 32, 32], fit: pad, normalize: global}
layers:
  - convolution: {kernel: 5, ftbl: [1, 6]}
  - stdsig
  - subsampling: {size: 2}
  - stdsig
  - convolution: {kernel: 5, table: lenet5}
  - stdsig
  - subsampling: {size: 2}
  - stdsig
  - convolution: {kernel: 5, ftbl: [16, 120]}
  - stdsig
  - full
  - stdsig
energy: euclidean
loss: energy
train:
  epochs: 10
  batch: 1                        # as in the original; a batch of 16 is four times faster
  optimizer: {levenberg_marquardt: {mu: 0.02, samples: 100, period: 4000}}
  learning_rate: 1e-4
