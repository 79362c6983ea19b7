"""Products of `full` layers whose factors are rounded to bfloat16. Their sums, and all else, stay float32."""

from collections.abc import Callable
from functools import partial

from .. import kernels
from ..graph import Tensor, apply
from ..ops.dense import pair_neighbours, pair_rows, weight_pairer
from .rewriter import Copies, Graph, Replacements

MIN_WEIGHTS = 1 << 14  # of a matrix that repays pairing its factors


def paired_products(graph: Graph) -> Replacements:
    """Where the graph allows bfloat16, does two products of a large matrix in each instruction."""
    if not graph.allows_bfloat16:
        return {}
    outers = [y for y in graph.tensors if y.kind == "outer"]
    # The terms of one matrix's gradient are formed together, so they must all be paired or none.
    others = {y.size for y in outers if y.attrs.a_is_sparse or y.attrs.samples or y.inputs[0].size % 2}
    replacements = {y: partial(_outer, y) for y in outers if y.size >= MIN_WEIGHTS and y.size not in others}
    products = (y for y in graph.tensors if y.kind in ("matrix_product", "matrix_product_back") and _suits(y))
    pair = weight_pairer()
    return {**replacements, **{y: partial(_product, y, pair) for y in products}}


def _suits(y: Tensor) -> bool:
    x, weights, *_ = y.inputs
    is_large = y.size >= kernels.vectors.LANES and weights.size >= MIN_WEIGHTS
    return is_large and weights.is_learnt and x.size % 2 == 0


def _product(y: Tensor, pair: Callable[[Tensor, int], Tensor], copies: Copies) -> Tensor:
    x, weights, *rest = (copies[x] for x in y.inputs)
    weights = pair(weights, 1 if y.kind == "matrix_product" else y.size)
    return apply(y.kind, pair_rows(x, 1), weights, *rest, **vars(y.attrs) | {"packing": 2})


def _outer(y: Tensor, copies: Copies) -> Tensor:
    """Pairs neighbouring samples."""
    a, transposed_b = (copies[x] for x in y.inputs)
    return apply(y.kind, pair_neighbours(a), pair_rows(transposed_b, 1), **vars(y.attrs) | {"packing": 2})
