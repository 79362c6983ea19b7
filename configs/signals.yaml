# Classes or values for signals, from thousands of fixed random kernels and one solved layer: ebl new --data PATH
data:
  generate: waves
input: {normalize: standard}
layers:
  - random_kernels: {kernels: 4096}
  - full                          # solved exactly, with the regularisation that cross-validation chooses
energy: multi_class
loss: nll
train:
  least_squares: true
  # distortions: {scale: 0.1, elastic: 2, noise: 0.05, masking: 0.1}   # more views of each signal
