"""The minimum of a quadratic energy with an l1 penalty, by coordinate descent."""

import numpy as np

from ..graph import OPERATIONS, Operation, Tensor, apply, constant, detach, same_shape


def lasso(
    start: Tensor,
    height: Tensor,
    slope: Tensor,
    atoms: Tensor,
    scale: float,
    ridge: float,
    l1: np.ndarray,
    sweeps: int,
    tolerance: float,
) -> Tensor:
    """Returns the z of least E(z) + Σ l1·|z|. The result is detached.

    E has this `height` and `slope` at the `start`, and everywhere the Hessian scale·AᵀA + ridge·I, for the matrix A of
    `atoms`. A sample stops after a sweep over all coordinates that gains under `tolerance` times its energy.
    """
    hessian = apply("gram", atoms, size=start.size, scale=scale, ridge=ridge)
    return detach(apply("lasso", start, height, slope, hessian, constant(l1), sweeps=sweeps, tolerance=tolerance))


OPERATIONS |= {
    "gram": Operation(lambda attrs, _: (attrs.size, attrs.size), multiply_adds=lambda y: y.inputs[0].size * y.shape[0]),
    "lasso": Operation(same_shape, multiply_adds=lambda y: 10 * y.size**2),
}
