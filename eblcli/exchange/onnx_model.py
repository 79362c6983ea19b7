"""A model's feed-forward part as ONNX: its nodes, and the energy of each answer."""

import functools
import json
import logging
import math
from collections import defaultdict
from typing import Any

import numpy as np
import onnx

from eblcli import __version__
from eblcli.data.arrays.column import input_slices
from eblcli.data.fields import INPUT, LABEL, QUESTION, ValuesField
from eblcli.data.fitting import Input
from eblcli.errors import InputError
from eblcli.inference.answers import default_output
from eblcli.model.model import CLASS_OFFSETS, LIMITS, Model
from eblcli.model.net import PARTNER
from eblcli.modules.factors import Factor
from eblcli.modules.normalization import GlobalNorm, local_norm
from eblcli.modules.rbm import FreeEnergy
from eblcli.tasks.detect.detector import Detector
from eblcli.tasks.detect.pyramid import DEFAULT_RATIO
from eblcli.tasks.detect.scanner import Scanner
from eblcli.tasks.detect.windows import detection_fault, scan_fault

from . import onnx_layers
from .onnx_graph import IR_VERSION, OPSET, Graph
from .onnx_layers import Placed

log = logging.getLogger(__name__)

FLOAT, DOUBLE = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE


def to_onnx(model: Model, node: str | None = None) -> Any:
    """With `node`, that is the only output."""
    is_detector = bool(model.fields.background) and not node and not detection_fault(model)
    fault = scan_fault(model) if is_detector else None
    exporter = _Exporter(model, is_scanning=is_detector and not fault)
    outputs = {"output": exporter.value(node)} if node else exporter.answers()
    g, maps, *sides = exporter.g, *model.net.input.sample_shape
    input_kind = DOUBLE if _input_offsets(model.net.input).any() else FLOAT
    inputs = [_described(INPUT, maps, *(("rows", "columns") if g.is_scanning else sides), kind=input_kind)]
    metadata: dict[str, Any] = {
        "classes": model.fields.classes,
        "beta": model.beta,
        "background": model.fields.background,
    }
    if is_detector:
        metadata["detect"] = _detect_settings(Detector(model, 1))
    if g.is_scanning:
        scanner = Scanner(model, 1)
        metadata["detect"]["stride"] = scanner.stride
        outputs["energies"] = _whole_windows(g, outputs["energies"], scanner)
    if fault:
        log.info(f"The graph takes one window of {sides[0]}×{sides[1]} at a time, since {fault}.")
    if language := model.fields.question:
        inputs.append(_described(QUESTION, language.length, kind=onnx.TensorProto.INT64))
        metadata["vocabulary"] = language.vocabulary
    described = []
    for name, x in outputs.items():
        g("Identity" if g.is_scanning else "Flatten", x, name=name)
        grid = ["window_rows", "window_columns"] if g.is_scanning else []
        described.append(_described(name, f"{name}_values", *grid, kind=DOUBLE if x in exporter.doubles else FLOAT))
    graph = onnx.helper.make_graph(g.nodes, "ebl", inputs, described, g.constants)
    result = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    result.producer_name, result.producer_version = "ebl", __version__
    metadata["input"] = model.net.input.plain()
    onnx.helper.set_model_props(result, {key: json.dumps(value) for key, value in metadata.items() if value})
    return result


def _input_offsets(input: Input) -> np.ndarray:
    """What is subtracted from each input before it is rounded to float32, which would blur such large values."""
    if not input.columns:
        return np.array(input.offsets or [])
    offsets = np.zeros(math.prod(input.sample_shape))
    for column, place in zip(input.columns, input_slices(input.columns), strict=True):
        offsets[place.start] = column.offset or 0
    return offsets


def _detect_settings(detector: Detector) -> dict[str, Any]:
    """What `ebl detect` uses besides the energies, with every default filled in."""
    fields = detector.model.fields
    shares = zip(fields.classes, detector.box_shares.tolist(), strict=True)
    return {
        "window": detector.window,
        "threshold": detector.threshold,
        "min_size": detector.min_size,
        "object_share": detector.object_share,
        "level_ratio": DEFAULT_RATIO,
        "mirror": detector.settings.mirror,
        "overlap": detector.settings.overlap,
        "boxes": {name: share for name, share in shares if name != fields.background},
    }


def _whole_windows(g: Graph, energies: str, scanner: Scanner) -> str:
    """Drops the cells of windows that overhang the input, which a net yields if it never reads its last pixels."""
    spare = g("Sub", g("Shape", INPUT, start=2), list(scanner.window))
    return g("Slice", energies, [0, 0], g("Add", g("Div", spare, list(scanner.stride)), [1, 1]), [2, 3])


def _described(name: str, *shape: int | str, kind: int = FLOAT) -> Any:
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape])


class _Exporter:
    def __init__(self, model: Model, is_scanning: bool) -> None:
        self.g, self._model, self._structure = Graph(is_scanning), model, model.structure
        self._states: dict[str, list[str]] = {}
        self.doubles: set[str] = set()  # the outputs in float64

    def answers(self) -> dict[str, str]:
        """`energies` has a column for each class, or state of a latent variable, or else only one."""
        g, model, structure = self.g, self._model, self._structure
        if model.answer == PARTNER:
            raise InputError(f"A siamese net compares samples. Export its embedding: --node {default_output(model)}")
        columns, outputs = defaultdict[str | None, list[str]](list), {}
        for factor in structure.factors:
            discrete = [name for name in factor.variables if name in model.sites]
            if LABEL in factor.variables and not discrete and factor.name in ("euclidean", "l1", "cross_entropy"):
                x = self.value(*set(factor.variables) - {LABEL})
                outputs["output"] = self._in_target_units(g("Sigmoid", x) if factor.name == "cross_entropy" else x)
            else:
                energy = self._of_states(factor, discrete) if discrete else self._of_values(factor)
                columns[next(iter(discrete), None)].append(g("Mul", energy, factor.weight))
        if (offsets := model.store.fixed.get(CLASS_OFFSETS)) is not None:
            columns[LABEL].append(g.for_each_sample(offsets.reshape(-1, 1, 1), INPUT))
        answer = LABEL if LABEL in columns else default_output(model)
        terms = [] if columns else [g.for_each_sample(np.zeros((1, 1, 1)), INPUT)]
        for name, own in columns.items():
            energies = g("Sum", *own)
            terms.append(energies if name in (None, answer) else self._eliminated(name or "", energies))
        if answer not in columns and not outputs:
            outputs["output"] = self.value(answer)
        return {"energies": functools.reduce(functools.partial(g, "Add"), terms)} | outputs

    def value(self, name: str) -> str:
        self._structure.require_typed(name)
        if inferred := self._structure.reads([name]) - {INPUT, QUESTION}:
            raise self._not_feed_forward(min(inferred))
        node, _, index = name.partition(".")
        if node not in self._states:
            self._states[node] = (
                [self._input() if node == INPUT else self._words()] if node in (INPUT, QUESTION) else self._node(node)
            )
        return self._states[node][int(index) + 1 if index else -1]

    def _not_feed_forward(self, variable: str) -> InputError:
        structure = self._structure
        plain = [name for name in structure.nodes if structure.reads([name]) <= {INPUT, QUESTION}]
        advice = f" These follow from the input alone, and --node exports one: {', '.join(plain)}." * bool(plain)
        return InputError(f"Inferring '{variable}' is no single pass, so ONNX cannot hold it.{advice}")

    def _input(self) -> str:
        g, input = self.g, self._model.net.input
        x, offsets = INPUT, _input_offsets(input)
        if offsets.any():
            x = g("Cast", g("Sub", x, g.doubles(offsets, *input.sample_shape)), to=FLOAT)
        if input.picture:
            x = g.reshape(x, *input.net_shape)
        if (limits := self._model.store.fixed.get(LIMITS)) is not None:
            low, high = limits.reshape(2, *input.net_shape)
            x = g("Min", g("Max", x, low), high)
        if input.normalize == "standard":
            mean, deviation = self._model.store.fixed["input.statistics"]
            return g.scale_and_shift(g.scale_and_shift(x, None, -mean), 1 / deviation, None)
        x = onnx_layers.standardized(g, x, 1, GlobalNorm.EPSILON) if input.normalize in ("global", "local") else x
        return onnx_layers.locally_normalized(g, local_norm(), input.net_shape, x) if input.normalize == "local" else x

    def _in_target_units(self, x: str) -> str:
        g, (mean, deviation) = self.g, self._model.store.fixed.get("output.statistics", (None, None))
        x = g.scale_and_shift(g.reshape(x, -1, 1, 1), deviation, mean)
        label = self._model.fields.label
        if isinstance(label, ValuesField) and (offsets := label.offsets):
            x = g("Add", g("Cast", x, to=DOUBLE), g.doubles(offsets, -1, 1, 1))
            self.doubles.add(x)
        return x

    def _words(self) -> str:
        states, _, length = self._model.shapes[QUESTION]
        return self.g("OneHot", self.g.reshape(QUESTION, 1, length), [states], np.array([0, 1]), axis=1)

    def _node(self, name: str) -> list[str]:
        g, node, trial = self.g, self._structure.nodes[name], self._model.trial
        states, shape = [self.value(source) for source in node.sources], trial.states(name)[0].shape
        if len(states) > 1 and node.combine == "concatenate":
            states = [g.reshape(g("Concat", *(g("Flatten", x) for x in states), axis=1), *shape)]
        elif len(states) > 1:
            sizes = [trial[source].size for source in node.sources]
            states = [
                g.reshape(x, *shape) if size == math.prod(shape) else x for x, size in zip(states, sizes, strict=True)
            ]
            states = [functools.reduce(functools.partial(g, "Add" if node.combine == "add" else "Mul"), states)]
        for index in range(len(self._structure.layers(name))):
            states.append(onnx_layers.add_layer(g, self._model, Placed.at(self._model, name, index), states[-1]))
        return states

    def _of_values(self, factor: Factor) -> str:
        g = self.g
        if isinstance(factor, FreeEnergy):
            return self._free_energy(factor)
        a, *others = (g.reshape(self.value(name), -1, 1, 1) for name in factor.variables)
        if factor.name in ("dot", "cross_entropy"):
            energies = g("Neg", g("Mul", a, *others))
            return g.total(energies if factor.name == "dot" else g("Add", energies, g("Softplus", a)))
        miss = g("Sub", a, *others) if others else a
        return g.total(g("Abs", miss) if factor.name == "l1" else g("Mul", g("Mul", miss, miss), 0.5))

    def _of_states(self, factor: Factor, discrete: list[str]) -> str:
        g, (site, *more), parameters = self.g, self._model.sites[discrete[0]], self._model.parameters
        if more or len(discrete) > 1:
            raise self._not_feed_forward(discrete[0])
        if factor.name == "table":
            return g.for_each_sample(parameters[f"{factor.key}.weight"].reshape(-1, 1, 1), INPUT)
        x = self.value(*set(factor.variables) - set(discrete))
        x = x if g.is_scanning else g.reshape(x, -1, 1, 1)
        if factor.name in ("euclidean", "rbf"):  # differences, since expanding the square would cancel digits
            targets = parameters.get(f"{factor.key}.prototypes", 2 * np.eye(site.states) - 1)
            miss = g("Sub", g("Unsqueeze", x, [1]), targets[..., None, None])
            return g("Mul", g("ReduceSumSquare", miss, axes=[2], keepdims=0), 0.5)
        if factor.name == "two_class":
            return g("Concat", x, g("Neg", x), axis=1)
        return (
            x if factor.name == "multi_class" else g("Neg", x if factor.name == "dot" else g("LogSoftmax", x, axis=1))
        )

    def _eliminated(self, latent: str, energies: str) -> str:
        g, beta = self.g, self._model.beta
        if self._structure.latent[latent].marginalize:
            return g("Div", g("ReduceLogSumExp", g("Mul", energies, -beta), axes=[1]), -beta)
        return g("ReduceMin", energies, axes=[1])

    def _free_energy(self, factor: FreeEnergy) -> str:
        g, (node, _, number) = self.g, factor.variables[0].partition(".")
        self.value(node)
        index = int(number or len(self._structure.layers(node)) - 1)
        placed = Placed.at(self._model, node, index)
        (v, pull, sums), options = onnx_layers.hidden_sums(g, placed, self._states[node][index]), placed.layer.plain()
        terms = [
            g("Softplus", onnx_layers.pool_logits(g, placed, sums)),
            g.scale_and_shift(v, placed.arrays["visible_bias"], None),
        ]
        terms += [g("Mul", g("Mul", v, v), -0.5)] * (options["visible"] == "gaussian")
        terms += [g.scale_and_shift(pull, -placed.arrays["hidden_mean"], None)] * options["centered"]
        return g("Neg", g("Sum", *map(g.total, terms)))
