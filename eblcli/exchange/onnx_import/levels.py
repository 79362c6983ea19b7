"""Cuts a graph into the levels, the embedding and the classifier of a backbone.

A *cut* is a step that everything after it depends on alone, so a residual block has none inside.
"""

from itertools import pairwise
from typing import NamedTuple

from eblcli.engine.graph import Pair

from .steps import Step, leading_to

WEIGHTED_SUMS = ("convolve", "dense")
LINEAR = ("reshape", "affine", "scale", "shift", "mean_over", "average_pool")  # may follow a classifier's weights
MOVING = ("reshape", "remap", "gather", "part")
COLLAPSING = (*MOVING, "dense", "mean_over", "sum_over", "max_pool", "average_pool")


class Parts(NamedTuple):
    levels: dict[str, Step]  # the step that each ends in
    embedding: Step
    has_classifier: bool
    grid: Pair | None  # of the patches, if the levels are rows of tokens


def is_flat(step: Step) -> bool:
    return step.size == step.shape[0]


def cut_up(last: Step, gives_logits: bool) -> Parts:
    """Unless it is known that the graph `gives_logits`, it has a classifier if it ends in flat weighted sums."""
    steps = [step for step in leading_to(last) if step.reads_input]
    cuts, end = _cuts(steps), last
    while end.op in LINEAR and (end.op != "reshape" or is_flat(end.inputs[0])):
        end = end.inputs[0]
    has_classifier = gives_logits or (end.op in WEIGHTED_SUMS and is_flat(last))
    if has_classifier:
        sums = next((step for step in reversed(steps) if step.op in WEIGHTED_SUMS), last)
        cuts = [cut for cut in cuts if cut.serial < sums.serial] or cuts[:1]
    count = next((i for i, cut in enumerate(cuts) if is_flat(cut) and cut.op in COLLAPSING), len(cuts))
    maps = [cut for cut in cuts[:count] if cut.op not in MOVING and cut.tensor.is_learnt]
    embedding = cuts[-1]
    if not maps:
        return Parts({"hidden": embedding}, embedding, has_classifier, None)
    if levels := _by_block(maps):
        return Parts(levels, embedding, has_classifier, _grid(levels["patches"]))
    return Parts(_by_stride(steps, maps), embedding, has_classifier, None)


def _cuts(steps: list[Step]) -> list[Step]:
    last_reader = {x: step.serial for step in steps for x in step.inputs}
    cuts, needed_until = [], -1
    for step in steps:
        if step.serial >= needed_until:
            cuts.append(step)
        needed_until = max(needed_until, last_reader.get(step, -1))
    return cuts


def _by_stride(steps: list[Step], cuts: list[Step]) -> dict[str, Step]:
    """Each level ends at the last cut that has its stride. The levels stop where a decoder enlarges the maps."""
    strides: dict[Step, int] = {}
    for step in steps:
        finest = min((strides[x] for x in step.inputs if x.reads_input), default=1)
        strides[step] = finest * step.options.get("stride", [1])[-1]
    levels = {}
    for before, cut in pairwise([cuts[0], *cuts]):
        if cut.shape[1] >= 2 * before.shape[1] and cut.shape[2] >= 2 * before.shape[2]:
            break
        levels[f"stride{strides[cut]}"] = cut
    return levels


def _by_block(cuts: list[Step]) -> dict[str, Step]:
    """Returns a plain transformer's levels. A block is a residual sum with attention, and the one that follows it."""
    levels: dict[str, Step] = {}
    for before, cut in pairwise(cuts):
        if any(step.op in ("attention", "sample_product") for step in leading_to(cut, before)):
            levels.setdefault("patches", before)
            levels[f"block{len(levels)}"] = cut
        elif levels and cut.op == "add":
            levels[f"block{len(levels) - 1}"] = cut
    if levels and cuts[-1] not in levels.values():
        levels["norm"] = cuts[-1]
    return levels if len({step.shape for step in levels.values()}) == 1 else {}


def _grid(tokens: Step) -> Pair | None:
    """Returns the rows and columns of the maps that the last tokens were made from, if they have kept their order."""
    step = tokens
    while step.shape[1] == 1 and step.op in ("reshape", "add", "join_columns", "normalize_maps", "scale", "shift"):
        sources = [x for x in step.inputs if x.reads_input]
        if len(sources) > 1 or (step.op == "join_columns" and step.inputs[0].reads_input):
            return None
        step = sources[0]
    maps, rows, columns = step.shape
    return (rows, columns) if tokens.shape[1] == 1 < rows and maps == tokens.shape[0] else None
