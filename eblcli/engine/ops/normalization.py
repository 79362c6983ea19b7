"""Layer normalisation and batch normalisation."""

from collections.abc import Iterable

import numpy as np

from eblcli.errors import InputError

from ..graph import (
    ALL_INPUTS,
    OPERATIONS,
    Operation,
    Order,
    Tensor,
    ancestors,
    apply,
    belonging_to,
    constant,
    detach,
    require_batched,
    same_shape,
)
from .maps import mean_over, repeat, scale_and_shift, total_of_maps
from .pointwise import add, affine, divide, multiply, raised, sqrt, subtract
from .samples import batch_share

SAMPLES, MEAN, VARIANCE, MOMENTS = range(4)  # the rows of a table of moments, which has a column for each map


def normalize_maps(x: Tensor, epsilon: float) -> Tensor:
    """Brings the maps at each position to mean 0 and variance 1. `epsilon` is added to the variance."""
    require_batched(x)
    return apply("normalize_maps", x, epsilon=float(epsilon))


def normalize_by_statistics(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """Returns gain · (x − mean) / √(variance + epsilon) + bias for each map. The statistics get no derivative.

    It is one `scale_and_shift`, whose scale and shift are computed once for a batch.
    """
    return _normalized(x, multiply(gain, _inverse_deviation(detach(variance), epsilon)), detach(mean), bias)


def normalize_by_batch(
    x: Tensor,
    gain: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    epsilon: float,
    momentum: float,
) -> Tensor:
    """Normalises by each map's mean and variance over all positions of the whole batch.

    The two running averages are parameters that it does not read. `running_averages` gives their next values.
    """
    require_batched(x)
    moments = apply("batch_moments", apply("tile_moments", x, batch_share()))
    mean, inverse_deviation = _row(moments, MEAN), _inverse_deviation(_row(moments, VARIANCE), epsilon)
    value = _normalized(x, multiply(gain, inverse_deviation), mean, bias)
    return apply(
        "batch_norm", value, x, gain, bias, mean, inverse_deviation, running_mean, running_variance, momentum=momentum
    )


def batch_mean(x: Tensor) -> Tensor:
    """Returns each map's mean over the whole batch. It passes no derivative."""
    return _row(apply("batch_moments", apply("tile_moments", detach(x), batch_share())), MEAN)


def running_averages(results: Iterable[Tensor], batch: int) -> dict[str, Tensor]:
    """Returns the value after a batch of each running average that is kept for these results, by its name.

    One that several tensors share moves towards each of them in turn.
    """
    latest: dict[str, Tensor] = {}
    for y in (tensor for tensor in ancestors(results) if tensor.kind == "batch_norm"):
        (moments,), size = y.inputs[4].inputs, y.size // y.shape[0]
        if batch * size == 1:
            raise InputError(
                f"The batch_norm in {y.part.name} sees one value of each map, which has no variance. "
                "Use a train.batch above 1."
            )
        for row, stored in zip((MEAN, VARIANCE), y.inputs[6:], strict=True):
            settings = {"row": row, "momentum": float(y.attrs.momentum), "batch": batch, "size": size}
            name = stored.attrs.name
            with belonging_to(*y.part):
                latest[name] = apply("running_average", latest.get(name, stored), moments, **settings)
    return latest


def _inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return apply("inverse_deviation", variance, epsilon=float(epsilon))


def _normalized(x: Tensor, scale: Tensor, mean: Tensor, bias: Tensor | None) -> Tensor:
    shift = multiply(multiply(mean, constant(np.full(mean.shape, -1))), scale)
    return scale_and_shift(x, scale, add(bias, shift) if bias else shift)


def _row(table: Tensor, row: int) -> Tensor:
    return apply("table_row", table, row=row)


def _normalize_maps_expansion(y: Tensor) -> Tensor:
    (x,) = y.inputs
    centered = subtract(x, repeat(mean_over(x, 0), x.shape))
    deviation = sqrt(affine(mean_over(multiply(centered, centered), 0), 1, y.attrs.epsilon))
    return divide(centered, repeat(deviation, x.shape))


def _batch_norm_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor | None]:
    x, gain, bias, mean, inverse_deviation = y.inputs[1:6]
    if order == 2:  # one value moves the statistics too little to matter to its curvature
        squares = raised(_normalized(x, inverse_deviation, mean, None), order)
        d_bias, d_gain = total_of_maps(dy, bias.shape), apply("dot_of_maps", dy, squares, shape=gain.shape)
        dx = scale_and_shift(dy, raised(multiply(gain, inverse_deviation), order), None)
    else:
        slopes = apply("tile_slopes", dy, x, mean, inverse_deviation)
        d_bias, d_gain, totals = _row(slopes, 0), _row(slopes, 1), apply("batch_total", slopes)
        dx = apply("batch_norm_back", dy, x, mean, inverse_deviation, gain, totals, batch_share())
    return [None, dx, d_gain, d_bias, None, None, None, None]


OPERATIONS |= {
    "normalize_maps": Operation(same_shape, expansion=_normalize_maps_expansion),
    "inverse_deviation": Operation(same_shape),
    # Its inputs are its value, the x, gain and bias, two statistics for its derivative, and the running averages.
    "batch_norm": Operation(same_shape, _batch_norm_derivative, constant_inputs=[0, 4, 5, 6, 7], is_view=True),
    "tile_moments": Operation(lambda _, x, share: (MOMENTS, x.shape[0]), constant_inputs=ALL_INPUTS, unbatched=True),
    "tile_slopes": Operation(lambda _, dy, *others: (2, dy.shape[0]), unbatched=True),
    # These two join what all the tiles of a batch have computed.
    "batch_moments": Operation(same_shape),
    "batch_total": Operation(same_shape),
    "table_row": Operation(lambda _, table: table.shape[1:]),
    "batch_norm_back": Operation(same_shape),
    "running_average": Operation(same_shape),
}
