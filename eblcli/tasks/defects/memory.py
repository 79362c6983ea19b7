"""The patches of good pictures that a model keeps, and the distance of new patches from them."""

import math
from dataclasses import dataclass

import numpy as np

MEAN, DEVIATION, PATCHES = "patches.mean", "patches.deviation", "patches.memory"
MAX_CANDIDATES = 120_000  # from which the memory is chosen
SKETCH, AT_ONCE = 96, 100  # the values on which a patch is projected for that choice, and the patches chosen in a round
VALUES_AT_ONCE = 1 << 23
WORST_SHARE = 0.005  # of a picture's patches, whose mean energy is the picture's


@dataclass(frozen=True)
class Memory:
    """Patches are standardised, so that no loud feature decides alone, and then have the length 1."""

    mean: np.ndarray
    deviation: np.ndarray
    patches: np.ndarray  # [patch, feature]

    def normalized(self, patches: np.ndarray) -> np.ndarray:
        values = (patches.astype(np.float32) - self.mean) / self.deviation
        return np.asarray(values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-12))

    def energies(self, patches: np.ndarray, forbidden: np.ndarray | None = None) -> np.ndarray:
        """Returns 1 − the cosine between each of one picture's patches and its nearest, which is not `forbidden`."""
        values, kept = self.normalized(patches), self.patches if forbidden is None else self.patches[~forbidden]
        parts = np.array_split(values, math.ceil(len(values) * len(kept) / VALUES_AT_ONCE))
        return np.maximum(1 - np.concatenate([(part @ kept.T).max(1, initial=-1) for part in parts]), 0)

    def arrays(self) -> dict[str, np.ndarray]:
        return {MEAN: self.mean, DEVIATION: self.deviation, PATCHES: self.patches.astype(np.float16)}

    @classmethod
    def stored_in(cls, arrays: dict[str, np.ndarray]) -> "Memory":
        return cls(arrays[MEAN], arrays[DEVIATION], arrays[PATCHES].astype(np.float32))

    @classmethod
    def of(cls, pictures: np.ndarray, size: int) -> tuple["Memory", np.ndarray]:
        """Chooses among [picture, patch, feature]. Returns also the picture that each kept patch is from."""
        random, every = np.random.default_rng(0), pictures.reshape(-1, pictures.shape[2])
        places = np.sort(random.permutation(len(every))[: max(MAX_CANDIDATES, size)])
        some = every[places[:: len(places) // 20_000 + 1]].astype(np.float32)
        deviation = some.std(0)
        scales = cls(some.mean(0), np.maximum(deviation, 0.1 * deviation.mean() + 1e-12), some[:0])
        if len(places) > size:
            projection = random.standard_normal((every.shape[1], SKETCH), np.float32)
            parts = np.array_split(places, len(places) // 4096 + 1)
            places = places[
                _spread_out(np.concatenate([scales.normalized(every[x]) @ projection for x in parts]), size)
            ]
        patches = scales.normalized(every[places]).astype(np.float16).astype(np.float32)
        return cls(scales.mean, scales.deviation, patches), places // pictures.shape[1]


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Draws points far from those drawn before, so that a rare but harmless look is kept, and a plain one once."""
    random, squares = np.random.default_rng(0), np.square(points).sum(1)
    nearest, is_chosen = np.full(len(points), 1e6, np.float32), np.zeros(len(points), bool)
    for done in range(0, count, AT_ONCE):
        luck = np.where(is_chosen, -1, np.square(nearest + 1e-6) / random.exponential(size=len(points)))
        new = np.argpartition(-luck, wanted := min(AT_ONCE, count - done))[:wanted]
        distances = -2 * points[new] @ points.T
        distances += squares[new, None]
        nearest, is_chosen[new] = np.minimum(nearest, np.maximum(distances.min(0) + squares, 0)), True
    return np.flatnonzero(is_chosen)


def picture_energies(patch_energies: np.ndarray) -> np.ndarray:
    ordered = np.sort(patch_energies.reshape(len(patch_energies), -1), 1)
    return np.asarray(ordered[:, -math.ceil(WORST_SHARE * ordered.shape[1]) :].mean(1))
