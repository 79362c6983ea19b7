# A transformer block of DINOv2-small. Each position of the maps is a token.
input: {shape: [384, 1, 50]}
blocks:
  transformer:
    arguments: {maps: 384, hidden: 1536, heads: 6}
    nodes:
      attended: {from: input, layers: [layer_norm: {epsilon: 1e-6}, attention: {heads: $heads}, gain]}
      middle: {from: [attended, input], combine: add}
      mixed:
        from: middle
        layers:
          - layer_norm: {epsilon: 1e-6}
          - convolution: {kernel: 1, maps: $hidden}
          - gelu
          - convolution: {kernel: 1, maps: $maps}
          - gain
      sum: {from: [mixed, middle], combine: add}
layers: [transformer]
energy: rbf
