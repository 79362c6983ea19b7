"""The settings that a sweep tries, from assignments such as KEY=A,B and KEY=LOW..HIGH."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

MAX_TRIALS = 10_000
RANGE = re.compile(r"([-+]?[\d.]*\d(?:e[-+]?\d+)?)\s*\.\.\s*([-+]?[\d.]*\d(?:e[-+]?\d+)?)", re.IGNORECASE)
PIECE = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)


class Space(NamedTuple):
    fixed: list[str]  # assignments with one value
    choices: dict[str, list[str]]


def space_of(assignments: Sequence[str]) -> Space:
    space, seen = Space([], {}), set[str]()
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        values = _alternatives(text)
        if not key or not equals or (len(values) > 1 and not all(values)):
            raise InputError(f"'{assignment}' is not of the form KEY=A,B. Write no space after a comma.")
        if key.lower() in seen:
            raise InputError(f"{key} is given twice. List its values once, as {key}=A,B.")
        seen.add(key.lower())
        if len(values) > 1 or RANGE.fullmatch(text):
            space.choices[key] = list(dict.fromkeys(values))
        else:
            space.fixed.append(assignment)
    return space


def _alternatives(text: str) -> list[str]:
    """Commas inside brackets or quotes part nothing."""
    values, depth = [""], 0
    for piece in PIECE.findall(text):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    return [value.strip() for value in values]


def trials_of(choices: dict[str, list[str]], draws: int | None) -> list[dict[str, str]]:
    """The whole grid, or so many different points at random. Asking for more keeps the earlier ones."""
    ranges = [key for key, values in choices.items() if any(map(RANGE.fullmatch, values))]
    if ranges and not draws:
        raise InputError(f"{ranges[0]} has a range, which needs a random search. Add --random N.")
    if (draws or math.prod(map(len, choices.values()))) > MAX_TRIALS:
        raise InputError(f"A sweep may have at most {MAX_TRIALS:,} trials. Draw some of them with --random N.")
    if not draws:
        return [dict(zip(choices, point, strict=True)) for point in itertools.product(*choices.values())]
    random, points = np.random.default_rng(0), dict[tuple[str, ...], None]()
    for _ in range(30 * draws):  # a small grid runs out
        if len(points) < draws:
            points[tuple(_drawn(values[random.integers(len(values))], random) for values in choices.values())] = None
    return [dict(zip(choices, point, strict=True)) for point in points]


def _drawn(value: str, random: np.random.Generator) -> str:
    """Over a factor of ten or more, each order of magnitude is as likely. Whole ends give whole numbers."""
    if not (ends := RANGE.fullmatch(value)):
        return value
    try:
        low, high = sorted(map(float, ends.groups()))
    except ValueError:
        raise InputError(f"'{value}' is not of the form LOW..HIGH.") from None
    is_whole = all(end.lstrip("+-").isdecimal() for end in ends.groups()) and (low, high) != (0, 1)
    top, share = high + is_whole, random.random()
    number = low * (top / low) ** share if 0 < 10 * low <= high else low + (top - low) * share
    return str(math.floor(number)) if is_whole else f"{number:.3g}"
