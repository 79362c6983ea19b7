"""The optimisations, as one list of named rewrites.

With any of them left out, a graph gives the same values, but for rounding. Each function says why its rewrite pays.
"""

from collections.abc import Sequence

from ..graph import Tensor
from . import bfloat16, channels_last, folding, local, packed, panels, pieces, positions
from .rewriter import Graph, GraphRewrite, NodeRewrite, differentiate

REWRITES: list[GraphRewrite | NodeRewrite] = [
    # These see the graph as the layers wrote it.
    GraphRewrite(positions.one_position),
    GraphRewrite(channels_last.channels_last),
    GraphRewrite(pieces.bands),
    GraphRewrite(pieces.patches),
    GraphRewrite(pieces.small_batch_dense),
    GraphRewrite(folding.scale_into_kernels),
    # These see each record as it is made, also those of derivatives.
    NodeRewrite(local.max_pool_before_activation, "max_pool"),
    NodeRewrite(local.relu_into_max_pool, "relu"),
    NodeRewrite(local.slope_into_sum_pool_derivative, "times_quadratic"),
    NodeRewrite(local.rows_as_view, "remap"),
    NodeRewrite(local.convolution_as_dense, "convolve"),
    NodeRewrite(local.depthwise, "convolve"),
    NodeRewrite(local.few_channel_winograd, "convolve"),
    NodeRewrite(local.winograd, "convolve"),
    # These see the finished graph.
    GraphRewrite(local.drop_unread_winners, after_derivatives=True),
    GraphRewrite(panels.pooling_in_panels, after_derivatives=True),
    GraphRewrite(packed.packed_products, after_derivatives=True),
    GraphRewrite(bfloat16.paired_products, after_derivatives=True),
]


def takes_one_sample(results: Sequence[Tensor]) -> bool:
    """Says whether a forward pass is fastest with one sample in each tile."""
    is_active = any(rewrite.function is channels_last.channels_last for rewrite in REWRITES)
    return is_active and channels_last.pays(Graph(list(results), 1))


def optimize(results: Sequence[Tensor], batch: int | None = None, allows_bfloat16: bool = False) -> list[Tensor]:
    """Returns the results in a graph that can be lowered: it is rewritten, expanded and differentiated.

    `batch` promises that no tile has more samples than that.
    """
    graph = Graph(list(results), batch, allows_bfloat16)
    whole_graph = [rewrite for rewrite in REWRITES if isinstance(rewrite, GraphRewrite)]
    for rewrite in whole_graph:
        if not rewrite.after_derivatives:
            graph = graph.rewritten(rewrite)
    graph = differentiate(graph, [rewrite for rewrite in REWRITES if isinstance(rewrite, NodeRewrite)])
    for rewrite in whole_graph:
        if rewrite.after_derivatives:
            graph = graph.rewritten(rewrite)
    return graph.results
