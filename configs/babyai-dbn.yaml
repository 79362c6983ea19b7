# A multi-path deep belief net: an RBM for the picture, one for the question with its answer, and a joint RBM on top.
# It answers by least free energy. `ebl sample --image` fills in the words, and `--question` with `--label` the picture.
data:
  generate: {babyai: {objects: 1, train: 10000, validation: 1000, test: 5000}}
input: {size: 16}
nodes:
  picture: {from: input, layers: [rbm: {hidden: 128, binarize: none}]}
  sentence: {from: [question, label], layers: [rbm: {hidden: 64}]}
  top: {from: [picture, sentence], layers: [rbm: {hidden: 128, centered: true}]}
  sentence_guess: {from: picture, layers: [full: {outputs: 64}]}
  picture_guess: {from: sentence, layers: [full: {outputs: 128}]}
loss: contrastive_divergence
train: {epochs: 4, batch: 32, learning_rate: 5e-3, schedule: cosine, best: last}
stages:
  - factors:
      - free_energy: picture
      - free_energy: sentence
      - cross_entropy: {between: [sentence_guess, sentence], weight: 1}    # each path predicts the other
      - cross_entropy: {between: [picture_guess, picture], weight: 1}
  - factors: [free_energy: top]
    frozen: [picture, sentence]
    loss: {contrastive_divergence: {persistent: true, discriminative: 10}}
