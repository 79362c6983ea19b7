"""What a solved head gave each training sample in cross-validation, when it had not seen it. The model keeps that.

So a head can be fitted to all samples, and still be measured honestly on them.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import LABEL
from eblcli.data.splits.identity import marks_of
from eblcli.data.splits.seen import Seen
from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.errors import InputError
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model

from .cut import replaced

# The model's fixed arrays. The last has the marks of the samples that the layers under the head have learnt from.
MARKS, OUTPUTS, SEEN_BELOW = "out_of_fold.marks", "out_of_fold.outputs", "out_of_fold.seen_below"
CROSS_VALIDATED = "cross-validated"  # what users are told such a split is


def out_of_fold(model: Model, split: Split) -> Split | None:
    """Returns those of these fitted samples that were cross-validated. An `Evaluator` answers them as it was then."""
    marks, outputs = model.store.fixed.get(MARKS), model.store.fixed.get(OUTPUTS)
    if marks is None or outputs is None or not marks.size:
        return None
    if marks.ndim != 1 or outputs.shape != (len(marks), _head_outputs(model.graph).size):
        raise InputError(f"The model is damaged: {OUTPUTS} does not fit it.")
    wanted = marks_of(split, model.fields)[:, -1]
    places = np.searchsorted(marks, wanted).clip(max=len(marks) - 1)
    if not (is_known := marks[places] == wanted).any():
        return None
    rows, stored = split.rows[is_known], np.zeros((len(split.inputs), outputs.shape[1]), np.float32)
    stored[rows] = outputs[places[is_known]]
    return replace(split.replaced(**{OUTPUTS: stored}), rows=rows)


def remember(model: Model, split: Split, outputs: np.ndarray) -> None:
    """Stores the head's outputs for the split's samples, but not for those that its features were trained on."""
    marks = marks_of(split, model.fields)
    is_new = ~np.isin(marks, model.store.fixed.get(SEEN_BELOW, marks[:0])).any(1)
    distinct, first = np.unique(marks[is_new, -1], return_index=True)
    model.store.fixed |= {MARKS: distinct, OUTPUTS: np.ascontiguousarray(outputs[is_new][first], np.float32)}


def seen_below(source: Model, seen: Seen) -> dict[str, np.ndarray]:
    """Returns the fixed array for a head on the layers of `source`, a model that has `seen` some samples."""
    fixed = source.store.fixed
    if OUTPUTS in fixed:  # only its head learnt, and that is replaced
        return {SEEN_BELOW: fixed[SEEN_BELOW]} if SEEN_BELOW in fixed else {}
    return {SEEN_BELOW: seen.train}


def with_stored_outputs(results: Mapping[str, Tensor], builder: GraphBuilder) -> dict[str, Tensor]:
    """Returns the results in a graph that reads the head's outputs from the array of an `out_of_fold` split."""
    outputs = _head_outputs(builder)
    return replaced({outputs: ops.samples(OUTPUTS, outputs.shape, FLOATS)}, results)[0]


def _head_outputs(builder: GraphBuilder) -> Tensor:
    return builder[min(set(builder.model.structure.factors[0].variables) - {LABEL})]
