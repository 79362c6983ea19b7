"""Where in a sound there is more than its steady noise."""

import numpy as np

FRAME_SECONDS, BANDS, SMOOTHED_FRAMES = 0.01, 12, 5
QUIET_SHARE = 0.1  # of the frames, which are taken for noise
DEEPEST_NOISE = 1e-8  # of the peak's power. It stands in for the noise of digital silence
ONSET, HELD = 2.2, 1.5  # times the noise's power: what a stretch must reach once, and what it must keep
AUDIBLE = 1e-3  # of a clip's peak power


def frame_steps(rate: int) -> int:
    return round(FRAME_SECONDS * rate)


def _band_powers(sound: np.ndarray, rate: int) -> np.ndarray:
    """Returns [frame, band], smoothed over time. The low bands are the narrow ones."""
    hop = frame_steps(rate)
    padded = np.pad(sound - sound.mean(), (hop // 2, 2 * hop), "reflect" if len(sound) > 1 else "edge")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[: len(sound) : hop]
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(2 * hop))))[:, 2:]
    starts = np.unique((np.linspace(0, 1, BANDS, endpoint=False) ** 1.5 * power.shape[1]).astype(int))
    bands = np.pad(np.add.reduceat(power, starts, 1), ((SMOOTHED_FRAMES // 2,) * 2, (0, 0)), "reflect")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(bands, SMOOTHED_FRAMES, 0).mean(2))


def active_stretches(sound: np.ndarray, rate: int) -> list[tuple[int, int]]:
    """Returns the first step of each stretch, and the one after its last."""
    if not np.ptp(sound):
        return []
    powers = _band_powers(sound, rate)
    powers += DEEPEST_NOISE * powers.max()
    levels = np.log(powers).mean(1)
    noise = powers[levels <= np.quantile(levels, QUIET_SHARE)].mean(0)
    # Those frames are quieter than the noise usually is, so all that are like them measure it again.
    noise = powers[(powers / noise).mean(1) < ONSET].mean(0)
    excess = (powers / noise).mean(1)
    edges = np.flatnonzero(np.diff(np.r_[False, excess > HELD, False])).reshape(-1, 2).tolist()
    hop = frame_steps(rate)
    return [(first * hop, min(last * hop, len(sound))) for first, last in edges if excess[first:last].max() > ONSET]


def audible_steps(clip: np.ndarray, rate: int) -> int:
    """Returns the length of a clip without the quiet at its ends."""
    power = _band_powers(clip, rate).sum(1)
    frames = np.flatnonzero(power >= AUDIBLE * power.max())
    return int(frames[-1] - frames[0] + 1) * frame_steps(rate)
