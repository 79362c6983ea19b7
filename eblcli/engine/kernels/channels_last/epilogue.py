"""What a convolution does to its sums while they are still in registers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...ops.activations import NORMAL_LOGIT_FACTORS
from ..vectors import INTEGERS, REGISTER, every_lane
from .code import Value

ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to a whole number, and leaves a float's exponent in the low bits


def exp(x: Value) -> Value:
    x = x.at_least(-87).at_most(87)
    shifted = x * (1 / math.log(2)) + ROUNDER
    t, builder = x - (shifted - ROUNDER) * math.log(2), x.builder
    power = builder.bitcast(builder.shl(builder.bitcast(shifted.ir, INTEGERS), every_lane(23)), REGISTER)
    return x.made(power) * (1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720)))))))


def _hard_sigmoid(x: Value) -> Value:
    return (x * (1 / 6) + 0.5).at_least(0).at_most(1)


def _gelu(x: Value) -> Value:
    logit, square = x * -1, x * x
    for constant, linear, quadratic in NORMAL_LOGIT_FACTORS:
        logit = logit * (constant + square * (linear + square * quadratic))
    return x / (1 + exp(logit))


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda x: x.at_least(0),
    "relu6": lambda x: x.at_least(0).at_most(6),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x),
    "sigmoid": lambda x: 1 / (1 + exp(x * -1)),
    "silu": lambda x: x / (1 + exp(x * -1)),
    "gelu": _gelu,
}


@dataclass(frozen=True)
class Epilogue:
    """Adds a bias, then a residual that lies as the output does, and applies an activation. Each is optional."""

    has_bias: bool = False
    has_residual: bool = False
    activation: str | None = None

    def buffers(self, pitch: int, out: int) -> dict[str, int]:
        return ({"bias": pitch} if self.has_bias else {}) | ({"residual": out} if self.has_residual else {})

    def finish(self, total: Value, at: dict[str, Value], offset: Value) -> None:
        """Stores a vector of sums, which began from the bias."""
        if self.has_residual:
            total = total + at["residual"].load(offset)
        at["out"].store(offset, ACTIVATIONS[self.activation](total) if self.activation else total)


NO_EPILOGUE = Epilogue()
