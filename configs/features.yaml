# Features and samples from your own unlabelled pictures: ebl new features --data FOLDER
# After training, `ebl predict RUN FOLDER --out features.npy` gives the features, and `ebl sample RUN` new pictures.
data:
  generate: {shapes: {size: 24, train: 2000}}
input: {size: 24, fit: crop, color: grey}   # a grey level is the probability that a unit is on
layers:
  - rbm: {hidden: 128, centered: true}      # draws pictures, and tells which are unusual
nodes:
  view:                                     # the features learn to ignore these changes, so list no others
    from: input
    layers:
      - global_norm
      - distort: &changes {shift: 2.5, scale: 0.2, stretch: 0.2, rotation: 20, shear: 15, elastic: 1.3, masking: 0.4, contrast: 0.3}
  other_view: {from: input, layers: [global_norm, distort: *changes]}
  features:
    from: view
    layers:
      - convolution: {kernel: 5, padding: 1, maps: 12}
      - max_pool: {size: 2}
      - relu
      - convolution: {kernel: 4, rtbl: [12, 32, 6], bundle: 4}
      - max_pool: {size: 2}
      - relu
      - full: {outputs: 128}                # the number of features
      - relu
  other_features: {from: other_view, like: features}
  code: {from: features, layers: [full: 128, batch_norm, relu, full: 32, batch_norm]}
  other_code: {from: other_features, like: code}
output: features
loss: {contrastive_divergence: {steps: 2, persistent: true}}
train: {epochs: 60, learning_rate: 3e-3, schedule: cosine, best: last}
stages:
  - {factors: [correlation: [code, other_code]], loss: energy, train: {epochs: 60, batch: 128, learning_rate: 4e-3}}
  - {factors: [free_energy: layers.0]}
