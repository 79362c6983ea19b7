"""How far each kernel reaches from each of its pointers. Kernels check nothing, so every step is checked against this.

A rule takes the number of units and the kernel's arguments, by name. It returns a count of elements for each pointer.
Three kinds of index are known only as the tape runs: rows of samples and counts of tiles, which the machine checks,
and the places that `warp` reads, which it clamps.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import kernels
from .graph import Step

Reach = dict[str, int]
Rule = Callable[[int, Any], Reach]


class BoundsError(AssertionError):
    """A fault in ebl, or in a layer from another package."""


def reaches(step: Step) -> list[int | None]:
    """In bytes, for each argument that is a pointer."""
    kernel, sizes = step.kernel, step.kernel.element_sizes
    arguments = SimpleNamespace(**dict(zip(sizes, step.arguments, strict=True)))
    _require(step.units >= 0 and all(getattr(arguments, name) >= 0 for name, size in sizes.items() if not size))
    room = kernel.room
    if room == "pointwise":  # a unit is an element, and plain floats are single settings
        usual = {name: step.units if size > 4 else 1 for name, size in sizes.items()}
        counts = usual | RULES.get(f"{room}.{kernel.name}", lambda *_: {})(step.units, arguments)
    else:
        counts = RULES[f"{room}.{kernel.name}"](step.units, arguments)
    return [int(counts[name]) * size if size else None for name, size in sizes.items()]


def _require(holds: object) -> None:
    if not holds:
        raise BoundsError("A step's sizes or offsets do not fit each other.")


def _each(count: int, *names: str) -> Reach:
    return dict.fromkeys(names, count)


def _end(indices: np.ndarray) -> int:
    _require(indices.min(initial=0) >= 0)
    return int(indices.max(initial=-1)) + 1


def _widest(each: list[Reach]) -> Reach:
    return {name: max(reach[name] for reach in each) for name in each[0]}


def _convolve(units: int, a: Any) -> Reach:
    each = []
    for routine, targets, taps, row_taps, rows, packed, tap_size, column, blocks in a.jobs[: a.job_count].tolist():
        maps, positions, run, scatters, starts = kernels.routines.SIZES[routine]
        _require(tap_size == maps * run and min(targets, taps, packed, column) >= 0)
        offsets, along = a.offsets[taps : taps + rows * row_taps].reshape(rows, -1), column + blocks * positions
        first_row = np.arange(rows)[:, None] * bool(a.clips)
        last_row = np.minimum(first_row + a.x_rows, units) - 1 if a.clips else units - 1
        _end(offsets + first_row * a.x_width)
        out = _end(a.offsets[targets : targets + maps]) - 1 + (units - 1) * a.out_width + along + (run - 1) * scatters
        x = int((offsets + last_row * a.x_width).max()) + along + (run - 1) * (not scatters)
        bias = _end(a.offsets[targets + maps : targets + 2 * maps]) if starts else 0
        each.append({"out": out, "x": x, "weights": packed + offsets.size * tap_size, "bias": bias})
        each[-1]["offsets"] = max(taps + rows * row_taps, targets + maps * (1 + starts))
    filled = max(0, (a.filled_maps - 1) * a.out_rows + units) * a.out_width * bool(a.filled_maps)
    return _widest([*each, _each(0, *each[0]) | {"out": filled, "bias": a.filled_maps}]) | {
        "jobs": a.job_count * kernels.convolution.JOB
    }


def _weight_gradient(units: int, a: Any) -> Reach:
    each, lanes = [], kernels.vectors.LANES
    for usual, targets, taps, count, _, packed, maps, span, last in a.jobs[:units].tolist():
        _require(
            [kernels.routines.SIZES[code] for code in (usual, last)] == [(maps, span), (maps, count % span or span)]
        )
        _require(maps * span <= 2 * lanes and a.band > 0)
        out = packed + count // span * -(-maps * span // lanes) + -(-maps * (count % span) // lanes)
        dy = _end(a.offsets[targets : targets + maps]) - 1 + a.rows * a.width
        x = _end(a.offsets[taps : taps + count]) - 1 + (a.rows - 1) * a.x_width + a.width
        each.append({"out": out, "dy": dy, "x": x, "offsets": max(taps + count, targets + maps)})
    return _widest(each) | {"jobs": units * kernels.convolution.JOB}


def _product(units: int, a: Any) -> Reach:
    blocks = [min(a.rows, a.outputs), a.outputs % a.rows or a.rows]
    _require(
        [kernels.routines.SIZES[code] for code in (a.routine, a.last_routine)]
        == [(n, a.row_stride, a.column_stride) for n in blocks]
    )
    _require((units - 1) * a.rows < a.outputs)
    weights = (a.outputs - 1) * a.row_stride + (a.inputs - 1) * a.column_stride + 1
    return _each(a.outputs, "out", "bias") | {"x": a.inputs, "weights": weights}


def _squares(count: int) -> int:
    return -(-count // kernels.vectors.LANES) * kernels.vectors.LANES


def _require_sparse(a: Any, columns: int, *steps: int) -> None:
    widths = [min(kernels.dense.SPAN, columns), columns % kernels.dense.SPAN or kernels.dense.SPAN]
    _require([kernels.routines.SIZES[code] for code in (a.routine, a.last_routine)] == [(n, *steps) for n in widths])


def _sparse_forward(_: int, a: Any) -> Reach:
    _require_sparse(a, a.outputs, kernels.vectors.LANES**2, kernels.vectors.LANES)
    return {"out": _squares(a.outputs), "x": a.inputs, "weights": a.inputs * a.outputs, "bias": a.outputs}


def _outer_products(_: int, a: Any) -> Reach:
    lanes, terms = kernels.vectors.LANES, a.terms[: 2 * a.term_count]
    _require_sparse(a, a.columns, lanes, lanes**2)
    operands = max(_end(terms[::2]) + a.rows * lanes, _end(terms[1::2]) + _squares(a.columns) * lanes) - 1
    _require(operands <= a.slot_size)
    return {
        "out": a.rows * a.columns,
        "operands": operands,
        "terms": 2 * a.term_count,
        "schedule": kernels.player.SCHEDULE,
    }


def _pooling(large: tuple[str, ...], small: tuple[str, ...]) -> Rule:
    def rule(units: int, a: Any) -> Reach:
        height, width, rows, columns, tall, wide, down, across = a.sizes.tolist()
        _require(a.sizes.min() > 0 and (rows - 1) * down + tall <= height and (columns - 1) * across + wide <= width)
        return _each(units * height * width, *large) | _each(units * rows * columns, *small) | {"sizes": 8, "scale": 1}

    return rule


def _remap(units: int, a: Any) -> Reach:
    _require(a.row_offsets[: a.rows].max() < 0 or a.row_offsets[: a.rows].max() + a.columns[: a.width].max() < a.x_size)
    sizes = _each(units * a.rows * a.width, "out", "dy") | _each(units * a.x_size, "x", "dx")
    return sizes | {"row_offsets": a.rows, "columns": a.width, "fill": 1}


def _delay(units: int, a: Any) -> Reach:
    _require(a.out_rows <= a.history + a.rows and a.left + a.columns <= a.width)
    return {
        "out": units * a.out_rows * a.columns,
        "x": units * a.rows * a.width,
        "saved": units * a.history * a.columns,
    }


def _paste(units: int, a: Any) -> Reach:
    _require(a.start + a.count <= a.size and a.copies <= 1)
    return _each(units * a.size, "out", "whole") | {"band": units * a.count}


def _warp(units: int, a: Any) -> Reach:
    _require(units <= a.rows and min(a.knot_rows, a.knot_columns) >= 2)
    return _each(a.maps * a.rows * a.columns, "out", "x") | {
        "draws": 8,
        "knots": 2 * a.knot_rows * a.knot_columns,
        "reach": 7,
    }


def _load(units: int, a: Any) -> Reach:
    return {"out": min(units * kernels.vectors.LANES, a.size), "source": a.size, "rows": kernels.vectors.LANES}


def _update(units: int, a: Any) -> Reach:
    arrays = _each(units, "gradients", "total", "products", "weights", "velocity", "mean", "mean_square")
    is_adam = hasattr(a, "mean")
    small = {"schedule": kernels.player.SCHEDULE, "pace": 1 + is_adam, "settings": 3 + is_adam}
    return arrays | small | {"scales": units * bool(getattr(a, "has_scales", False))}


RULES: dict[str, Rule] = {
    "convolution.convolve": _convolve,
    "convolution.weight_gradient": _weight_gradient,
    "convolution.pick": lambda n, a: _each(n, "out", "indices") | {"source": _end(a.indices[:n])},
    "dense.product": _product,
    "dense.sparse_forward": _sparse_forward,
    "dense.outer_products": _outer_products,
    "dense.turn": lambda n, a: {"out": n * kernels.vectors.LANES, "x": a.size},
    "dense.transposed_matrix": lambda _, a: _each(a.rows * a.columns, "out", "matrix"),
    "maps.scale_and_shift": lambda n, a: _each(n * a.size, "out", "x") | _each(n, "gain", "bias"),
    "maps.total": lambda n, a: {"out": n, "x": n * a.size},
    "maps.dot": lambda n, a: {"out": n} | _each(n * a.size, "a", "b"),
    "maps.standardize": lambda _, a: _each(a.size, "out", "x") | {"epsilon": 1},
    "maps.spread": lambda n, _: _each(n, "out", "values"),
    "maps.sum_axis": lambda n, a: {"out": n * a.inner, "x": n * a.length * a.inner},
    "maps.repeat_axis": lambda n, a: {"out": n * a.length * a.inner, "x": n * a.inner},
    "maps.remap": _remap,
    "maps.remap_back": _remap,
    "maps.join": lambda n, a: {"out": n, "a": a.a_size, "b": n - a.a_size},
    "maps.paste": _paste,
    "maps.one_hot": lambda n, a: {"out": n * a.length, "labels": a.length},
    "maps.one_of_k_distances": lambda n, a: _each((a.classes - 1) * a.positions + n, "out", "x"),
    "maps.delay": _delay,
    "pointwise.times_quadratic": lambda *_: {"terms": 3},
    "pointwise.choose": lambda *_: {"gate": 1},
    "pointwise.noise": lambda *_: {"keys": 1},
    "pointwise.normal": lambda *_: {"keys": 1},
    "pointwise.combine_shared": lambda n, _: _each(n, "out", "a", "b"),
    "pooling.total": _pooling(("x",), ("out",)),
    "pooling.maximum": _pooling(("x",), ("out",)),
    "pooling.winners": _pooling(("x",), ("out", "y")),
    "pooling.total_back": _pooling(("dx",), ("dy",)),
    "pooling.maximum_back": _pooling(("dx",), ("dy", "winner")),
    "samples.load_bytes": _load,
    "samples.load_floats": _load,
    "samples.store": lambda n, a: {"out": 0, "x": a.size, "target": a.size, "rows": n},
    "update.carry": _update,
    "update.sgd": _update,
    "update.adam": _update,
    "update.unit_norm": lambda n, a: {
        "schedule": kernels.player.SCHEDULE,
        "starts": n + 1,
        "members": _end(a.starts) - 1,
        "weights": _end(a.members),
    },
    "warp.warp": _warp,
    "python.callback": lambda *_: {"schedule": kernels.player.SCHEDULE},
}
