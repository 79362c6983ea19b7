"""The factors that make an RBM's free energy a term of the net's energy."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.modules.base import (
    BuiltGraph,
    Factor,
    Layer,
    Scope,
    Store,
    TrainingSamples,
    register_energy,
    register_factor,
)

from .boltzmann import Boltzmann
from .layers import RbmLayer, rbm_behind
from .units import Gaussian, Pooled

ROUNDING = 1e-4  # by which a probability may lie outside 0 to 1


@register_energy
class FreeEnergy(Factor):
    """−log Σₕ exp(−E(v, h)) `of` an RBM layer. As the `energy` of a list of layers, it is that of the last RBM."""

    name = "free_energy"
    shorthand = "of"
    counts = (1,)
    collapse_risk = "the free energy can fall without bound"
    is_unbounded = True
    default_loss = "contrastive_divergence"

    def applied_to(self, node: str, layers: Sequence[Layer]) -> Factor:
        last = max((index for index, layer in enumerate(layers) if isinstance(layer, RbmLayer)), default=0)
        return self.model_copy(update={"of": f"{node}.{last}"})

    def rbm(self, graph: BuiltGraph) -> Boltzmann:
        return self._rbm(graph.store, graph[self.variables[0]])

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        return self.of_rbm(scope.store, self._rbm(scope.store, outputs[0]))

    def _rbm(self, store: Store, output: Tensor) -> Boltzmann:
        if not (rbm := rbm_behind(store, output)):
            raise self.error(f"'{self.variables[0]}' is no rbm or convolutional_rbm layer. Name one, as NODE.NUMBER.")
        return rbm

    def of_rbm(self, store: Store, rbm: Boltzmann) -> Tensor:
        return rbm.free_energy(rbm.data)

    def start_from(self, samples: TrainingSamples) -> None:
        """Starts the visible biases at the data's base rates, unless they have been trained."""
        rbm = self.rbm(samples.graph)
        means = self._checked_means(rbm, samples)
        bias = samples.parameters[f"{rbm.name}.visible_bias"]
        if bias.any():
            return
        means = means.reshape(len(bias), -1).mean(1)  # in a convolution, a map's units share one bias
        samples.parameters[f"{rbm.name}.visible_mean"][:] = means
        sums = rbm.visible.sums_for(means.repeat(rbm.visible.size // len(bias)))
        bias[:] = sums.reshape(len(bias), -1)[:, 0]

    def _checked_means(self, rbm: Boltzmann, samples: TrainingSamples) -> np.ndarray:
        """Returns each visible unit's mean. Units that are not Gaussian must get values from 0 to 1."""
        is_probability, total = ~rbm.visible.mask(Gaussian), np.zeros(rbm.visible.size)
        for results in samples.values({"data": rbm.data, "read": rbm.visible.joined(rbm.parts)}):
            values = results["read"].reshape(-1, total.size)
            low = values.min(0)[is_probability].min(initial=0)
            high = values.max(0)[is_probability].max(initial=0)
            if not -ROUNDING <= low <= high <= 1 + ROUNDING:
                raise self.error(
                    f"{rbm.name} takes values from 0 to 1, and gets some from {low:.3g} to {high:.3g}. "
                    "Scale the data, without input.normalize, or give the RBM `visible: gaussian`."
                )
            total += results["data"].sum(0, dtype=np.float64).ravel()
        return total / len(samples)


@register_factor
class UpDown(FreeEnergy):
    """The free energy `of` a belief net's top RBM. Contrastive divergence also tunes the RBMs below, by wake-sleep."""

    name = "up_down"

    def of_rbm(self, store: Store, rbm: Boltzmann) -> Tensor:
        for lower in _below(store, rbm):
            if isinstance(lower.hidden, Pooled) or lower.past:
                raise self.error(f"{lower.name} has a `pool` or a `history`, and cannot be tuned in this way.")
            lower.untied(lower.hidden_mean)  # declares the generative weights
        return super().of_rbm(store, rbm)

    def start_from(self, samples: TrainingSamples) -> None:
        """Also starts the untrained generative weights of the lower RBMs as copies of their tied ones."""
        super().start_from(samples)
        parameters = samples.parameters
        for lower in _below(samples.graph.store, self.rbm(samples.graph)):
            generative = parameters[f"{lower.name}.generative_weight"]
            if not generative.any():
                all_off = ops.fixed(np.zeros(lower.hidden.shape))
                (results,) = samples.values({"sums": lower.down(all_off)}, count=1)
                parameters[f"{lower.name}.generative_bias"][:] = results["sums"].ravel()
                generative[...] = parameters[f"{lower.name}.weight"]


def free_energies(factors: Iterable[Factor]) -> list[FreeEnergy]:
    return [factor for factor in factors if isinstance(factor, FreeEnergy)]


def _below(store: Store, rbm: Boltzmann) -> Iterator[Boltzmann]:
    """Yields the RBMs whose hidden units are this one's visible units, and so on down."""
    for part in rbm.parts:
        if lower := rbm_behind(store, part):
            yield lower
            yield from _below(store, lower)
