"""Features of a signal that need no training, in the manner of ROCKET and its successors (Dempster et al., 2020)."""

import math

import numpy as np
from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.connectivity import SparseTable
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, TrainingSamples, register_layer, show
from .timeline import Timeline

TAPS, BUNDLE, MAX_FAN_IN = 9, 4, 9  # the kernels of a bundle read the same channels, which is quicker
FITTED_SAMPLES, FITTED_PLACES = 256, 512
# Of a kernel's response. `hard_sigmoid` is then nearly a step, which rounding errors still cannot tip over.
DEVIATION = 60


@register_layer
class RandomKernels(Layer):
    """Filters a signal and its slope with fixed kernels. For each, it gives how often and how far a level is passed."""

    name = "random_kernels"
    shorthand = "kernels"
    can_scan = False
    is_replaceable = is_fixed = True

    kernels: Count = Field(4096, le=1 << 16, description="about so many, shared among the dilations 1, 2, 4 and so on")
    span: Count | None = Field(
        None, le=1 << 24, description="the most steps that one may cover; by default, the input's"
    )

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return self.build_padded(scope, x, Timeline.whole(x))

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        channels, rows, steps = x.shape
        if rows > 1:
            raise self.error(f"this takes a signal, as [channels, 1, length], and gets {show(x.shape)}.")
        reach = max(1, ((self.span or steps) - 1) // (TAPS - 1))
        dilations = scope.fixed("dilations", lambda _: 2 ** np.arange(reach.bit_length(), dtype=np.int32)).tolist()
        count = 2 * BUNDLE * math.ceil(self.kernels / len(dilations) / 2 / BUNDLE)
        table = scope.fixed("table", lambda random: _table(channels, count, random))
        connectivity, shape = SparseTable(table), (len(table), TAPS, 1)
        slopes = ops.subtract(x, ops.remap(x, np.arange(1), np.arange(-1, steps - 1).clip(0)))
        both = reshape(ops.concatenate([x, timeline.cleared(slopes)]), (2 * channels, 1, steps))

        features = []
        for dilation in dilations:
            weight = scope.parameter(f"weight_{dilation}", shape, lambda random: _centred(random.normal(size=shape)))
            bias = scope.parameter(f"bias_{dilation}", (count,), 0)
            taps = ops.remap(both, np.arange(1), (_offsets(dilation)[:, None] + np.arange(steps)).ravel())
            y = ops.convolve(
                reshape(taps, (2 * channels, TAPS, steps)), weight, bias, connectivity, rounds_locally=True
            )
            excess = ops.affine(timeline.mean(ops.relu(y)), 1 / DEVIATION, 1e-4)
            features += [timeline.mean(ops.hard_sigmoid(y)), ops.sqrt(excess)]
        return ops.concatenate(features)

    def start_from(self, samples: TrainingSamples, name: str, x: Tensor) -> None:
        """Scales each kernel, and takes for its level its own response at a random place in the training signals."""
        store, parameters = samples.graph.store, samples.parameters
        biases = {d: parameters[f"{name}.bias_{d}"] for d in store.fixed[f"{name}.dilations"].tolist()}
        if all(bias.any() for bias in biases.values()):
            return
        random, (sources, targets) = store.random(name), store.fixed[f"{name}.table"].T
        windows = _windows(samples, x, list(biases), random)
        for (dilation, bias), taps in zip(biases.items(), windows, strict=True):
            weight, responses = parameters[f"{name}.weight_{dilation}"][..., 0], np.zeros((len(bias), len(taps)))
            np.add.at(responses, targets, np.einsum("pkt,kt->kp", taps[:, sources], weight))
            deviations = responses.std(1)
            gains = DEVIATION / np.where(deviations > 1e-4 * deviations.max() + 1e-30, deviations, np.inf)
            weight *= gains[targets, None]
            bias[:] = -gains * responses[np.arange(len(bias)), random.integers(len(taps), size=len(bias))]


def _offsets(dilation: int) -> np.ndarray:
    return (np.arange(TAPS) - TAPS // 2) * dilation


def _centred(weights: np.ndarray) -> np.ndarray:
    return weights - weights.mean(1, keepdims=True)


def _table(channels: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Each bundle reads a few channels, or else their slopes, which lie after them."""
    pairs = []
    for bundle in range(count // BUNDLE):
        fan_in = int((min(channels, MAX_FAN_IN) + 1) ** random.random())
        sources = np.sort(random.choice(channels, fan_in, replace=False)) + bundle % 2 * channels
        pairs += [(source, bundle * BUNDLE + member) for member in range(BUNDLE) for source in sources]
    return np.array(pairs, np.int32)


def _windows(samples: TrainingSamples, x: Tensor, dilations: list[int], random: np.random.Generator) -> np.ndarray:
    """Returns [dilation, place, channel or slope, tap], for random places in some of the samples."""
    present = samples.graph.store.timelines.get(x, Timeline.whole(x)).present
    each, offsets, found = -(-FITTED_PLACES // min(len(samples), FITTED_SAMPLES)), list(map(_offsets, dilations)), []
    for values in samples.values({"x": x, "present": present}, FITTED_SAMPLES):
        for signal, weights in zip(values["x"][:, :, 0], values["present"][:, 0, 0].astype(np.float64), strict=True):
            both = np.r_[signal, np.diff(signal, prepend=signal[:, :1]) * (weights > 0)]
            chances = (weights + 1e-12) / (weights + 1e-12).sum()
            steps = random.choice(len(chances), (len(dilations), each, 1), p=chances) + np.array(offsets)[:, None]
            found.append(both.take(steps, 1, mode="clip") * ((steps >= 0) & (steps < len(chances))))
    return np.concatenate(found, 2).transpose(1, 2, 0, 3)
