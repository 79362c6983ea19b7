# A small, fast net that learns from a large one (distillation). Train the teacher first, and then:
#   ebl train photos-student data.path=FOLDER train.teacher=runs/TEACHER
data:
  generate: {shapes: {size: 96, train: 300, test: 100}}
  # unlabelled: FOLDER            # more pictures, which need no labels. They help more than any setting below
input: {size: 96, fit: crop, normalize: standard}
layers:
  - convolution: {kernel: 3, padding: 1, stride: 2, maps: 16}
  - max_pool: {size: 2}
  - batch_norm
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 32}
  - max_pool: {size: 2}
  - batch_norm
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 48}
  - max_pool: {size: 2}
  - batch_norm
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 64}
  - batch_norm
  - relu
  - convolution: {kernel: 3, padding: 1, maps: 64}
  - batch_norm
  - relu
  - global_average_pool           # a net that ends in these two layers is taught at each place of the picture
  - full
energy: multi_class
loss: nll
train:
  # teacher: runs/TEACHER         # a run or a model file. Without one, the net learns from the labels alone
  distillation:
    temperature: 4                # a higher one gives more weight to the classes that the teacher finds less likely
    labels: 0.1                   # the share of the loss that the labels give
  epochs: 400                     # a student gains from long training. With thousands of pictures, fewer will do
  batch: 16
  learning_rate: 6e-3
  schedule: cosine
  warmup: 3
  # The teacher's energies move with the picture. Remove `flip` if mirroring changes the class, as for letters.
  distortions: {shift: 14, scale: 0.6, stretch: 0.2, rotation: 30, flip: true, contrast: 0.2, brightness: 0.1}
