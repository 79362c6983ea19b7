"""Solves a net's last layer on the cached features of the frozen layers under it."""

from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.data.splits.identity import groups_of, marks_of
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.engine.resources import require_memory
from eblcli.errors import InputError
from eblcli.inference.answers import VALUES_AT_ONCE
from eblcli.model.model import CLASS_OFFSETS, Model
from eblcli.modules.energies import Euclidean, MultiClass

from ..objectives.feed import Feed
from ..objectives.observed import Observed
from ..recipes.freezing import head_of
from ..recipes.recipe import Recipe
from . import out_of_fold
from .cross_validation import LinearFit, cross_validate
from .cut import Cut
from .features import Features
from .likelihoods import Gaussian, LeastSquares, Likelihood, Sigmoid, Softmax
from .weights import frozen_weights, is_distorted, views_of

DEFAULT_FOLDS = 5
COPIES = 4  # of the features, while they are standardised and turned


def head_weights(model: Model) -> tuple[str, str]:
    """Returns the names of the head's weight and bias."""
    node = head_of(model.structure)
    assert node
    layer = f"{model.structure.owner(node)}.{len(model.structure.layers(node)) - 1}"
    return f"{layer}.weight", f"{layer}.bias"


def solve_head(model: Model, recipe: Recipe, split: Split, threads: int, ranks: Ranks = ALONE) -> LinearFit:
    """Sets the head's weights, and has the model keep the out-of-fold outputs. Only the leader computes."""
    split, (likelihood, factor) = (
        replace(split, rows=split.labelled_rows),
        _likelihood(model, recipe.train.least_squares),
    )
    fit = ranks.broadcast(_cross_validated(model, recipe, split, likelihood, threads) if ranks.rank == 0 else None)
    assert fit
    # The fit has the classes' shares in it, which the offsets of `train.balance` would add a second time.
    shift = model.beta * model.store.fixed.get(CLASS_OFFSETS, np.zeros(1))
    weight, bias = (model.parameters[name] for name in head_weights(model))
    weight[...], bias[...] = fit.weight / factor, (fit.bias + shift) / factor
    if fit.out_of_fold is not None:
        out_of_fold.remember(model, split, (fit.out_of_fold + shift) / factor)
    return fit


def _likelihood(model: Model, by_least_squares: bool | None) -> tuple[Likelihood, float]:
    """Returns the loss that the net's energy stands for, and the factor from the head's outputs to that one's."""
    (factor,), fields = model.structure.factors, model.fields
    if isinstance(factor, Euclidean):
        return Gaussian(), 1
    if not fields.classes:
        return Sigmoid(), 1
    sign = -1 if isinstance(factor, MultiClass) else 1
    of_one_class = LeastSquares() if by_least_squares else Softmax()
    return Sigmoid() if fields.has_class_set else of_one_class, sign * model.beta * factor.weight


def _cross_validated(model: Model, recipe: Recipe, split: Split, likelihood: Likelihood, threads: int) -> LinearFit:
    train, views = recipe.train, _head_inputs(model, recipe, split, threads, None)
    if is_distorted(train):
        views = np.concatenate([views, _head_inputs(model, recipe, split, threads, train.distortions)])
    if not np.isfinite(views).all():
        raise InputError(
            "The frozen layers give values that are not finite. Check their weights, and the input's scale."
        )
    targets = _values(model, split, Observed(model).label, threads)[0]
    if model.fields.classes and isinstance(likelihood, Gaussian):
        targets = 2 * targets - 1
    groups = groups_of(marks_of(split, model.fields))
    return cross_validate(views, targets, groups, likelihood, train.folds or DEFAULT_FOLDS, train.l2, threads)


def _head_inputs(
    model: Model, recipe: Recipe, split: Split, threads: int, distortions: Distortions | None
) -> np.ndarray:
    """Returns [view, sample, feature]. Dropout and noise layers are off."""
    node, observed = head_of(model.structure), Observed(model, split.inputs.dtype, distortions)
    assert node
    views = (distortions and views_of(model, recipe.train)) or 1
    return cached_values(recipe, split, observed, observed.whole.states(node)[-2], threads, views)


def cached_values(
    recipe: Recipe, split: Split, observed: Observed, x: Tensor, threads: int, views: int = 1
) -> np.ndarray:
    """Returns [view, sample, value] of a tensor. What it takes from frozen layers comes from the cache."""
    model, features = observed.model, None
    require_memory(4 * COPIES * views * len(split) * x.size)
    cut = Cut.under([x], frozen_weights(model, recipe.train), observed.input)
    if cut.pays:
        x, features = cut.above({"x": x})[0]["x"], Features(model, cut, split.inputs, threads)
        features.prepare(split.rows, views)
    return _values(model, split, x, threads, features, views)


def _values(
    model: Model, split: Split, x: Tensor, threads: int, features: Features | None = None, views: int = 1
) -> np.ndarray:
    executor, feed = Executor(model.layout, {"x": x}, threads), Feed(model, split, features)
    at_once = 1 + VALUES_AT_ONCE // x.size
    pieces = [results["x"] for view in range(views) for _, results in feed.outputs(executor, split.rows, at_once, view)]
    return np.concatenate(pieces).reshape(views, len(split), x.size)
