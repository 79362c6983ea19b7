"""Random changes to training pictures, made inside the graph. Each sample's key decides them."""

import math

import numpy as np
from pydantic import Field

from eblcli.config.options import Fraction, NonNegative, Options
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, constant

from .preparation import Color

MOVES = ("shift", "scale", "stretch", "rotation", "shear", "flip", "flip_vertical", "elastic")


class Distortions(Options):
    """Each amount is the most in either direction, and is drawn uniformly. Edges are repeated outwards."""

    hints = {"rotate": "rotation", "translate": "shift", "zoom": "scale", "mirror": "flip"}
    hints |= {"warp": "elastic", "cutout": "masking", "mask": "masking", "gain": "contrast"}

    shift: NonNegative = Field(0, le=10_000, description="pixels, or a signal's steps")
    scale: Fraction = Field(0, description="0.1 is from 1/1.1 to 1.1 times")
    stretch: Fraction = Field(0, description="as `scale`, but widening while it shortens")
    rotation: NonNegative = Field(0, le=180, description="degrees")
    shear: NonNegative = Field(0, le=60, description="degrees")
    flip: bool = Field(False, description="mirror half the samples, left to right")
    flip_vertical: bool = False
    elastic: NonNegative = Field(0, le=1000, description="pixels by which the knots of a grid move, each on its own")
    elastic_grid: float = Field(7, ge=2, description="pixels between those knots")
    blur: NonNegative = Field(0, le=20, description="mixes in a copy that is blurred by a Gaussian of so many pixels")
    brightness: NonNegative = Field(0, description="added, where white is 1")
    contrast: Fraction = Field(0, description="as `scale`, about each channel's mean")
    noise: NonNegative = Field(0, description="the standard deviation, where white is 1")
    masking: Fraction = Field(0, description="a part of up to this share of each side is replaced by the mean")
    share: float = Field(1, gt=0, le=1, description="of the samples that are distorted; the others stay as they are")

    @property
    def moves(self) -> "Distortions":
        """Those that move pixels, and so must move whatever else lies on the picture."""
        return self.model_copy(update=dict.fromkeys(["blur", "brightness", "contrast", "noise", "masking"], 0))

    @property
    def lighting(self) -> "Distortions":
        """The others, which leave every pixel in its place."""
        return self.model_copy(update=dict.fromkeys(MOVES, 0))

    def drawn_geometry(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns a matrix that turns and shears, and the scales of x and y before it. A negative one mirrors."""
        draws = random.uniform(-1, 1, 6)
        zoom, stretch = (1 + self.scale) ** draws[0], (1 + self.stretch) ** (draws[1] / 2)
        angle, shear = math.radians(self.rotation * draws[2]), math.tan(math.radians(self.shear)) * draws[3]
        flips = np.where((draws[4:] < 0) & [self.flip, self.flip_vertical], -1, 1)
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        return rotation @ [[1, shear], [0, 1]], zoom * flips * [stretch, 1 / stretch]

    def apply(
        self,
        x: Tensor,
        color: Color | None = None,
        name: str = "",
        extent: Tensor | None = None,
        level: Tensor | None = None,
    ) -> Tensor:
        """Each `name` has draws of its own. A signal fills the share `extent` of x, and `level` scales its noise."""
        distorted = self._distorted(x, color, name)
        if self.masking:
            distorted = _masked(distorted, self.masking, name, extent)
        if self.noise:  # the difference of two uniform draws is bell-shaped, and has variance 1/6
            bell = ops.subtract(ops.noise(f"{name}noise", x.shape), ops.noise(f"{name}more noise", x.shape))
            distorted = ops.add(distorted, ops.scaled(bell, level) if level else bell, self.noise * math.sqrt(6))
        if self.share == 1 or distorted is x:
            return distorted
        return ops.choose(ops.above(ops.fixed(self.share), ops.noise(f"{name}share", (1, 1, 1))), distorted, x)

    def _distorted(self, x: Tensor, color: Color | None, name: str) -> Tensor:
        maps, rows, columns = x.shape
        amounts = [self.shift, math.log1p(self.scale), math.log1p(self.stretch), math.radians(self.rotation)]
        amounts += [math.tan(math.radians(self.shear)), self.flip, self.flip_vertical]
        if any(amounts) or self.elastic:
            if (rows, columns) == (1, 1):
                raise self.error("only pictures can be moved or turned, and these samples are flat. Use noise alone.")
            knots = (2, *(math.ceil((side - 1) / self.elastic_grid) + 1 + (side == 1) for side in (rows, columns)))
            x = ops.warp(
                x, _signed(f"{name}geometry", (8, 1, 1), 1), amounts, _signed(f"{name}elastic", knots, self.elastic)
            )
        if self.blur:
            change = ops.subtract(_blurred(x, self.blur), x)
            x = ops.add(x, ops.multiply(change, ops.repeat(ops.noise(f"{name}blur", (1, 1, 1)), x.shape)))
        if self.contrast:
            mean = ops.repeat(ops.mean_over(x, 1, 2), x.shape)
            gain = ops.exp(_signed(f"{name}contrast", (1, 1, 1), math.log1p(self.contrast)))
            x = ops.add(ops.multiply(ops.subtract(x, mean), ops.repeat(gain, x.shape)), mean)
        if self.brightness:
            offset = ops.repeat(_signed(f"{name}brightness", (1, 1, 1), self.brightness), (maps, 1, 1))
            if color == "yuv" and maps == 3:
                offset = ops.scale_and_shift(offset, constant(np.array([1, 0, 0])), None)
            x = ops.add(x, ops.repeat(offset, x.shape))
        return x


def _masked(x: Tensor, most: float, name: str, extent: Tensor | None) -> Tensor:
    inside = ops.fixed(np.ones((1, *x.shape[1:])))
    for axis in (axis for axis in (1, 2) if x.shape[axis] > 1):
        shape = (1, x.shape[1], 1) if axis == 1 else (1, 1, x.shape[2])
        places = ops.fixed(np.reshape((np.arange(x.shape[axis]) + 0.5) / x.shape[axis], shape))
        places = ops.divide(places, ops.repeat(extent, shape)) if extent and axis == 2 else places
        middle, size = (
            ops.repeat(ops.noise(f"{name}masked {what} {axis}", (1, 1, 1)), shape) for what in ("at", "size")
        )
        is_near = ops.above(ops.affine(size, most / 2), ops.absolute(ops.subtract(places, middle)))
        inside = ops.multiply(inside, ops.repeat(is_near, inside.shape))
    change = ops.subtract(ops.repeat(ops.mean_over(x, 1, 2), x.shape), x)
    return ops.add(x, ops.multiply(change, ops.repeat(inside, x.shape)))


def _blurred(x: Tensor, deviation: float) -> Tensor:
    radius = math.ceil(2 * deviation)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    weights /= weights.sum()
    rows, columns = (np.arange(-radius, side + radius).clip(0, side - 1) for side in x.shape[1:])
    return ops.convolve_fixed(ops.convolve_fixed(ops.remap(x, rows, columns), weights[:, None]), weights[None, :])


def _signed(name: str, shape: tuple[int, ...], limit: float) -> Tensor:
    return ops.affine(ops.noise(name, shape), 2 * limit, -limit)
