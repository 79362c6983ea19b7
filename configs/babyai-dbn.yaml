# A multi-path deep belief net: an RBM for the picture, one for the question, and on top one over both and the answer.
# It answers by the lowest free energy. `ebl sample --image` fills in the words for a picture, and
# `ebl sample --question --label` draws a picture for the words.
data:
  generate: {babyai: {objects: 1, train: 10000, validation: 1000, test: 5000}}
input: {size: 16}
nodes:
  picture: {from: input, layers: [rbm: {hidden: 128, binarize: none, centered: true}]}
  sentence: {from: question, layers: [rbm: {hidden: 64, centered: true}]}
  top: {from: [picture, sentence, label], layers: [rbm: {hidden: 96, centered: true}]}
  sentence_guess: {from: picture, layers: [full: {outputs: 64}]}
  picture_guess: {from: sentence, layers: [full: {outputs: 128}]}
loss: contrastive_divergence
train: {epochs: 3, batch: 32, learning_rate: 1e-2, schedule: cosine, best: last}
stages:
  - factors:
      - free_energy: picture
      - free_energy: sentence
      - &forth {cross_entropy: {between: [sentence_guess, sentence], weight: 0.1}}    # each path predicts the other
      - &back {cross_entropy: {between: [picture_guess, picture], weight: 0.1}}
    train: {epochs: 2}
  - factors: [free_energy: picture, free_energy: sentence, *forth, *back, free_energy: top]
    loss: {contrastive_divergence: {discriminative: 30}}
