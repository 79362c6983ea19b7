# Two classes in the plane, to watch a loss shape the energy: ebl show runs/spirals --out digging.gif
# With loss=energy nothing raises the energy of the wrong class, and the surface collapses.
data:
  generate: {spirals: {train: 2000, test: 500}}
layers: [full: {outputs: 48}, tanh, full: {outputs: 48}, tanh, full: {outputs: 2}]
energy: rbf
loss: {square_square: {margin: 1}}
train: {epochs: 30, learning_rate: 1e-2, schedule: cosine}
