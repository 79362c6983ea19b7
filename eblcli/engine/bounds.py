"""How far each kernel reaches from each of its pointers. Kernels check nothing, so every step is checked against this.

A rule takes the number of units and the kernel's arguments, by name. It returns a count of elements for each pointer.
Three kinds of index are known only as the program runs: rows of samples and counts of tiles, which the executor checks,
and the places that `warp` reads, which it clamps.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import kernels
from .steps import Step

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
    rows, width, x_rows, x_width, copies, *steps = a.sizes.tolist()
    each, (out_start, x_start, weight_start) = [], ((copies - 1) * step for step in steps)
    for routine, targets, taps, row_taps, kernel_rows, column, blocks, group in a.jobs[: a.job_count].tolist():
        maps, positions, run, apart, scatters, starts = kernels.routines.SIZES[routine]
        _require(min(targets, taps, column, *steps) >= 0 and group * rows < units)
        outs, own, biases = a.offsets[targets : targets + 3 * maps].reshape(maps, 3).T
        reads, weights = a.offsets[taps : taps + 2 * kernel_rows * row_taps].reshape(kernel_rows, row_taps, 2).T
        first_row, along = np.arange(kernel_rows) * a.clips, column + blocks * positions - 1
        last_row = np.minimum(first_row + x_rows, rows) - 1 if a.clips else rows - 1
        _end(reads + first_row * x_width)
        reach = {
            "out": out_start + _end(outs) + (rows - 1) * width + along + (run - 1) * scatters,
            "x": x_start + _end(reads + last_row * x_width) + along + (run - 1) * (not scatters),
            "weights": weight_start + _end(np.add.outer(own, weights)) + (run - 1) * apart,
            "offsets": max(taps + 2 * reads.size, targets + 3 * maps),
        }
        unread = {} if row_taps else _each(0, "x", "weights")
        each.append(reach | unread | _each(_end(biases) * starts, "bias", "zeros"))
    return _widest(each) | {"jobs": a.job_count * kernels.convolution.JOB, "sizes": kernels.convolution.SIZES}


def _weight_gradient(units: int, a: Any) -> Reach:
    rows, width, _, x_width, copies, *steps = a.sizes.tolist()
    each, (dy_start, x_start, out_start) = [], ((copies - 1) * step for step in steps)
    for routine, targets, taps, count, _, stretches, blocks, band in a.jobs[:units].tolist():
        maps, lines, stretch, rest, reads = kernels.routines.SIZES[routine]
        _require(lines * blocks == count and stretches * stretch + rest == width)
        _require(min(targets, taps, *steps) >= 0 and min(band, blocks, stretches) > 0)
        slopes, own = a.offsets[targets : targets + 2 * maps].reshape(maps, 2).T
        inputs, weights = a.offsets[taps : taps + 2 * count].reshape(count, 2).T
        reach = {
            "out": out_start + _end(np.add.outer(own, weights)) + len(reads) - 1,
            "dy": dy_start + _end(slopes) - 1 + rows * width,
            "x": x_start + _end(np.add.outer(inputs, reads)) - 1 + (rows - 1) * x_width + width,
        }
        each.append(reach | {"offsets": max(taps + 2 * count, targets + 2 * maps)})
    return _widest(each) | {"jobs": units * kernels.convolution.JOB, "sizes": kernels.convolution.SIZES}


def _convolve_thin(units: int, a: Any) -> Reach:
    each, last_line = [], _end(a.lines[: a.line_count]) - 1
    for routine, out, x, blocks in a.jobs[: a.job_count].tolist():
        positions, stages, reads, width, x_step, weight_step = kernels.routines.SIZES[routine]
        _require(min(out, x, *reads, width, x_step, weight_step) >= 0 and a.line_count > 0)
        along, last_point = blocks * positions, len(stages[0]) - 1
        reach = {
            "out": (units - 1) * a.out_size + out + (len(stages[-1]) - 1) * width + along,
            "x": x + last_line + last_point * x_step + max(reads) + along,
            "weights": (units - 1) * a.map_step + last_point * weight_step + a.line_count * len(reads),
        }
        each.append(reach)
    return _widest(each) | {"bias": units, "jobs": a.job_count * kernels.thin.JOB, "lines": a.line_count}


def _thin_gradient(units: int, a: Any) -> Reach:
    each = []
    for routine, out, x, dy in a.jobs[:units].tolist():
        maps, points, stages, reads, (rows, width), *steps = kernels.routines.SIZES[routine]
        _require(min(out, x, dy, *points, *reads, *steps) >= 0 and min(rows, width) > 0)
        (x_width, x_step, weight_step, map_step), last_tile = steps, (rows - 1) // len(stages[0][0])
        reach = {
            "out": out + max(points) * weight_step + (maps - 1) * map_step + len(reads),
            "dy": dy + maps * rows * width,
            "x": x + max(points) * x_step + last_tile * x_width + max(reads) + width,
        }
        each.append(reach)
    return _widest(each) | {"jobs": units * kernels.thin.JOB}


def _mix_rows(units: int, a: Any) -> Reach:
    blank = _end(a.blanks[: a.blank_count])
    each = [{"out": blank and blank - 1 + kernels.vectors.LANES, "x": 0, "offsets": 0}]
    for routine, start, columns, out_step, x_step in a.jobs[: a.job_count].tolist():
        matrix, _, width = kernels.routines.SIZES[routine]
        _require(min(start, out_step, x_step) >= 0 and min(columns, a.at_once) > 0)
        middle, stop = start + len(matrix), start + len(matrix) + len(matrix[0])
        out = _end(a.offsets[start:middle]) - 1 + (columns - 1) * out_step + width
        each.append(
            {"out": out, "x": _end(a.offsets[middle:stop]) - 1 + (columns - 1) * x_step + width, "offsets": stop}
        )
    reach = _widest(each) | {"jobs": a.job_count * kernels.mixing.JOB, "blanks": a.blank_count}
    return reach | {"out": reach["out"] + (units - 1) * a.out_size, "x": reach["x"] + (units - 1) * a.x_size}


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


def _sparse_forward(_: int, a: Any) -> Reach:
    _require((a.routine, a.last_routine) == kernels.dense.sparse_routines(a.outputs, True))
    _require(a.samples <= kernels.vectors.LANES)
    return {"out": _squares(a.outputs), "x": a.inputs, "weights": a.inputs * a.outputs, "bias": a.outputs}


def _product_for_few(units: int, a: Any) -> Reach:
    _require(a.samples <= kernels.vectors.LANES)
    return _each(units, "out", "bias") | {"turned": _squares(a.inputs), "weights": units * a.inputs}


def _outer_products(a: Any, is_sparse: bool) -> Reach:
    lanes, pairs = kernels.vectors.LANES, a.pairs[: 2 * a.terms * a.most_tiles]
    _require(a.samples <= lanes and a.routines.tolist() == kernels.dense.outer_routines(a.rows, a.columns, is_sparse))
    operands = {"a": _end(pairs[::2]) - 1 + a.rows * lanes, "b": _end(pairs[1::2]) - 1 + _squares(a.columns) * lanes}
    small = {"pairs": 2 * a.terms * a.most_tiles, "schedule": kernels.player.SCHEDULE, "routines": len(a.routines)}
    return operands | small | _each(a.rows * a.columns, "out", "wanted", "also_wanted")


def _move(_: int, a: Any) -> Reach:
    out = _end(a.targets[: a.count]) + (a.samples - 1) * a.out_step
    _require(a.samples > 0 and out <= a.size * kernels.vectors.LANES)
    x = _end(a.sources[: a.count]) + (a.samples - 1) * a.x_step
    return {"out": a.size, "x": x} | _each(a.count, "targets", "sources")


def _slide(units: int, a: Any) -> Reach:
    height, width, rows, columns, tall, wide, down, across = a.sizes.tolist()
    _require(a.sizes.min() > 0 and (rows - 1) * down + tall <= height and (columns - 1) * across + wide <= width)
    _require(kernels.routines.SIZES[a.code][-2:] == (tall, wide))
    large, small = _each(units * height * width, "large", "other_large"), units * rows * columns
    return large | _each(small, "small", "other_small") | {"sizes": 8, "settings": 4}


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
    small = {"schedule": kernels.player.SCHEDULE, "step_sizes": 1 + is_adam, "settings": 3 + is_adam}
    return arrays | small | {"scales": units * bool(getattr(a, "has_scales", False))}


RULES: dict[str, Rule] = {
    "convolution.convolve": _convolve,
    "convolution.weight_gradient": _weight_gradient,
    "thin.convolve_thin": _convolve_thin,
    "thin.thin_gradient": _thin_gradient,
    "mixing.mix_rows": _mix_rows,
    "dense.product": _product,
    "dense.product_for_few": _product_for_few,
    "dense.sparse_forward": _sparse_forward,
    "dense.outer_products": lambda _, a: _outer_products(a, False),
    "dense.sparse_outer_products": lambda _, a: _outer_products(a, True),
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
    "pooling.slide": _slide,
    "samples.load_bytes": _load,
    "samples.load_floats": _load,
    "samples.move": _move,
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
