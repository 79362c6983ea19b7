"""Cuts regions out of one image and scales them, with the triangle filter of Pillow's bilinear resize.

These are called from Python and not from a tape. A unit is a region, which may shrink by a factor of 2 at most.
"""

import math
from typing import Any

from .jit import Kernel, inline
from .vectors import Bytes, Floats, Indices, Ints

TAPS = 4


@inline
def find_taps(places: Indices, weights: Floats, middle: float, scale: float, size: int) -> None:
    """Beyond the image, its edge is repeated."""
    reach, start, total = min(max(scale, 1.0), TAPS / 2), math.floor(middle - 0.5) - 1, 0.0
    for tap in range(TAPS):
        places[tap] = min(max(start + tap, 0), size - 1)
        weights[tap] = max(0.0, 1 - abs(start + tap + 0.5 - middle) / reach)
        total += weights[tap]
    for tap in range(TAPS):
        weights[tap] /= total


@inline
def resample(
    first: int,
    last: int,
    out: Any,
    image: Any,
    regions: Floats,
    sizes: Ints,
    places: Indices,
    work: Floats,
    half: float,
) -> None:
    """`image` is [row, column, map] and `out` is [region, map, row, column]. `half` rounds to whole numbers."""
    height, width, maps, rows, columns = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
    down, weights, line = places + TAPS * columns, work + TAPS * columns, work + TAPS * (columns + 1)
    for unit in range(first, last):
        region = regions + 4 * unit
        across, tall = region[2] / columns, region[3] / rows
        for c in range(columns):
            find_taps(places + TAPS * c, work + TAPS * c, region[0] + (c + 0.5) * across, across, width)
        for r in range(rows):
            find_taps(down, weights, region[1] + (r + 0.5) * tall, tall, height)
            pitch = width * maps
            a, b, d, e = (
                image + down[0] * pitch,
                image + down[1] * pitch,
                image + down[2] * pitch,
                image + down[3] * pitch,
            )
            p, q, s, t = weights[0], weights[1], weights[2], weights[3]
            for i in range(places[0] * maps, (places[TAPS * columns - 1] + 1) * maps):
                line[i] = a[i] * p + b[i] * q + d[i] * s + e[i] * t
            for plane in range(maps):
                target, source = out + ((unit * maps + plane) * rows + r) * columns, line + plane
                for c in range(columns):
                    at, by = places + TAPS * c, work + TAPS * c
                    value = source[at[0] * maps] * by[0] + source[at[1] * maps] * by[1]
                    target[c] = value + source[at[2] * maps] * by[2] + source[at[3] * maps] * by[3] + half


@Kernel
def from_bytes(
    first: int, last: int, out: Bytes, image: Bytes, regions: Floats, sizes: Ints, places: Indices, work: Floats
) -> None:
    resample(first, last, out, image, regions, sizes, places, work, 0.5)


@Kernel
def from_floats(
    first: int, last: int, out: Floats, image: Floats, regions: Floats, sizes: Ints, places: Indices, work: Floats
) -> None:
    resample(first, last, out, image, regions, sizes, places, work, 0.0)
