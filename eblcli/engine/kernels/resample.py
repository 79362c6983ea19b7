"""Cuts regions out of one image and scales them, with the triangle filter of Pillow's bilinear resize.

These are called from Python and not from a program. A unit is a region, which may shrink by a factor of 2 at most.
The image is at least LANES pixels wide.
"""

import math
from typing import Any

from .jit import Kernel, inline
from .vectors import (
    LANES,
    Bytes,
    Floats,
    Indices,
    Ints,
    Vectors,
    as_floats,
    load_run,
    local_vectors,
    splat,
    store_run,
    transpose,
)

TAPS = 4


@inline
def find_taps(places: Indices, weights: Floats, middle: float, scale: float, size: int) -> None:
    """Beyond the image, its edge is repeated."""
    radius, start, total = min(max(scale, 1.0), TAPS / 2), math.floor(middle - 0.5) - 1, 0.0
    for tap in range(TAPS):
        places[tap] = min(max(start + tap, 0), size - 1)
        weights[tap] = max(0.0, 1 - abs(start + tap + 0.5 - middle) / radius)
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
    weights: Floats,
    line: Vectors,
    half: float,
) -> None:
    """`image` is [row, column, map] and `out` is [region, map, row, column]. `half` rounds to whole numbers.

    Rows of the result are in the lanes. The taps of all its columns come first, and then those of these rows.
    """
    height, width, maps, rows, columns = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
    down, shares, pitch, square = places + TAPS * columns, weights + TAPS * columns, width * maps, local_vectors()
    for unit in range(first, last):
        region = regions + 4 * unit
        across, tall = region[2] / columns, region[3] / rows
        for c in range(columns):
            find_taps(places + TAPS * c, weights + TAPS * c, region[0] + (c + 0.5) * across, across, width)
        for top in range(0, rows, LANES):
            for lane in range(LANES):
                find_taps(down + TAPS * lane, shares + TAPS * lane, region[1] + (top + lane + 0.5) * tall, tall, height)
            for start in range(places[0] * maps, (places[TAPS * columns - 1] + 1) * maps, LANES):
                left = min(start, pitch - LANES)
                for lane in range(LANES):
                    total = splat(0)
                    for tap in range(TAPS * lane, TAPS * lane + TAPS):
                        total += load_run(image + (down[tap] * pitch + left)) * shares[tap]
                    square[lane] = total
                transpose(line + left, square)
            for plane in range(maps):
                target = out + ((unit * maps + plane) * rows + top) * columns
                for left in range(0, columns, LANES):
                    count = min(LANES, columns - left)
                    for c in range(count):
                        total = splat(half)
                        for tap in range(TAPS * (left + c), TAPS * (left + c) + TAPS):
                            total += line[places[tap] * maps + plane] * weights[tap]
                        square[c] = total
                    transpose(square, square)
                    for lane in range(min(LANES, rows - top)):
                        if count == LANES:
                            store_run(target + (lane * columns + left), square[lane])
                        for c in range(count % LANES):
                            target[lane * columns + left + c] = as_floats(square + lane)[c]


@Kernel
def from_bytes(
    first: int,
    last: int,
    out: Bytes,
    image: Bytes,
    regions: Floats,
    sizes: Ints,
    places: Indices,
    weights: Floats,
    line: Vectors,
) -> None:
    resample(first, last, out, image, regions, sizes, places, weights, line, 0.5)


@Kernel
def from_floats(
    first: int,
    last: int,
    out: Floats,
    image: Floats,
    regions: Floats,
    sizes: Ints,
    places: Indices,
    weights: Floats,
    line: Vectors,
) -> None:
    resample(first, last, out, image, regions, sizes, places, weights, line, 0.0)
