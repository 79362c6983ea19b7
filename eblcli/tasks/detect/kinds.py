"""Chooses the kind of detector that a model is."""

from eblcli.model.model import Model
from eblcli.modules.boxes import boxes_factors

from .dense.detector import DenseDetector
from .detector import Detector
from .sliding.cascade import sliding_detector


def detector_of(model: Model, threads: int) -> Detector:
    return (DenseDetector if boxes_factors(model.structure.factors) else sliding_detector)(model, threads)
