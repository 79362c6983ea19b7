"""The patches of good pictures that a model keeps, and the distance of new patches from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_CANDIDATES = 120_000  # from which the memory is chosen
SKETCH, AT_ONCE = 96, 100  # the values on which a patch is projected for that choice, and the patches chosen in a round
VALUES_AT_ONCE = 1 << 23
TWIN_SHARE, TIMES_FAIR_SHARE, MAX_TWINS = 0.08, 4, 12


@dataclass(frozen=True)
class Memory:
    """Patches are held less their mean, and scaled to a typical length of 1.

    They are not scaled one by one, which would blow up the noise in plain patches.
    """

    mean: np.ndarray
    scale: np.ndarray
    patches: np.ndarray  # [patch, feature]

    @cached_property
    def _half_squares(self) -> np.ndarray:
        return np.asarray(np.square(self.patches).sum(1) / 2)

    def normalized(self, patches: np.ndarray) -> np.ndarray:
        return np.asarray((patches.astype(np.float32) - self.mean) / self.scale)

    def nearest(self, patches: np.ndarray, is_allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each patch half its squared distance from the nearest kept one, and which that is."""
        values, costs = self.normalized(patches), self._half_squares
        costs = costs if is_allowed is None else np.where(is_allowed, costs, np.float32(1e6))
        parts = np.array_split(values, math.ceil(len(values) * len(self.patches) / VALUES_AT_ONCE))
        numbers = np.concatenate([(costs - part @ self.patches.T).argmin(1) for part in parts])
        return np.square(values - self.patches[numbers]).sum(1) / 2, numbers

    def without_twins(self, patches: np.ndarray, owners: np.ndarray, own: int) -> np.ndarray:
        """Returns the owners whose patches a training picture may be compared with, as if it were new.

        That leaves out itself, and any picture that supplies far more than its share of the nearest patches, as another
        shot of the same part does. Shots are few. If ever more pictures take that place, they are no shots: the parts
        differ by degrees, as in their position, and a new one will have close neighbours too.
        """
        everyone = np.unique(owners)
        others, limit = everyone[everyone != own], max(TWIN_SHARE, TIMES_FAIR_SHARE / len(everyone))
        kept = others
        while len(others) - len(kept) <= min(MAX_TWINS, len(everyone) // 5):
            donors, counts = np.unique(owners[self.nearest(patches, np.isin(owners, kept))[1]], return_counts=True)
            if counts.max() <= limit * len(patches):
                return kept
            kept = np.setdiff1d(kept, donors[counts > limit * len(patches)])
        return others

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {
            f"{prefix}.mean": self.mean,
            f"{prefix}.scale": self.scale,
            f"{prefix}.patches": self.patches.astype(np.float16),
        }

    @classmethod
    def stored_in(cls, arrays: dict[str, np.ndarray], prefix: str) -> "Memory":
        return cls(*(arrays[f"{prefix}.{name}"].astype(np.float32) for name in ("mean", "scale", "patches")))

    @classmethod
    def of(cls, pictures: np.ndarray, size: int) -> tuple["Memory", np.ndarray]:
        """Chooses among [picture, patch, feature]. Returns also the picture that each kept patch is from."""
        random, every = np.random.default_rng(0), pictures.reshape(-1, pictures.shape[2])
        places = np.sort(random.permutation(len(every))[: max(MAX_CANDIDATES, size)])
        some = every[places[:: len(places) // 20_000 + 1]].astype(np.float32)
        scales = cls(some.mean(0), np.sqrt(some.var(0).sum(keepdims=True)) + np.float32(1e-6), some[:0])
        if len(places) > size:
            projection = random.standard_normal((every.shape[1], SKETCH), np.float32)
            parts = np.array_split(places, len(places) // 4096 + 1)
            places = places[
                _spread_out(np.concatenate([scales.normalized(every[x]) @ projection for x in parts]), size)
            ]
        patches = scales.normalized(every[places]).astype(np.float16).astype(np.float32)
        return cls(scales.mean, scales.scale, patches), places // pictures.shape[1]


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
