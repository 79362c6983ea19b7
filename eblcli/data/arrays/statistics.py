"""What a model measures of its training inputs, in order to standardise new ones."""

import numpy as np

from ..dataset import Split
from ..storage import as_floats, pieces

MAX_FITTED_VALUES, MAX_FITTED_COLUMNS = 4_000_000, 1000  # of the linear fit that looks for trends
CLEAR_TREND = 5  # standard errors of a slope
MARGIN, MARGIN_WITH_TREND = 0.5, 1e6  # beyond each end of a column's training range, as shares of that range


def statistics(values: np.ndarray, rows: np.ndarray, maps: int) -> np.ndarray:
    """The mean and the standard deviation of each map over these rows. A constant map has a deviation of 1.

    The NaN that pads a signal does not count.
    """
    start = as_floats(values[rows[0]]).reshape(maps, -1)[:, :1].astype(np.float64)  # keeps the squares small
    moments = np.zeros((2, maps))
    for piece in pieces(rows, 8 * values[0].size):
        offsets = as_floats(values[rows[piece]]).reshape(len(rows[piece]), maps, -1) - start
        moments += [np.nanmean(offsets, 2).sum(0), np.nanmean(np.square(offsets), 2).sum(0)]
    mean, square = moments / len(rows)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return np.stack([mean + start[:, 0], np.where(deviation > 1e-30, deviation, 1)]).astype(np.float32)


def limits(train: Split) -> np.ndarray:
    """[2, column]: the least and the greatest value that a net is given of each column of new rows.

    Standardising magnifies a column that hardly varied, so a new value there would swamp all the others. Only a
    column along which a real target clearly rises or falls is followed far beyond its training range.
    """
    low, high = np.inf, -np.inf
    for piece in pieces(train.rows, train.inputs[0].nbytes):
        values = as_floats(train.inputs[train.rows[piece]]).reshape(-1, train.inputs[0].size).astype(np.float64)
        low, high = np.minimum(low, values.min(0)), np.maximum(high, values.max(0))
    margin = (high - low) * np.where(_has_trend(train), MARGIN_WITH_TREND, MARGIN)
    largest = np.finfo(np.float32).max
    return np.stack([low - margin, high + margin]).clip(-largest, largest).astype(np.float32)


def _has_trend(train: Split) -> np.ndarray:
    """For each column, whether its slope is clearly not zero: alone, or in a linear fit of a target on all columns."""
    columns, rows = train.inputs[0].size, train.labelled_rows
    if train.targets.dtype.kind != "f" or len(rows) < 4:
        return np.zeros(columns, bool)
    rows = rows[:: len(rows) * columns // MAX_FITTED_VALUES + 1]
    x, y = (_unit_columns(as_floats(values[rows]).reshape(len(rows), -1)) for values in (train.inputs, train.targets))
    correlations = x.T @ y
    has_trend = correlations**2 * (len(rows) - 2) > CLEAR_TREND**2 * (1 - correlations**2)
    if columns <= min(MAX_FITTED_COLUMNS, len(rows) - 2):
        inverse = np.linalg.inv(x.T @ x + 1e-9 * np.eye(columns))  # the ridge is for one-hot and constant columns
        slopes = inverse @ correlations
        noise = np.square(y - x @ slopes).sum(0) / (len(rows) - columns - 1) + 1e-12
        has_trend |= slopes**2 > CLEAR_TREND**2 * np.outer(inverse.diagonal(), noise)
    return np.asarray(has_trend.any(1))


def _unit_columns(values: np.ndarray) -> np.ndarray:
    """Centred, and of length 1 unless they are constant."""
    centred = values - values.mean(0, dtype=np.float64)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1)
