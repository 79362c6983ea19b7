"""The measures of masks. All follow from counts of pixels, which are pooled over the pictures."""

import numpy as np

from eblcli.learning.measuring.intervals import TAILS, Interval, resampled_counts, widening

RESAMPLES = 1000
TRIED_OFFSETS = sorted(np.linspace(-0.8, 0.8, 9).tolist(), key=abs)  # few pictures decide, so they may not decide much


def counted(truth: np.ndarray, answer: np.ndarray, classes: int) -> np.ndarray:
    """Returns [(shared, true, answered), class], without the ignored pixels."""
    counts, pieces = np.zeros((3, classes), np.int64), truth.size // 10**6 + 1
    for true, answered in zip(np.array_split(truth, pieces), np.array_split(answer, pieces), strict=True):
        true, answered = true[true < classes], answered[true < classes]
        counts += [np.bincount(x, minlength=classes) for x in (true[true == answered], true, answered)]
    return counts


def ious(counts: np.ndarray) -> np.ndarray:
    """Returns each class's intersection over union, or NaN for one that is in neither mask."""
    shared, true, answered = counts
    return np.asarray(shared / np.where(true + answered, true + answered - shared, np.nan))


def mean_iou(counts: np.ndarray) -> float:
    return float(np.nanmean(ious(counts))) if counts.any() else 0.0


def best_offsets(energies: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns what to add to each class's energies, [class, pixel], for the best mean IoU. It favours rare classes."""
    classes = len(energies)
    offsets = np.zeros(classes, np.float32)
    for number in np.argsort(np.bincount(truth, minlength=classes)[:classes])[:-1]:  # the commonest keeps 0
        others = np.delete(energies + offsets[:, None], number, 0)
        rivals, lead = np.delete(np.arange(classes), number)[others.argmin(0)], others.min(0) - energies[number]
        answers = (np.where(lead > offset, number, rivals) for offset in TRIED_OFFSETS)
        offsets[number] = TRIED_OFFSETS[np.argmax([mean_iou(counted(truth, answer, classes)) for answer in answers])]
    return offsets


def iou_interval(by_picture: np.ndarray, groups: np.ndarray) -> Interval:
    """Bootstraps the pictures, and widens the result as Student's t does, since a few understate the spread."""
    numbers = np.unique(groups, return_inverse=True)[1]
    if (count := numbers.max() + 1) < 2:
        return 0.0, 1.0
    value = mean_iou(by_picture.sum(0))
    drawn = [mean_iou(np.tensordot(times[numbers], by_picture, 1)) for times in resampled_counts(count, RESAMPLES)]
    low, high = np.clip(value + (np.quantile(drawn, TAILS) - value) * widening(count), 0, 1)
    return float(low), float(high)
