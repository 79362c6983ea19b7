# Sparse coding: each patch is a sum of a few atoms of a learnt dictionary. For photographs, add data.path=FOLDER.
data:
  generate: {scenes: {train: 100}}
  patches: 40000
input: {shape: [1, 12, 12], normalize: global}
latent:
  code: {shape: [128], infer: coordinates, tolerance: 1e-4}
nodes:
  rebuilt: {from: code, layers: [full: {bias: false, unit_norm: true}]}
factors:
  - euclidean: {between: [rebuilt, input]}
  - l1: {of: code, weight: 1}
loss: energy
train: {epochs: 6, batch: 64, learning_rate: 1e-2, schedule: cosine}
