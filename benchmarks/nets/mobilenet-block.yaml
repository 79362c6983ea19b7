# An inverted residual block of MobileNetV3-Large, with squeeze-and-excitation.
input: {shape: [40, 14, 14]}
blocks:
  inverted_residual:
    arguments: {maps: 40, hidden: 120, squeezed: 32, statistics: batch}
    nodes:
      main:
        from: input
        layers:
          - convolution: {kernel: 1, maps: $hidden, bias: false}
          - batch_norm: {statistics: $statistics}
          - hard_swish
          - convolution: {kernel: 5, padding: 2, groups: depthwise, bias: false}
          - batch_norm: {statistics: $statistics}
          - hard_swish
          - squeeze_excite: {hidden: $squeezed, gate: hard_sigmoid}
          - convolution: {kernel: 1, maps: $maps, bias: false}
          - batch_norm: {statistics: $statistics}
      sum: {from: [main, input], combine: add}
layers: [inverted_residual]
energy: rbf
