"""A second opinion on the training labels, from a linear classifier that has not seen the label in question.

The net itself cannot give one, since it has learnt the wrong labels too. So have its last layers: of 20 wrong labels
that a small net had memorised, the inputs of its last layer gave away 4, and the maps halfway up 19.
"""

import math
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.splits.identity import groups_of, marks_of
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, ancestors
from eblcli.inference.evidence import output_of
from eblcli.inference.places import cuts_between
from eblcli.model.model import Model

from ..frozen.cross_validation import USUAL_STRENGTH, cross_validate
from ..frozen.head import cached_values
from ..frozen.likelihoods import Sigmoid, Softmax
from ..frozen.weights import frozen_weights, is_distorted
from ..objectives.observed import Observed
from ..recipes.recipe import Recipe

# These keep it to seconds. If there are more samples than they allow, a random part is examined.
MAX_SAMPLES, MAX_FEATURES, MAX_OUTPUTS, MAX_MULTIPLY_ADDS = 5000, 1024, 250_000, 1e12


def held_out_logits(model: Model, recipe: Recipe, train: Split, threads: int) -> tuple[Split, np.ndarray] | None:
    """Returns the samples that were examined, with [sample, class] logits. None if there are too few."""
    observed, classes = Observed(model, train.inputs.dtype), len(model.fields.classes)
    learnt = model.layout.shapes.keys() - frozen_weights(model, recipe.train)
    x = _pooled(_halfway(observed.input, output_of(model, observed.input), learnt))
    below = ancestors([x])
    is_cached = not is_distorted(recipe.train) and not any(tensor.parameter in learnt for tensor in below)
    work = 1 if is_cached else 1 + sum(tensor.multiply_adds for tensor in below)
    count = min(MAX_SAMPLES, MAX_OUTPUTS // classes, int(MAX_MULTIPLY_ADDS / work))
    split = replace(train, rows=np.sort(np.random.default_rng(0).permutation(train.labelled_rows)[:count]))
    if not len(split):
        return None

    features, labels = cached_values(recipe, split, observed, x, threads), split.targets[split.rows]
    if not np.isfinite(features).all():
        return None
    is_set, groups = model.fields.has_class_set, groups_of(marks_of(split, model.fields))
    targets = labels if is_set else labels[:, None] == np.arange(classes)
    likelihood, l2 = Sigmoid() if is_set else Softmax(), USUAL_STRENGTH / len(split)
    logits = cross_validate(features, targets, groups, likelihood, l2=l2, threads=threads).out_of_fold
    return None if logits is None else (split, logits)


def _halfway(picture: Tensor, output: Tensor, learnt: set[str]) -> Tensor:
    """Returns the last cut of the net that has no more than half of the weights that learnt below it."""
    sizes = {tensor: tensor.size for tensor in ancestors([output]) if tensor.parameter in learnt}
    found, known, below = picture, set[Tensor](), 0
    for cut in cuts_between(picture, output):
        known.update(new := ancestors([cut], known=known))
        if 2 * (below := below + sum(sizes.get(tensor, 0) for tensor in new)) > sum(sizes.values()):
            break
        found = found if cut.kind == "remap" and cut.size > found.size else cut  # padding may be infinite
    return found


def _pooled(x: Tensor) -> Tensor:
    maps, rows, columns = (*x.shape, 1, 1)[:3]
    if x.size <= MAX_FEATURES or rows * columns == 1:
        return x
    side = 1 if rows == 1 else max(1, math.isqrt(MAX_FEATURES // maps))  # a row is of tokens, in no useful order
    stride = max(1, rows // side), max(1, columns // side)
    window = rows - (min(side, rows) - 1) * stride[0], columns - (min(side, columns) - 1) * stride[1]
    return ops.sum_pool(x, window, stride)
