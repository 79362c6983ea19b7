"""A dense detector as ONNX, from a scaled picture to its final boxes. It restates `tasks/detect/dense/detector.py`.

A candidate is a row of left, top, right, bottom, margin and class. One that does not count has the margin `NONE`.
"""

import math
from typing import Any

import numpy as np
import onnx

from eblcli.data.fields import INPUT
from eblcli.data.pictures.images import MODES
from eblcli.model.model import FLOATS, Model
from eblcli.modules.boxes import BEHIND, PRIOR, SIDES, START
from eblcli.tasks.detect.boxes import log_odds
from eblcli.tasks.detect.dense.detector import MAX_PLACES, SAME_OBJECT, VOTING_OVERLAP, VOTING_SCORE, DenseDetector
from eblcli.tasks.detect.dense.places import Places
from eblcli.tasks.detect.dense.tiling import EDGE
from eblcli.tasks.tiles import padding_for

from .onnx_graph import FLOAT, INT64, Graph
from .onnx_operations import Translator

NONE, MAX_BOXES = -1e30, 1 << 30
_value = onnx.helper.make_tensor_value_info


class DetectorExporter:
    """There is an input for each level, which is the picture at half the scale of the one before."""

    def __init__(self, model: Model) -> None:
        self.g, self._model, self._detector = Graph(), model, DenseDetector(model, 1)
        self._tiling = tiling = self._detector.tiling
        names = [INPUT, *(f"{INPUT}_{level}" for level in range(1, tiling.levels))]
        self.inputs = [_value(x, FLOAT, [1, model.net.input.net_shape[0], f"{x}_rows", f"{x}_columns"]) for x in names]
        self.outputs = [_value("boxes", FLOAT, ["objects", 4]), _value("scores", FLOAT, ["objects"])]
        self.outputs.append(_value("labels", INT64, ["objects"]))
        levels = tiling.plan(tiling.tile, tiling.zooms(tiling.tile))
        candidates = [self._level(name, level.sizes) for name, level in zip(names, levels, strict=True)]
        self._finish(self.g("Concat", *candidates, axis=0))

    @property
    def settings(self) -> dict[str, Any]:
        tiling, detector = self._tiling, self._detector
        scale = {"zoom": tiling.zoom} if tiling.zoom else {"fit": tiling.tile[::-1]}
        mode = MODES[self._model.net.input.loader().color]
        return scale | {"mode": mode, "threshold": detector.threshold, "overlap": detector.settings.overlap}

    def _size(self, picture: str) -> str:
        """Returns its width and height."""
        return self.g("Gather", self.g("Shape", picture), [3, 2])

    def _level(self, picture: str, sizes: tuple[float, float]) -> str:
        """Returns the candidates of all its tiles, in the pixels of the finest level."""
        g, tiling, size = self.g, self._tiling, self._size(picture)
        step = [side - tiling.overlap for side in tiling.tile]
        counts = g("Max", g("Div", g("Add", size, [x - tiling.overlap - 1 for x in step]), step), [1])
        lacking = g("Sub", g("Add", g("Mul", counts, step), [tiling.overlap]), size)
        padded = g("Pad", picture, g("Concat", [0] * 6, g("Gather", lacking, [1, 0]), axis=0), padding_for(FLOATS))
        if tiling.zoom:
            found = g("Reshape", self._for_each_tile(padded, counts, step, size, sizes), [-1, 6])
        else:
            found = self._tile(
                g, padded, g("Mul", counts, [0]), g("Cast", [0] * 4, to=onnx.TensorProto.BOOL), size, sizes
            )
        scale = g("Div", *(g("Cast", x, to=FLOAT) for x in (self._size(INPUT), size)))
        return g("Mul", found, g("Concat", scale, scale, np.ones(2), axis=0))

    def _for_each_tile(self, padded: str, counts: str, step: list[int], size: str, sizes: tuple[float, float]) -> str:
        """A loop takes one tile at a time, so that the memory does not grow with the picture."""
        g, turn, going = Graph(f"{padded}_"), f"{padded}_turn", f"{padded}_going"
        across = g("Gather", counts, [0])
        place = g("Concat", g("Mod", turn, across), g("Div", turn, across), axis=0)
        corner = g("Mul", place, step)
        tile = g("Slice", padded, corner, g("Add", corner, list(self._tiling.tile)), [3, 2])
        has_neighbour = g("Concat", g("Greater", place, [0]), g("Less", place, g("Sub", counts, [1])), axis=0)
        found = self._tile(g, tile, corner, has_neighbour, size, sizes)
        flag = onnx.TensorProto.BOOL
        results = [_value(g("Identity", going), flag, []), _value(found, FLOAT, [None, 6])]
        body = onnx.helper.make_graph(
            g.nodes, "tile", [_value(turn, INT64, []), _value(going, flag, [])], results, g.constants
        )
        return self.g("Loop", self.g("ReduceProd", counts, keepdims=0), "", body=body)

    def _tile(self, g: Graph, tile: str, corner: str, has_neighbour: str, size: str, sizes: tuple[float, float]) -> str:
        """Returns a tile's candidates, in its level's pixels. `has_neighbour` is for its four edges."""
        model, x = self._model, self._model.input()
        graph, translator = model.build(x), Translator(g, model.parameters, {x: tile})
        levels = [(places, translator.translate(graph[places.factor.node])) for places in self._detector.places]
        found = g("Concat", *(self._best_places(g, *level, has_neighbour) for level in levels), axis=0)
        corners, margins, labels = _columns(g, found)
        is_cut = self._is_near_a_neighbour(g, corners, EDGE, has_neighbour)
        corner, size = (g("Cast", g("Concat", pair, pair, axis=0), to=FLOAT) for pair in (corner, size))
        corners = g("Min", g("Max", g("Add", corners, corner), 0), size)
        sides = _sides(g, corners)
        longer = g("ReduceMax", sides, axes=[1])
        is_sized = g("And", g("GreaterOrEqual", longer, sizes[0]), g("LessOrEqual", longer, sizes[1]))
        is_ours = g("And", g("And", is_sized, g("Greater", g("ReduceMin", sides, axes=[1]), 0)), g("Not", is_cut))
        return g("Concat", corners, g("Where", is_ours, margins, NONE), labels, axis=1)

    def _best_places(self, g: Graph, places: Places, output: str, has_neighbour: str) -> str:
        maps, count = places.shape[0], math.prod(places.shape[1:])
        values = g("Transpose", g("Reshape", output, [maps, count]))
        energies, sides = g("Slice", values, [0], [-SIDES], [1]), g("Slice", values, [-SIDES], [maps], [1])
        middles = g("Identity", np.tile(np.stack(np.meshgrid(*places.middles), -1).reshape(-1, 2), 2))
        is_foreign = self._is_near_a_neighbour(
            g, middles, self._tiling.overlap / 2 + np.array([0, 0, 1, 1]) / 100, has_neighbour
        )
        margins = g("Where", is_foreign, NONE, g("Sub", -PRIOR, g("ReduceMin", energies, axes=[1])))
        distances = g("Sub", g("Exp", g("Min", g("Add", sides, START), 20)), BEHIND)
        corners = g("Add", middles, g("Mul", distances, np.tile(places.cell, 2) * [-1, -1, 1, 1]))
        found = g("Concat", corners, margins, g("Cast", g("ArgMin", energies, axis=1), to=FLOAT), axis=1)
        return g("Gather", found, g.largest(g("Reshape", margins, [-1]), min(count, MAX_PLACES))[1])

    def _is_near_a_neighbour(self, g: Graph, corners: str, distance: float | np.ndarray, has_neighbour: str) -> str:
        gaps = g("Add", g("Mul", corners, np.array([1, 1, -1, -1])), np.array([0, 0, *self._tiling.tile]))
        are_near = g("Cast", g("And", g("Less", gaps, distance), has_neighbour), to=FLOAT)
        return g("Greater", g("ReduceMax", are_near, axes=[1]), 0)

    def _finish(self, candidates: str) -> None:
        g, detector, classes = self.g, self._detector, len(self._model.fields.classes)
        is_voter = g("GreaterOrEqual", _columns(g, candidates)[1], log_odds(min(detector.threshold, VOTING_SCORE)))
        voters = g("Compress", candidates, g("Reshape", is_voter, [-1]), axis=0)
        found = self._without_doubles(voters, detector.settings.overlap, classes)
        found = self._without_doubles(found, SAME_OBJECT, 1) if classes > 1 else found
        (corners, margins, labels), (their_corners, their_margins, their_labels) = (
            _columns(g, found),
            _columns(g, voters),
        )
        agrees = g("Greater", _ious(g, corners, their_corners), VOTING_OVERLAP)
        agrees = g("And", agrees, g("Equal", labels, g("Transpose", their_labels)))
        votes = g("Mul", g("Cast", agrees, to=FLOAT), g("Transpose", g("Pow", g("Sigmoid", their_margins), 2)))
        corners = g("Div", g("MatMul", votes, their_corners), g("ReduceSum", votes, [1]))
        g("Concat", g("Slice", corners, [0], [2], [1]), _sides(g, corners), axis=1, name="boxes")
        g("Reshape", g("Sigmoid", margins), [-1], name="scores")
        g("Reshape", g("Cast", labels, to=INT64), [-1], name="labels")

    def _without_doubles(self, candidates: str, overlap: float, classes: int) -> str:
        g = self.g
        corners, margins, labels = _columns(g, candidates)
        scores = g("Where", g("Equal", labels, np.arange(classes)), margins, NONE) if classes > 1 else margins
        batch = g("Unsqueeze", corners, [0]), g("Unsqueeze", g("Transpose", scores), [0])
        limits = [MAX_BOXES], np.array([overlap]), np.array([log_odds(self._detector.threshold)])
        return g(
            "Gather", candidates, g("Reshape", g("Gather", g("NonMaxSuppression", *batch, *limits), [2], axis=1), [-1])
        )


def _columns(g: Graph, candidates: str) -> tuple[str, ...]:
    """Returns the corners, the margins and the classes."""
    return tuple(g("Slice", candidates, [start], [stop], [1]) for start, stop in ((0, 4), (4, 5), (5, 6)))


def _sides(g: Graph, corners: str) -> str:
    return g("Sub", g("Slice", corners, [2], [4], [-1]), g("Slice", corners, [0], [2], [-1]))


def _ious(g: Graph, a: str, b: str) -> str:
    signs = np.array([1, 1, -1, -1])
    inner = g("Mul", g("Max", g("Unsqueeze", g("Mul", a, signs), [1]), g("Mul", b, signs)), signs)
    shared, of_a, of_b = (g("ReduceProd", g("Relu", _sides(g, x)), axes=[-1], keepdims=0) for x in (inner, a, b))
    return g("Div", shared, g("Sub", g("Add", g("Unsqueeze", of_a, [1]), of_b), shared))
