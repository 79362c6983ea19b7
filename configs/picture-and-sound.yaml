# A multi-path belief net, which names a picture, a sound or both: ebl new --data PICTURES paired.sound=SOUNDS
data:
  generate: {digit_strings: {length: 1, noise: 0, train: 2000, test: 500}}
  paired: {sound: {generate: dial_tones}}         # each picture gets a sound of its class
fields: {sound: sound}
nodes:
  picture: {from: input, layers: [distort: {noise: 0.3, share: 0.5}, field_dropout: 0.2, rbm: {hidden: 400, centered: true}]}
  voice:
    from: sound
    layers:
      - distort: {noise: 0.2, share: 0.5}
      - field_dropout: 0.2
      - log_mel: {bands: 24, window: 0.02, hop: 0.015}
      - convolution: {kernel: [1, 5], padding: [0, 2], stride: [1, 2], maps: 48}
      - relu
      - convolution: {kernel: [1, 5], padding: [0, 2], stride: [1, 2], maps: 64}
      - relu
      - convolution: {kernel: [1, 5], padding: [0, 2], maps: 64}
      - global_average_pool
      - sigmoid
  heard: {from: voice, layers: [full]}
  top: {from: [picture, voice, label], layers: [rbm: {hidden: 400, centered: true}]}
loss: {contrastive_divergence: {persistent: true, sparsity: 0.12, sparsity_weight: 0.05}}
train: {batch: 64, learning_rate: 4e-3, schedule: cosine, best: last}
stages:
  - {factors: [free_energy: picture], data: {paired: null}, train: {epochs: 150}}   # all pictures, also those without a sound
  - {factors: [multi_class: [heard, label]], loss: nll, train: {epochs: 30, learning_rate: 6e-3}}
  - factors: [free_energy: top]
    loss: {contrastive_divergence: {persistent: true, discriminative: 5}}
    frozen: [picture, voice]
    train: {epochs: 45, learning_rate: 0.012}
