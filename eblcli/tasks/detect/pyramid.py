"""An image at any scale."""

import numpy as np

from eblcli.engine import kernels
from eblcli.engine.executor import lanes
from eblcli.engine.memory import aligned_zeros

MIN_SIDE = 16  # of an image that is halved


class Pyramid:
    """An image with its halvings, so that any region at any scale costs about its own pixels."""

    def __init__(self, planes: np.ndarray) -> None:
        """[map, row, column], bytes or float32."""
        _, rows, columns = planes.shape
        self.size, self._octaves = (columns, rows), [np.ascontiguousarray(planes.transpose(1, 2, 0))]

    def halve(self, times: float = np.inf) -> None:
        """Makes so many halvings, or all. `cut` makes those that it needs, so threads that share it call this first."""
        while len(self._octaves) <= times and max(self._octaves[-1].shape[:2]) >= MIN_SIDE:
            rows, columns = ((side + 1) // 2 for side in self._octaves[-1].shape[:2])
            (half,) = _resampled(self._octaves[-1], np.array([[0, 0, 2 * columns, 2 * rows]]), (rows, columns))
            self._octaves.append(np.ascontiguousarray(half.transpose(1, 2, 0)))

    def cut(self, regions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[region, map, row, column] for rows of (x, y, width, height). Beyond the image, its edge is repeated."""
        octaves = np.log2(regions[:, 3] / size[0]).astype(int)
        self.halve(octaves.max(initial=0))
        octaves = np.maximum(np.minimum(octaves, len(self._octaves) - 1), 0)
        if len(regions) == 1:
            return _resampled(self._octaves[octaves[0]], regions / 2 ** octaves[0], size)
        results = np.empty((len(regions), self._octaves[0].shape[2], *size), self._octaves[0].dtype)
        for octave in set(octaves.tolist()):
            results[octaves == octave] = _resampled(self._octaves[octave], regions[octaves == octave] / 2**octave, size)
        return results


def _resampled(image: np.ndarray, regions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    assert np.isfinite(regions).all() and (regions[:, 2:] > 0).all() and image.dtype in (np.uint8, np.float32)
    kernel = kernels.resample.from_bytes if image.dtype == np.uint8 else kernels.resample.from_floats
    if (lacking := lanes() - image.shape[1]) > 0:
        image = np.pad(image, [(0, 0), (0, lacking), (0, 0)], "edge")
    results = np.empty((len(regions), image.shape[2], *size), image.dtype)
    taps = kernels.resample.TAPS * (size[1] + lanes())
    arrays = [results, image, regions.astype(np.float32, order="C"), np.array([*image.shape, *size], np.int64)]
    arrays += [np.empty(taps, np.int32), np.empty(taps, np.float32), aligned_zeros(image[0].size, lanes())]
    kernel.function(0, len(regions), *(array.ctypes.data for array in arrays))
    return results
