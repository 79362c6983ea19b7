"""What a model takes from the training samples themselves, and not from gradients."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT, LABEL
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.inference.answers import VALUES_AT_ONCE, Predictor
from eblcli.model.model import Model
from eblcli.modules.energies import Rbf
from eblcli.modules.factors import CrossEntropy, Factor
from eblcli.modules.rbm import UpDown, below
from eblcli.modules.units import Gaussian

from ..objectives.feed import Feed
from ..objectives.observed import Observed

MAX_SAMPLES = 3000
ROUNDING = 1e-4
CANDIDATES = 30  # for each prototype


def place_prototypes(model: Model, factor: Factor, split: Split, threads: int) -> None:
    """Those of a latent variable start on samples that lie far apart, as in k-means++. Random ones would never win."""
    structure = model.structure
    nodes = [name for name in factor.variables if name not in structure.latent]
    if not isinstance(factor, Rbf) or len(nodes) != 1 or structure.reads(nodes) != {INPUT}:
        return
    random, prototypes = model.store.random(factor.key), model.parameters[f"{factor.key}.prototypes"]
    rows = random.permutation(split.rows)[: max(MAX_SAMPLES, 10 * len(prototypes))]
    points = Predictor(model, threads, nodes[0], alone=True).all_of("output", split.inputs, rows).astype(np.float64)
    points = points.reshape(len(rows), prototypes.shape[1], -1).swapaxes(1, 2).reshape(-1, prototypes.shape[1])
    squares, nearest = np.square(points).sum(1), np.full(len(points), 1e60)
    for prototype in prototypes:
        tried = random.choice(len(points), CANDIDATES, p=nearest / nearest.sum())
        distances = np.minimum(nearest, squares[tried, None] + squares - 2 * points[tried] @ points.T).clip(1e-30)
        best = distances.sum(1).argmin()
        prototype[:], nearest = points[tried[best]], distances[best]


def require_probabilities(model: Model, split: Split, threads: int) -> None:
    """The cross-entropy with a target outside 0 to 1 has no floor, so training would only make the logits grow."""
    structure = model.structure
    for factor in (factor for factor in structure.factors if isinstance(factor, CrossEntropy)):
        logits, target = factor.variables
        if logits in model.sites or target in model.sites:
            continue
        if logits in (INPUT, LABEL):
            raise factor.error(f"the logits come first, and then their target. Write: between: [{target}, {logits}].")
        builder = Observed(model, split.inputs.dtype).whole
        if structure.reads([target]) - builder.values.keys():
            continue
        executor = Executor(model.layout, {"target": builder[target]}, threads)
        for _, results in Feed(model, split).outputs(executor, split.rows, 1 + VALUES_AT_ONCE // builder[target].size):
            low, high = results["target"].min(), results["target"].max()
            if not -ROUNDING <= low <= high <= 1 + ROUNDING:
                raise factor.error(
                    f"its target '{target}' must lie from 0 to 1, and has values from {low:.3g} to {high:.3g}. "
                    "Scale the data, without input.normalize, or use euclidean."
                )


def start_rbms(model: Model, split: Split, threads: int) -> None:
    """Visible biases start at the data's base rates, and generative weights as copies of the tied ones."""
    parameters, feed = model.parameters, Feed(model, split)
    for factor in model.rbms:
        rbm = factor.rbm(Observed(model, split.inputs.dtype).whole)
        rows = split.labelled_rows if model.answer else split.rows
        outputs = {"data": rbm.data, "read": rbm.visible.joined(rbm.parts)}
        is_chance, total = ~rbm.visible.mask(Gaussian), np.zeros(rbm.visible.size)
        for _, results in feed.outputs(
            Executor(model.layout, outputs, threads), rows, 1 + VALUES_AT_ONCE // total.size
        ):
            values = results["read"].reshape(-1, total.size)
            low, high = values.min(0)[is_chance].min(initial=0), values.max(0)[is_chance].max(initial=0)
            if not -ROUNDING <= low <= high <= 1 + ROUNDING:
                raise factor.error(
                    f"{rbm.name} takes values from 0 to 1, and gets some from {low:.3g} to {high:.3g}. "
                    "Scale the data, without input.normalize, or give the RBM `visible: gaussian`."
                )
            total += results["data"].sum(0, dtype=np.float64).ravel()
        if not (bias := parameters[f"{rbm.name}.visible_bias"]).any():
            means = (total / len(rows)).reshape(len(bias), -1).mean(1)
            parameters[f"{rbm.name}.visible_mean"][:] = means
            bias[:] = rbm.visible.sums_for(means.repeat(total.size // len(bias))).reshape(len(bias), -1)[:, 0]

        for lower in below(model.store, rbm) if isinstance(factor, UpDown) else ():
            if not (generative := parameters[f"{lower.name}.generative_weight"]).any():
                at_rest = Executor(model.layout, {"sums": lower.down(ops.fixed(np.zeros(lower.hidden.shape)))}, 1)
                parameters[f"{lower.name}.generative_bias"][:] = feed.run(at_rest, rows[:1], rows[:1])["sums"].ravel()
                generative[...] = parameters[f"{lower.name}.weight"]
