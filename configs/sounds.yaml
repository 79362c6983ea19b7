# Classes for sounds of any length, rate and loudness, which `ebl detect` also finds in recordings: ebl new --data PATH
data:
  generate: {waves: {rate: 8000}}
layers:
  - log_mel: {bands: 32}
  - random_kernels: {kernels: 4096, span: 50}   # in frames of 10 ms
  - full                          # solved exactly, with the regularisation that cross-validation chooses
energy: multi_class
loss: nll
train:
  least_squares: true
  distortions: {scale: 0.1, noise: 0.1}   # faster or slower, in noise of up to a tenth of the peak
  views: 2
