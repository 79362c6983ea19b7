# A deep belief net (Hinton, Osindero and Teh, 2006): RBMs one at a time, then up-down, then back-propagation.
# The last stage leaves the top RBM and the generative weights alone, so `ebl sample` still draws from them.
data:
  generate: {digit_strings: {length: 2, noise: 0.1, train: 3000}}
  validation: 0.02
nodes:
  features:
    from: input
    layers: [dropout: 0.1, rbm: {hidden: 500, centered: true}, dropout: 0.05, rbm: {hidden: 500, centered: true}]
  top: {from: [features, label], layers: [rbm: {hidden: 500, centered: true}]}
  classes: {from: features, layers: [dropout: 0.1, full]}
loss: {contrastive_divergence: {persistent: true, sparsity: 0.12, sparsity_weight: 0.05}}
train: {epochs: 10, batch: 128, learning_rate: 4e-3, schedule: cosine, best: last}
stages:
  - {factors: [free_energy: features.1], train: {epochs: 30}}
  - factors: [free_energy: features.3]
  - factors: [free_energy: top]
  - {factors: [up_down: top], train: {epochs: 1, learning_rate: 3e-4}}
  - factors: [cross_entropy: [classes, label]]
    loss: energy
    train: {epochs: 25, learning_rate: 3e-3, l2: 2e-6, adversarial: 0.04}
