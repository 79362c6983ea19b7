# Features and samples from your own unlabelled pictures: ebl new features --data FOLDER
# After training, `ebl predict RUN FOLDER --out features.npy` gives the features, and `ebl sample RUN` new pictures.
data:
  generate: {shapes: {size: 24, train: 2000}}
input: {size: 24, fit: crop, color: grey}   # a grey level is the probability that a unit is on
layers:
  - rbm: {hidden: 128, centered: true}     # `hidden` is the number of features
loss: {contrastive_divergence: {steps: 2, persistent: true}}
train: {epochs: 60, learning_rate: 3e-3, schedule: cosine, best: last}
