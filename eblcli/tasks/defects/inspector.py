"""Judges a picture's patches at two scales: each alone, which shows small flaws, and with its surroundings."""

import math
from dataclasses import dataclass

import numpy as np

from eblcli.data.storage import scratch_array
from eblcli.engine.pool import side_by_side
from eblcli.modules.dense import Patches

from .memory import Memory
from .scores import threshold_for

FINE, COARSE, LEVELS = "patches.fine", "patches.coarse", "patches.levels"  # of the model's fixed arrays
WORST_SHARE = 0.01  # of a picture's patches, whose mean energy is the picture's
SMOOTHING = 1.2  # the deviation of the coarse energies' blur, in patches
HALO = 1.6  # times its fine energy, that a patch may have. A plain one beside a defect then stays plain
MAX_HELD_OUT = 100


@dataclass(frozen=True)
class Inspector:
    """A picture is [row, column, feature]. Its energy is that of its worst fine patches."""

    fine: Memory
    coarse: Memory
    threshold: float
    usual: float  # the energy of a good picture
    coarse_weight: float  # which gives the coarse energies the same threshold

    def energies(self, picture: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the picture's energy, and its map. Fine energies are noisy, so they show only near the threshold."""
        fine, coarse = _distances(self.fine, picture), _blurred(_distances(self.coarse, _with_surroundings(picture)))
        coarse = np.minimum(self.coarse_weight * coarse, HALO * fine)
        return _worst(fine), np.maximum(coarse, 2 * fine - self.threshold)

    def arrays(self) -> dict[str, np.ndarray]:
        levels = np.array([self.threshold, self.usual, self.coarse_weight])
        return self.fine.arrays(FINE) | self.coarse.arrays(COARSE) | {LEVELS: levels}

    @classmethod
    def stored_in(cls, arrays: dict[str, np.ndarray]) -> "Inspector":
        return cls(Memory.stored_in(arrays, FINE), Memory.stored_in(arrays, COARSE), *arrays[LEVELS].tolist())

    @classmethod
    def of(cls, pictures: np.ndarray, groups: np.ndarray, factor: Patches, threads: int) -> "Inspector":
        """Each picture is held out in turn, with its copies, and scored against the patches of the others."""
        surrounded = scratch_array(pictures.shape, np.float16)
        for number, picture in enumerate(pictures):
            surrounded[number] = _with_surroundings(picture)
        both = [x.reshape(len(x), -1, x.shape[3]) for x in (pictures, surrounded)]
        (fine, of_fine), (coarse, of_coarse) = side_by_side(lambda x: Memory.of(x, factor.memory), both, threads)

        def held_out(number: int) -> tuple[float, float]:
            others = fine.without_twins(both[0][number], groups[of_fine], groups[number])
            own = _distances(fine, pictures[number], np.isin(groups[of_fine], others))
            wide = _distances(coarse, surrounded[number], np.isin(groups[of_coarse], others))
            return _worst(own), _worst(_blurred(wide))

        numbers = np.random.default_rng(0).permutation(len(pictures))[:MAX_HELD_OUT].tolist()
        energies = np.array(side_by_side(held_out, numbers, threads)).T
        threshold, of_wide = (threshold_for(each, factor.false_alarms) for each in energies)
        return cls(fine, coarse, threshold, float(np.median(energies[0])), threshold / of_wide)


def _distances(memory: Memory, picture: np.ndarray, is_allowed: np.ndarray | None = None) -> np.ndarray:
    return memory.nearest(picture.reshape(-1, picture.shape[2]), is_allowed)[0].reshape(picture.shape[:2])


def _worst(energies: np.ndarray) -> float:
    return float(np.sort(energies, None)[-math.ceil(WORST_SHARE * energies.size) :].mean())


def _with_surroundings(picture: np.ndarray) -> np.ndarray:
    """Mixes each patch with its neighbours, and takes away the picture's mean, which is mostly its lighting."""
    picture = picture.astype(np.float32)
    return np.asarray((picture + 2 * _filtered(picture, np.ones(3))) / 3 - picture.mean((0, 1)))


def _blurred(energies: np.ndarray) -> np.ndarray:
    return _filtered(energies, np.exp(-0.5 * (np.arange(-4, 5) / SMOOTHING) ** 2))


def _filtered(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Takes weighted means along the rows and the columns. The edges are repeated outwards."""
    for axis in (0, 1):
        places = np.arange(values.shape[axis]) + np.arange(len(weights))[:, None] - len(weights) // 2
        shifted = (values.take(own, axis, mode="clip") for own in places)
        values = np.sum([x * np.float32(weight / weights.sum()) for x, weight in zip(shifted, weights, strict=True)], 0)
    return values
