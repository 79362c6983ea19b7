"""The front end of a net for sounds."""

import math

import numpy as np
from pydantic import Field

from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, constant, reshape

from .base import Layer, Scope, register_layer
from .timeline import Timeline

LOWEST_HERTZ, HIGHEST_SHARE = 60, 0.45  # of the rate: above that, every resampler has a slope of its own
FADE = 10  # decibels, over which a frame turns from silence into sound


@register_layer
class LogMel(Layer):
    """Turns a sound into [bands, 1, frames] of loudness, relative to its loudest frame. Silence counts as padding."""

    name = "log_mel"
    shorthand = "bands"
    can_scan = False
    is_replaceable = True

    bands: int = Field(32, ge=2, le=256, description="evenly spaced on the mel scale")
    window: float = Field(0.025, ge=0.004, le=0.2, description="seconds of a frame")
    hop: float = Field(0.01, ge=0.001, le=1, description="seconds between frames")
    depth: float = Field(45, ge=10, le=120, description="so many decibels below the loudest frame, a band is about 0")
    silence: float = Field(35, ge=FADE, le=120, description="a frame so many decibels below the loudest is left out")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return self.build_padded(scope, x, Timeline.whole(x))

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        if not timeline.rate:
            raise self.error("this takes a sound. Give it sound files, or say the rate of arrays with input.rate.")
        window, hop = (max(2, round(seconds * timeline.rate)) for seconds in (self.window, self.hop))
        frames = math.ceil((x.size + window // 2) / hop)
        self.check_size((window, frames))
        steps = np.arange(window)[:, None] - window // 2 + hop * np.arange(frames)
        waves, filters = _fourier_and_filters(timeline.rate, window, self.bands)
        spectrum = _product(waves, reshape(ops.take(x, steps), (window, 1, frames)))
        power = _product(filters, ops.multiply(spectrum, spectrum))
        loudness = ops.sum_over(power, 0)
        peak = ops.max_pool(loudness, (1, frames), (1, 1))

        def decibels(values: Tensor, floor: float) -> Tensor:
            """Returns how far they lie above a floor, which is so far below the peak."""
            shares = ops.divide(values, ops.repeat(peak, values.shape))
            return ops.affine(ops.log(ops.affine(ops.relu(shares), 10 ** (floor / 10), 1)), 10 / math.log(10))

        over_silence = ops.affine(decibels(loudness, self.silence + FADE), 1, -FADE)
        present = ops.hard_sigmoid(ops.affine(over_silence, 6 / FADE, -3))
        bands = ops.affine(decibels(power, self.depth), 2 / self.depth)
        bands = ops.multiply(bands, ops.repeat(present, bands.shape))
        return scope.store.on_timeline(bands, Timeline(present))


def _product(matrix: np.ndarray, x: Tensor) -> Tensor:
    outputs, inputs = matrix.shape
    return ops.convolve(x, constant(matrix.reshape(-1, 1, 1)), None, Dense(inputs, outputs))


def _fourier_and_filters(rate: int, window: int, bands: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns cosines and sines under Hann's window, and the triangles that add their squares up to bands."""
    hertz = np.arange(1, window // 2) * rate / window
    corners = np.geomspace(700 + LOWEST_HERTZ, 700 + HIGHEST_SHARE * rate, bands + 2) - 700
    filters = np.array([np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(bands)])
    is_used = filters.any(0)
    angles = 2 * np.pi * hertz[is_used, None] * np.arange(window) / rate
    waves = np.r_[np.cos(angles), np.sin(angles)] * np.hanning(window + 1)[:-1]
    return waves - waves.mean(1, keepdims=True), np.tile(filters[:, is_used], 2)  # deaf to an offset
