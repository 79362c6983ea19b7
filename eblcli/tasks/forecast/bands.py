"""The interval round a forecast, from its errors on windows that it was not fitted to."""

import numpy as np

COVERAGE = 0.9
CALM = 0.3  # of a series' usual deviation: even a flat history may be followed by so much change
WIDTHS, DEVIATIONS = "forecast.widths", "forecast.deviations"  # the model's fixed arrays: [step, series] and [series]


def volatility(deviations: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Returns [window, 1, series], given the deviation of each history. The interval widens with it."""
    return np.asarray(np.hypot(deviations, CALM * usual)[:, None] + 1e-12)


def fitted_bands(errors: np.ndarray, deviations: np.ndarray) -> dict[str, np.ndarray]:
    """`errors` are [window, step, series], with NaN for unknown ones.

    A short series has few errors for each step. So all series share how the width grows, but not its scale.
    """
    usual = deviations.mean(0)
    sizes = np.ma.masked_invalid(np.abs(errors) / volatility(deviations, usual))
    by_step = (sizes / (sizes.mean((0, 1)) + 1e-12)).mean((0, 2)).filled(0)
    growth = np.maximum.accumulate(by_step) + 1e-12
    scales = []
    for series in range(sizes.shape[2]):
        is_known = np.ma.count(sizes[..., series]) > 0  # one that has ended takes the scale of all
        own = np.ma.compressed(sizes[..., series] / growth if is_known else sizes / growth[:, None])
        independent = max(1, len(own) / len(growth))  # the errors of one forecast go together
        level = min(1, COVERAGE * (1 + 1 / independent))
        scales.append(np.quantile(own, level))
    return {WIDTHS: np.outer(growth, scales).astype(np.float32), DEVIATIONS: usual.astype(np.float32)}
