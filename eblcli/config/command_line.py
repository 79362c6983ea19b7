"""Types of command-line options, which both the commands and the tasks declare."""

import math
from typing import Any

import click


class Number(click.FloatRange):
    """A range of floats that refuses NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number
