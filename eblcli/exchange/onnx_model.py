"""A model's feed-forward part as ONNX: its nodes, and the energy of each answer."""

import json
import logging
import math
from typing import Any

import numpy as np
import onnx

from eblcli import __version__
from eblcli.data.arrays.column import input_slices
from eblcli.data.fields import INPUT, LABEL, ValuesField, array_name
from eblcli.data.fitting import Input
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, ancestors, reshape
from eblcli.errors import InputError
from eblcli.inference.answer_energies import cost_of_presence, presence_energies
from eblcli.inference.answers import SCORERS, Inference, default_output
from eblcli.inference.elimination import eliminated, joined
from eblcli.model.builder import EnergyTable, GraphBuilder
from eblcli.model.model import CLASS_OFFSETS, Model
from eblcli.model.net import LAYERS, PARTNER
from eblcli.modules.base import Factor
from eblcli.modules.boxes import boxes_factors
from eblcli.modules.dense import patches_factor, pixels_factor
from eblcli.modules.stream import WholeImage
from eblcli.tasks.detect.sliding.detector import SlidingDetector
from eblcli.tasks.detect.sliding.levels import DEFAULT_RATIO
from eblcli.tasks.detect.sliding.scanner import Scanner
from eblcli.tasks.detect.sliding.windows import detection_refusal, scan_obstacle

from .onnx_detector import DetectorExporter
from .onnx_graph import DOUBLE, FLOAT, INT64, IR_VERSION, OPSET, Graph
from .onnx_operations import Translator

log = logging.getLogger(__name__)


def to_onnx(model: Model, node: str | None = None) -> Any:
    """Returns the model as an ONNX model. With `node`, that is the only output."""
    fields = model.fields
    if (factor := pixels_factor(model.structure.factors) or patches_factor(model.structure.factors)) and not node:
        advice = f"--node {factor.variables[0]} exports the net up to there"
        raise InputError(f"The work of the factor `{factor.name}` is no part of the graph. {advice}.")
    exporter: _Exporter | DetectorExporter
    metadata: dict[str, Any] = {"classes": fields.classes, "beta": model.beta, "background": fields.background}
    metadata["multi_label"], scanner = fields.has_class_set, None
    if fields.background and not node and not detection_refusal(model):
        detector = SlidingDetector(model, 1)
        metadata["detect"], scanner = _detect_settings(detector), _scanner(detector)
    if boxes_factors(model.structure.factors) and not node:
        exporter = DetectorExporter(model)
        metadata["detect"], metadata["multi_label"] = exporter.settings, False
    elif scanner:
        metadata["detect"]["stride"] = scanner.stride
        exporter = _Exporter(model)
        exporter.add_scan(scanner)
    else:
        exporter = _Exporter(model)
        exporter.add_single_pass(node)
    metadata["vocabulary"] = fields.question and fields.question.vocabulary
    metadata["backbones"] = [backbone.provenance for backbone in model.net.backbones.values()]
    metadata["input"] = model.net.input.plain()

    graph = onnx.helper.make_graph(exporter.g.nodes, "ebl", exporter.inputs, exporter.outputs, exporter.g.constants)
    result = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    result.producer_name, result.producer_version = "ebl", __version__
    onnx.helper.set_model_props(result, {key: json.dumps(value) for key, value in metadata.items() if value})
    return result


def _scanner(detector: SlidingDetector) -> Scanner | None:
    """Returns the detector's scanner, if neighbouring windows can share their work."""
    obstacle = scan_obstacle(detector.model)
    if not obstacle and isinstance(detector.scanner, Scanner):
        return detector.scanner
    rows, columns = detector.window
    reason = obstacle or "a scan gives other energies"
    log.info(f"The graph takes one window of {rows}×{columns} at a time, since {reason}.")
    return None


def _input_offsets(input: Input) -> np.ndarray:
    """Returns what is subtracted from each input before it is rounded to float32, which would blur large values."""
    if not input.columns:
        return np.array(input.offsets or [])
    offsets = np.zeros(math.prod(input.sample_shape))
    for column, place in zip(input.columns, input_slices(input.columns), strict=True):
        offsets[place.start] = column.offset or 0
    return offsets


def _detect_settings(detector: SlidingDetector) -> dict[str, Any]:
    """Returns what `ebl detect` uses besides the energies, with every default filled in."""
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


def _described(name: str, *shape: int | str, kind: int = FLOAT) -> Any:
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape])


class _Exporter:
    """Writes the inputs and outputs of the ONNX graph, and has the tensors between them translated."""

    def __init__(self, model: Model) -> None:
        self.g, self._model = Graph(), model
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def add_single_pass(self, node: str | None) -> None:
        g, model, x = self.g, self._model, self._model.input()
        builder = model.build(x)
        forward = _SinglePass(builder)
        results = {"output": forward.value(node)} if node else forward.answers()
        given = {x: self._input(*model.net.input.sample_shape), **self._other_fields(builder)}
        translator, label = Translator(g, model.parameters, given), model.fields.label
        for name, tensor in results.items():
            value, kind = g("Flatten", translator.translate(tensor)), FLOAT
            if tensor is forward.regression and isinstance(label, ValuesField) and label.offsets:
                value, kind = g("Add", g("Cast", value, to=DOUBLE), g.doubles(label.offsets, -1)), DOUBLE
            self.outputs.append(_described(g("Identity", value, name=name), f"{name}_values", kind=kind))

    def add_scan(self, scanner: Scanner) -> None:
        """The layers run on the whole image. Each position of their output is then a sample for the energy."""
        g, model, x = self.g, self._model, self._model.input()
        given = {x: self._input(x.shape[0], "rows", "columns")}
        layers = model.build(x, stream=WholeImage())[LAYERS]
        maps = Translator(g, model.parameters, given, any_size=True).translate(layers)

        # A net that never reads its last pixels also yields cells for windows that overhang the input.
        spare_pixels = g("Sub", g("Shape", INPUT, start=2), list(scanner.window))
        grid = g("Add", g("Div", spare_pixels, list(scanner.stride)), [1, 1])
        cells = g("Transpose", g("Slice", maps, [0, 0], grid, [2, 3]), perm=[0, 2, 3, 1])

        cell = Tensor(model.graph[LAYERS].shape)
        energies = _SinglePass(model.graph.given({LAYERS: cell})).answers()["energies"]
        flat = Translator(g, model.parameters, {cell: g("Reshape", cells, [-1, *cell.shape])}).translate(energies)
        by_cell = g("Reshape", flat, g("Concat", g("Shape", cells, end=3), [energies.size], axis=0))
        g("Transpose", by_cell, perm=[0, 3, 1, 2], name="energies")
        self.outputs.append(_described("energies", "energies_values", "window_rows", "window_columns"))

    def _input(self, *shape: int | str) -> str:
        g, input = self.g, self._model.net.input
        x, offsets = INPUT, _input_offsets(input)
        self.inputs.append(_described(INPUT, *shape, kind=DOUBLE if offsets.any() else FLOAT))
        if offsets.any():
            x = g("Cast", g("Sub", x, g.doubles(offsets, *input.sample_shape)), to=FLOAT)
        return x if input.sample_shape == input.net_shape else g.reshape(x, *input.net_shape)

    def _other_fields(self, builder: GraphBuilder) -> dict[Tensor, str]:
        """Adds an input for each further field that the net reads. A discrete one takes the numbers of its states."""
        values = {}
        for name, field in self._model.fields.given.items():
            loads = (tensor for tensor in ancestors([builder[name]]) if tensor.kind == "samples")
            x = next(tensor for tensor in loads if tensor.attrs.source == array_name(name))
            self.inputs.append(_described(name, *x.shape, kind=INT64 if field.is_discrete else FLOAT))
            values[x] = self.g("Cast", name, to=FLOAT)
        return values


class _SinglePass:
    """The tensors of those answers of a model that follow from its inputs in one pass. It refuses the others."""

    def __init__(self, builder: GraphBuilder[Model]) -> None:
        self._builder, self._model, self._structure = builder, builder.model, builder.model.structure
        self._given = {INPUT, *self._model.fields.given}
        self.regression: Tensor | None = None  # a real answer, without its offsets

    def answers(self) -> dict[str, Tensor]:
        """`energies` has a column for each class, or state of a latent variable, or else only one."""
        model, tables = self._model, list[EnergyTable]()
        if model.answer == PARTNER:
            raise InputError(f"A siamese net compares samples. Export its embedding: --node {default_output(model)}")
        if model.answer and model.fields.has_class_set:
            factors = self._structure.tied_to(LABEL, self._structure.factors)
            for name in (name for factor in factors for name in factor.variables if name != LABEL):
                self.value(name)
            return {"energies": cost_of_presence(presence_energies(self._builder, factors))}
        for factor in self._structure.factors:
            if answer := self._real_answer(factor):
                self.regression = answer
                tables += Inference(self._builder).best.terms(factor) if isinstance(factor, SCORERS) else []
            else:
                tables += self._terms(factor)
        if (offsets := model.store.fixed.get(CLASS_OFFSETS)) is not None:
            tables.append(EnergyTable((*model.sites[LABEL],), ops.fixed(offsets.ravel())))

        sites = {site.variable: site for table in tables for site in table.sites}
        shown = LABEL if LABEL in sites else default_output(model)
        for name in (name for name in sites if name != shown):
            beta = model.beta if self._structure.latent[name].marginalize else None
            tables = eliminated(tables, [sites[name]], beta)
        results = {"energies": joined(tables).energies}
        if self.regression or shown not in sites:
            results["output"] = self.regression or self.value(shown)
        return results

    def value(self, name: str) -> Tensor:
        self._structure.require_typed(name)
        if inferred := self._structure.reads([name]) - self._given:
            raise self._refusal(min(inferred))
        value, layers = self._builder[name], self._model.layers
        for part in sorted({tensor.part.name for tensor in ancestors([value])}):
            if part in layers and (refusal := layers[part].export_refusal):
                raise InputError(refusal)
        return value

    def _real_answer(self, factor: Factor) -> Tensor | None:
        """Returns what the factor takes a real label to be, if it compares that with a node."""
        model, others = self._model, [name for name in factor.variables if name != LABEL]
        if LABEL not in factor.variables or LABEL in model.sites or len(others) != 1 or others[0] in model.sites:
            return None
        answer = factor.rebuilt(self._builder.scope(factor), self.value(others[0]))
        return answer and model.standardized(reshape(answer, model.shapes[LABEL]), "output", undo=True)

    def _terms(self, factor: Factor) -> list[EnergyTable]:
        sites = [site for name in factor.variables for site in self._model.sites.get(name, ())]
        if len(sites) > 1:
            raise self._refusal(sites[0].variable)
        for name in factor.variables:
            if name not in self._model.sites:
                self.value(name)
        return self._builder.terms(factor)

    def _refusal(self, variable: str) -> InputError:
        message = f"Inferring '{variable}' is no single pass, so ONNX cannot hold it."
        if plain := [name for name in self._structure.nodes if self._structure.reads([name]) <= self._given]:
            message += f" These follow from the input alone, and --node exports one: {', '.join(plain)}."
        return InputError(message)
