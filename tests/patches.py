"""Pictures of noise with one coloured square, whose place is known."""

from pathlib import Path

import numpy as np
from PIL import Image

COLORS = {"blue": (20, 20, 255), "green": (20, 255, 20), "red": (255, 20, 20)}
SMALL_NET = """
input: {size: 24, normalize: standard}
layers:
  - convolution: {kernel: 3, padding: 1, maps: 8}
  - tanh
  - max_pool: 2
  - convolution: {kernel: 3, padding: 1, maps: 8}
  - tanh
  - global_average_pool
  - full
energy: multi_class
loss: nll
train: {epochs: 12, batch: 16, learning_rate: 0.02}
"""


def picture(random, squares, size=(24, 24), side=6):
    """`squares` has the (x, y) of each colour's middle."""
    pixels = random.integers(60, 120, (size[1], size[0], 3), np.uint8)
    for name, (x, y) in squares.items():
        pixels[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = COLORS[name]
    return pixels


def save_pictures(folder, count, seed=0, size=(24, 24), side=6, by_class=True):
    """Returns each file's path, with its colour and the middle of its square."""
    random, made = np.random.default_rng(seed), {}
    for number in range(count):
        name = list(COLORS)[number % len(COLORS)]
        middle = tuple(random.integers(side // 2, np.subtract(size, side // 2) + 1).tolist())
        path = Path(folder, name if by_class else "", f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(random, {name: middle}, size, side)).save(path)
        made[path] = name, middle
    return made
